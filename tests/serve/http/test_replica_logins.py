"""Logins on two replicas, with a real PostgreSQL, nginx and OIDC provider."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.oidc_provider import running_provider
from tests.harness.waiting import PATIENCE
from tests.serve.http.issuer import AUDIENCE
from tests.serve.http.nginx import start_nginx
from tests.serve.http.person import SECRET_KEY, Person
from tests.serve.http.team import HTTP, cause_of

pytestmark = pytest.mark.heavy
LOGIN = f"`toolsearch login notes --service {AUDIENCE}`"


@pytest.fixture
def provider(shop, postgres):
    """It signs people in to the service, and to the server behind the service."""
    with (
        running_provider(shop.folder / "provider", 3600) as running,
        Notes(running, whoami=True) as notes,
    ):
        shop.index = postgres.new_index()
        shop.env["TOOLSEARCH_SECRET_KEY"] = SECRET_KEY
        shop.entries["notes"] = {"url": notes.url}
        shop.save(mode="false", oidc={"issuer": running.origin, "audience": AUDIENCE})
        yield running


def signed_in(shop, provider, name):
    form = {"grant_type": "client_credentials", "resource": AUDIENCE}
    answer = HTTP.post(f"{provider.origin}/token", data=form, auth=(name, f"{name}-secret"))
    return Person(shop, name, answer.raise_for_status().json()["access_token"])


def test_each_identity_is_itself_through_a_refresh_a_loss_and_a_restart(shop, postgres, provider):
    ann, bob, cy = (signed_in(shop, provider, name) for name in ("ann", "bob", "cy"))
    first, second = replicas = [shop.serve_http() for _ in range(2)]
    url = start_nginx(shop, replicas, sticky=False)

    def each_is_itself(*urls):
        calls = [(person, url) for person in (ann, bob, cy) for url in urls * 2]
        with ThreadPoolExecutor(len(calls)) as threads:
            seen = threads.map(lambda call: call[0].whoami(call[1]), calls)
        for (person, _), answer in zip(calls, seen, strict=True):
            assert LOGIN in answer if person is cy else answer == person.name

    def expire_and_see_one_refresh_each(*urls):
        """The provider ends a login whose refresh token comes twice."""
        before = provider.granted("refresh_token")
        provider.expired |= provider.seen
        each_is_itself(*urls)
        assert provider.granted("refresh_token") == before + 2

    # nginx sends the command's two requests to the two replicas in turn.
    assert LOGIN in ann.whoami(url)
    assert ann.run("login", "notes", "--service", url, paste=True)[0] == 0

    # Bob's login is finished by nobody else, even with all that his command knows.
    callback = bob.consent(bob.start_login(first.url))
    for other in (ann, cy):
        assert "unknown or expired" in cause_of(other.post(url, "login/finish", callback=callback))
    assert LOGIN in bob.whoami(first.url)
    bob.post(second.url, "login/finish", callback=callback).raise_for_status()
    each_is_itself(first.url, second.url)

    expire_and_see_one_refresh_each(first.url, second.url)

    first.kill()
    first.wait(PATIENCE)
    expire_and_see_one_refresh_each(url)

    third = shop.serve_http()
    each_is_itself(third.url)
    assert ann.whoami(second.url) == "ann"
    status, printed = ann.run("logout", "notes", "--service", third.url.removesuffix("/mcp"))
    assert (status, "revoked and deleted" in printed) == (0, True)
    assert LOGIN in ann.whoami(second.url)
    assert bob.whoami(second.url) == "bob"

    assert provider.granted("authorization_code") == 2
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    stored = [
        postgres.query(shop.index, f"SELECT * FROM {table}")
        for (table,) in postgres.query(shop.index, tables)
    ]
    told = f"{stored}{[r.log() for r in (*replicas, third)]}{[p.received for p in (ann, bob, cy)]}"
    secrets = (*provider.seen, SECRET_KEY, ann.token, bob.token)
    assert not [secret for secret in secrets if secret in told]
