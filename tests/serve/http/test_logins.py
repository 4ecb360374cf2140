"""Each identity's own login to a remote server, at a service with a SQLite index."""

import json
import re
import shlex
import socket
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import User
from tests.harness.clients import refusal_of, text_of
from tests.harness.keyed import Keyed
from tests.harness.waiting import PATIENCE, until
from tests.published.installed import CHECKOUT
from tests.serve.http.person import SECRET_KEY, Person
from tests.serve.http.team import cause_of, connect, logged, post
from toolsearch import Proxy
from toolsearch.config.load import load_config
from toolsearch.deferral.view import ViewKey
from toolsearch.downstream.oauth.service_signin import Service
from toolsearch.errors import ConfigError
from toolsearch.proxy.local_caller import LocalCaller
from toolsearch.proxy.session import Session


@pytest.fixture
def authority(team):
    with Authority() as running, Notes(running, whoami=True) as notes:
        team.shop.entries["notes"] = {"url": notes.url}
        team.shop.settings["profiles"]["office"]["servers"].append("notes")
        team.shop.env["TOOLSEARCH_SECRET_KEY"] = SECRET_KEY
        team.shop.save(mode="false")
        yield running


@pytest.fixture
def people(shop):
    """The first and the last may use the server. Bob's profile does not have it."""
    return [Person(shop, name) for name in ("ann", "bob", "root")]


def log_in_as_the_operator(shop, authority):
    authority.person, operator = "operator", User(shop.folder)
    operator.environment["TOOLSEARCH_STATE"] = shop.env["TOOLSEARCH_STATE"]
    operator.expect(0, "login", "notes", "--config", str(shop.config))


def rows(shop):
    with closing(sqlite3.connect(shop.index / "index.sqlite")) as database:
        return database.execute("SELECT * FROM logins WHERE expires_at IS NULL").fetchall()


