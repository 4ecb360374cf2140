"""What the release stored is opened by today's code, and proved by use."""

import json
import re
import sqlite3
import time
from contextlib import closing
from subprocess import PIPE

import pytest
from mcp.server.auth.provider import AccessToken, RefreshToken
from mcp.shared.auth import OAuthClientInformationFull

from tests.compatibility import samples
from tests.downstream.oauth.user import LOGIN
from tests.harness.clients import StdioClient, refusal_of, text_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool, write_json


@pytest.fixture
def stored(shop, release):
    samples.unpack(release, "index", shop.folder, {})
    samples.as_if_listed_here(shop)
    samples.provide_server(shop)
    return shop


@pytest.mark.slow(but="0.1.0-0acc5cf")
def test_a_held_change_is_still_held_and_can_be_approved(stored):
    client = stored.connect()
    assert value_of(client.call("team__list_teams"))["tool"] == "list_teams"
    assert "approve" in refusal_of(client.direct("team__erase"))
    changes = stored.run("changes").stdout
    assert "Erase a draft." in changes and "Erase every draft." in changes
    stored.run("approve", "team")
    result = until(lambda: not (r := client.direct("team__erase")).get("isError") and r, "approval")
    assert value_of(result)["tool"] == "erase"


@pytest.mark.slow(but="0.1.0-0acc5cf")
def test_a_learned_query_lifts_its_tool_from_the_saved_listing(stored):
    (stored.folder / "scripted.py").unlink()  # So the tools can only come from the index.
    client = stored.connect()
    until(lambda: client.found(samples.LEARNED_QUERY)[0] == "team__post", "the lift")
    stored.run("forget", "--yes")
    until(lambda: client.found(samples.LEARNED_QUERY)[0] != "team__post", "the lift to end")


def test_the_record_is_read_whole(shop):
    samples.unpack(samples.RELEASES[-1], "index", shop.folder, {})
    # Events expire, so the sample is made as fresh as when it was stored.
    with closing(sqlite3.connect(shop.index / "index.sqlite")) as database, database:
        database.execute("UPDATE events SET at = ?", [int(time.time() * 1000)])
    search, call, *later = shop.report("history")
    assert [event["kind"] for event in later] == ["search", "call", "search"]
    assert [(query["query"], query["ledTo"]) for query in search["queries"]] == [
        (samples.LEARNED_QUERY, "team__post")
    ]
    assert (call["tool"], call["outcome"]) == ("team__post", "ok")


def test_a_stored_result_is_read_whole(stored):
    # A result expires within the hour, so the sample is made as fresh as when it was stored.
    with closing(sqlite3.connect(stored.index / "index.sqlite")) as database, database:
        database.execute("UPDATE results SET expires_at = ?", [time.time() + 600])
        ((handle,),) = database.execute("SELECT handle FROM results")
    client, pages, arguments = stored.connect(), [], {"handle": handle}
    while arguments:
        result = client.call("read_result", **arguments)
        pages.append(text_of(result))
        more = re.search(r'\{"handle".*?\}', result["content"][-1]["text"])
        arguments = more and json.loads(more[0])
    assert "".join(pages) == samples.LARGE_RESULT


def lay_out_login(release, sample, user, notes):
    samples.unpack(release, sample, user.home, samples.oauth_places(notes))
    issued = json.loads((user.home / "authority.json").read_bytes())
    models = {"clients": OAuthClientInformationFull, "access": AccessToken, "refresh": RefreshToken}
    for kind, model in models.items():
        records = {key: model(**record) for key, record in issued[kind].items()}
        setattr(notes.authority, kind, records)


@pytest.mark.parametrize(
    ("sample", "scopes"), [("oauth", "read"), ("oauth-own-client", "read write")]
)
@pytest.mark.slow
def test_the_tokens_are_sent_and_refreshed_with_no_new_login(
    release, user, authority, notes, sample, scopes
):
    lay_out_login(release, sample, user, notes)
    assert (user.scopes(), authority.grants) == (scopes, [])
    authority.access.clear()
    assert (user.scopes(), authority.grants) == (scopes, ["refresh_token"])
    assert user.browser_visits == 0


