"""Two replicas' accounts for one identity, on one index, when one of the three fails."""

import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import httpx2
import pytest
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, _records
from msgspec.structs import replace

from tests.downstream.oauth.authority import Authority
from tests.serve.http.person import SECRET_KEY, SESSION, Person
from toolsearch.config.settings import OAuthSettings, ServerSettings
from toolsearch.downstream.oauth.identities import IdentityAccount, account_for
from toolsearch.proxy.servers.logins import ServiceLogins
from toolsearch.store.opening import open_store

pytestmark = pytest.mark.anyio


class Replica:
    def __init__(self, store, server):
        self.store, self.server = store, server
        self.logins = ServiceLogins(store.database, SECRET_KEY, lambda *_: asyncio.sleep(0))

    def account(self, identity="token:ann", awake=True):
        return IdentityAccount(replace(self.server, identity=identity), self.logins, awake=awake)

    async def log_in(self, person):
        url, _ = await self.account().start_login(SESSION, 7777)
        await self.account().finish_login(SESSION, await asyncio.to_thread(person.consent, url))


@pytest.fixture
def replicas(shop, notes):
    with closing(open_store(shop.index)) as one, closing(open_store(shop.index)) as other:
        yield [Replica(store, ServerSettings("notes", url=notes.url)) for store in (one, other)]


@pytest.fixture
def ann(shop):
    return Person(shop, "ann")


async def token_sent(account):
    async with httpx2.AsyncClient(auth=account.auth, trust_env=False) as http:
        return (await http.post(account.server.url, json={})).request.headers["authorization"]


async def test_a_replica_that_has_not_heard_yet_sees_a_login_and_a_logout(replicas, ann):
    first, second = replicas
    await first.log_in(ann)
    assert not second.logins.has_login("token:ann", "notes")
    account = second.account(awake=False)
    assert await token_sent(account)
    await first.account().vault.erase()  # With no revocation, so the server would take the token.
    with pytest.raises(AuthorizationRequiredError):
        await token_sent(account)


async def test_without_the_index_a_token_is_used_but_not_refreshed(replicas, ann, authority):
    await replicas[0].log_in(ann)
    before = await token_sent(account := replicas[1].account())
    replicas[1].store.close()
    assert await token_sent(account) == before
    authority.access.clear()
    with pytest.raises(OAuthError, match="index"):
        await token_sent(account)
    assert await token_sent(replicas[0].account()) != before
    assert authority.grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize("answered", [False, True])
async def test_the_other_replica_takes_over_a_refresh_that_a_dead_one_began(
    replicas, ann, authority, monkeypatch, answered
):
    first, second = replicas
    await first.log_in(ann)
    dying, written = first.account(), []
    write = dying.vault.compare_and_set

    async def write_only_the_lock(*arguments):
        if not written:
            written.append(await write(*arguments))
            if answered:
                return True
        raise OAuthError("The replica is dead")

    dying.vault.compare_and_set = write_only_the_lock
    with pytest.raises(OAuthError, match="dead"):
        await dying.auth.refresh()
    authority.access.clear()
    call = asyncio.create_task(token_sent(second.account()))
    await asyncio.wait([call], timeout=0.3)
    assert (call.done(), authority.grants.count("refresh_token")) == (False, answered)

    monkeypatch.setattr(_records, "time", SimpleNamespace(time=lambda: time.time() + 75))
    if answered:  # The only copy of the next refresh token has died with the replica.
        with pytest.raises(AuthorizationRequiredError):
            await call
    else:
        assert await call
    assert authority.grants.count("refresh_token") == 1


async def test_a_token_that_one_callers_secret_fetched_serves_no_other(replicas, authority):
    authority.enrol("robot", "anns-secret")

    def account(identity, secret):
        oauth = OAuthSettings("robot", secret, grant="client_credentials")
        server = replace(replicas[0].server, oauth=oauth, personal=True, identity=identity)
        return account_for(server, replicas[0].logins)

    assert await token_sent(account("token:ann", "anns-secret"))
    with pytest.raises(OAuthError, match="invalid_client"):
        await token_sent(account("token:bob", "a-guess"))


async def test_a_newcomer_cannot_have_the_clients_secret_sent_elsewhere(replicas, notes):
    replica = replicas[0]
    replica.server = replace(replica.server, oauth=OAuthSettings("ours", "the-clients-secret"))
    await replica.account().start_login(SESSION, 7777)
    with Authority() as notes.authority, pytest.raises(OAuthError) as refusal:
        await replica.account("token:bob").start_login(SESSION, 7777)
    assert refusal.value.reason == "issuer_not_listed"