@pytest.fixture
def port():
    """Bound and not listening, so that no other test is given it and `login` can still take it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        number = held.getsockname()[1]
        if sys.platform != "linux":  # Elsewhere a second socket could not bind.
            held.close()
        yield number


@pytest.mark.posix
@pytest.mark.slow
def test_a_refused_call_gives_the_command_for_the_callers_own_login(team, authority, people, port):
    (ann, bob, root), shop = people, team.shop
    authority.enrol("ours", "the-clients-secret", f"http://localhost:{port}/callback")
    client = {"clientId": "ours", "clientSecret": "the-clients-secret", "callbackPort": port}
    shop.entries["notes"]["oauth"] = client
    shop.entries["common"] = {**shop.entries["notes"], "shared": True}
    shop.env["TOOLSEARCH_TOKEN"] = "the-operators-own-token"
    shop.save()
    log_in_as_the_operator(shop, authority)
    service = team.serve()
    url, listening = service.url, connect(service.url, "ann")

    refusal = ann.whoami(url)
    assert (
        f"`toolsearch login notes --service {url}` with your token in TOOLSEARCH_TOKEN" in refusal
    )
    authority.person = "ann"
    status, printed = ann.run(*shlex.split(re.search("`toolsearch (.*?)`", refusal)[1]))
    assert (status, printed.splitlines()[-1]) == (0, "Logged in to notes. Scopes: read.")
    assert ann.whoami(url) == "ann"
    listening.wait_to_hear("tools/list_changed")
    assert "notes__whoami" in listening.tools()
    assert "toolsearch login notes" in root.whoami(url)
    assert [line["identity"] for line in logged(service, "login")] == ["token:ann"]

    assert "more permissions" in refusal_of(listening.call("notes__add", note="milk"))
    ann.log_in(url)
    assert text_of(listening.call("notes__add", note="milk")) == "added"

    unknown = cause_of(bob.post(url, "login", port=7777, server="nothing"))
    assert cause_of(bob.post(url, "login", port=7777)) == unknown
    assert "one account" in cause_of(root.post(url, "logout", server="common"))
    assert "not use OAuth" in cause_of(root.post(url, "login", port=7777, server="mail"))
    assert root.post(url, "login", port="any").status_code == 400
    assert Person(shop, "eve", "a-guess").post(url, "logout").status_code == 401

    seen = json.loads(text_of(listening.call("mail__send_letter", do="introspect")))["env"]
    assert not {"TOOLSEARCH_SECRET_KEY", "TOOLSEARCH_TOKEN"} & seen.keys()
    stored = b"".join(file.read_bytes() for file in shop.index.glob("index.sqlite*"))
    told = stored.decode("latin-1") + service.log() + "".join(p.received for p in people)
    assert not [secret for secret in (*authority.secrets, SECRET_KEY) if secret in told]


@pytest.mark.posix
@pytest.mark.slow
def test_a_missing_or_wrong_key_is_named_and_costs_no_login(team, authority, people):
    (ann, _, root), shop = people, team.shop
    authority.person = "ann"
    ann.log_in((first := team.serve()).url)
    before = rows(shop)
    for key, cause in (("", "is not set"), (SECRET_KEY[::-1], "is not the key")):
        shop.env["TOOLSEARCH_SECRET_KEY"] = key
        service = team.serve()
        for said in (
            service.log(),
            ann.whoami(service.url),
            root.whoami(service.url),
            cause_of(root.post(service.url, "login", port=7777)),
            cause_of(ann.post(service.url, "logout")),
        ):
            assert f"TOOLSEARCH_SECRET_KEY {cause}" in said
        assert not connect(service.url, "ann").call("mail__send_letter").get("isError")
        service.terminate()
        service.wait(PATIENCE)
    assert (rows(shop), ann.whoami(first.url)) == (before, "ann")


@pytest.mark.slow
def test_a_shared_server_and_the_owners_service_use_the_operators_login(team, authority, people):
    (ann, *_), shop = people, team.shop
    shop.entries["notes"]["shared"] = True
    shop.save()
    log_in_as_the_operator(shop, authority)
    assert ann.whoami(team.serve().url) == "operator"
    del shop.entries["notes"]["shared"]
    service = team.serve(tokens=None)
    owner = Person(shop, "owner", service.headers["authorization"].removeprefix("Bearer "))
    assert owner.whoami(service.url) == "operator"
    assert "without --service" in cause_of(owner.post(service.url, "logout"))


@pytest.mark.slow
def test_the_listing_of_the_operators_account_is_shown_to_no_identity(team, authority):
    log_in_as_the_operator(team.shop, authority)
    team.shop.run("index")
    assert "notes__whoami" in team.shop.run("search", "whose account").stdout
    service = team.serve()
    assert "notes__whoami" not in connect(service.url, "ann").tools()
    assert "toolsearch login notes" in Person(team.shop, "ann").whoami(service.url)
    service.terminate()
    service.wait(PATIENCE)
    assert not any(server["error"] for server in team.shop.report("status", "--saved")["servers"])


@pytest.mark.slow
def test_a_removed_tokens_login_is_reported_and_a_new_token_logs_it_out(team, authority, people):
    (ann, *_), service = people, team.serve()
    authority.person = "ann"
    ann.log_in(service.url)
    entry = team.tokens.pop("ann")
    team.shop.save(tokens=team.tokens)
    until(lambda: "`toolsearch logout notes --service URL`" in service.log(), "the warning")

    ann.token = entry["token"] = "a-new-token-4d1f"
    team.shop.save(tokens={**team.tokens, "ann": entry})
    until(lambda: post(service.url, ann.token).is_success, "the new token")
    assert ann.whoami(service.url) == "ann"
    assert ann.post(service.url, "logout").json() == {"held": True, "revoked": True}
    assert "toolsearch login notes" in ann.whoami(service.url)


@pytest.mark.anyio
async def test_word_of_a_login_never_takes_away_the_tools_that_it_has_listed(shop):
    """On another replica, that word may come in the middle of a call."""
    Keyed(shop, env={"KEY": "${identity}"})
    shop.save()
    async with Proxy.open(shop.config, index=shop.index) as proxy:
        registry = (core := proxy._caller.core).registry
        registry.listings.has_identities = True
        registry.personal.reconfigure(registry.config)
        ann = LocalCaller(core, Session("token:ann", ViewKey()))
        await registry.personal.prepare(ann.client, ann)
        shown = []
        registry.on_snapshot.append(lambda _, new: shown.append(new.of("token:ann").unlisted))
        await registry.personal.renew("vault", "token:ann", True)
        assert shown and not any(shown)
        await registry.personal.renew("vault", "token:ann", False)
        assert any(shown)


def test_the_shipped_config_is_sound_with_its_examples_switched_on(tmp_path):
    text = (CHECKOUT / "deploy" / "config" / "config.json").read_text(encoding="utf-8")
    (tmp_path / "config.json").write_text(text.replace('"disabled": true', '"disabled": false'))
    config = load_config([tmp_path / "config.json"])
    assert not config.problems
    assert [name for name, s in config.servers.items() if s.personal] == ["tracker", "memory"]


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [("http://example.com/mcp", "a-token", "https://"), ("https://example.com", "", "_TOKEN")],
)
def test_the_command_wants_a_token_and_a_safe_way_for_it(url, token, cause):
    with pytest.raises(ConfigError, match=cause):
        Service(url, token)