@pytest.mark.parametrize("asked", [["read", "write"], ["notes.read"]])
@pytest.mark.slow
def test_an_entry_with_no_scopes_keeps_its_login_whatever_the_server_now_suggests(
    user, notes, asked
):
    """The login gained a scope that a tool demanded, or the server suggested others then."""
    lay_out_login(samples.RELEASES[-1], "oauth", user, notes)
    [store] = user.state.rglob("oauth.sqlite3")
    with closing(sqlite3.connect(store)) as database, database:
        changed = database.execute(
            "UPDATE entries SET value = json_set(value, '$.tokens.requested_scopes', json(?)) "
            "WHERE key LIKE '%/tokens/%'",
            [json.dumps(asked)],
        )
        assert changed.rowcount == 1
    own = user.config.read_bytes()
    user.add(notes, scopes=["read"])
    assert LOGIN in user.refusal()
    user.config.write_bytes(own)
    assert (user.scopes(), user.browser_visits) == ("read", 0)


@pytest.mark.parametrize(
    ("sample", "other"),
    [
        ("oauth", {"scopes": ["write"]}),
        ("oauth-own-client", {**samples.OWN_CLIENT, "clientId": "reader"}),
        ("oauth-own-client", {**samples.OWN_CLIENT, "scopes": ["read"]}),
        ("oauth-own-client", {}),
        ("oauth-own-client", {"scopes": ["read", "write"]}),
    ],
)
@pytest.mark.slow
def test_a_stored_login_is_neither_used_nor_ended_by_another_entry(user, notes, sample, other):
    lay_out_login(samples.RELEASES[-1], sample, user, notes)
    own = user.config.read_bytes()
    user.add(notes, **other)
    assert LOGIN in user.refusal()
    assert "may be another config's" in user.expect(0, "logout", "notes")
    user.config.write_bytes(own)
    assert "revoked and deleted" in user.expect(0, "logout", "notes")
    assert not notes.authority.refresh


@pytest.mark.parametrize("client", samples.WRAPPED_FILES)
def test_a_wrapped_server_still_answers_and_can_be_unwrapped(home, shop, client):
    places = samples.install_places(home.root)
    samples.unpack(samples.RELEASES[-1], "wrapped", home.root, places)
    write_json(home.root / "notes.json", {"tools": [tool("find")]})
    entry, pipes = home.servers(client)["notes"], dict.fromkeys(("stdin", "stdout"), PIPE)
    env = home.environ | entry.get("env", {})
    wrapper = StdioClient(shop.spawn([entry["command"], *entry["args"]], env=env, **pipes)).open()
    assert list(wrapper.tools()) == ["find"]
    assert not wrapper.direct("find").get("isError")
    wrapper.close()

    done = home.run("uninstall", client, "--yes")
    assert done.code == 0, done.err
    file = samples.WRAPPED_FILES[client]
    assert (home.path / file).read_bytes() == (home.root / "before" / file).read_bytes()


def test_uninstall_restores_each_clients_bytes(home, release):
    samples.unpack(release, "install", home.root, samples.install_places(home.root))
    for client, file in samples.CLIENT_FILES.items():
        assert list(home.servers(client)) == ["toolsearch"]
        done = home.run("uninstall", client, "--yes")
        assert done.code == 0, done.err
        assert (home.path / file).read_bytes() == (home.root / "before" / file).read_bytes()
    assert not home.entries()


def test_uninstall_keeps_an_edit_made_since_the_release_installed(home, release):
    samples.unpack(release, "install", home.root, samples.install_places(home.root))
    name = samples.CLIENT_FILES["codex"]
    file, before = home.path / name, home.root / "before" / name
    file.write_bytes(file.read_bytes().replace(b"'small'", b"'large'"))
    assert home.run("uninstall", "codex", "--yes").code == 0
    assert file.read_bytes() == before.read_bytes().replace(b"'small'", b"'large'")
