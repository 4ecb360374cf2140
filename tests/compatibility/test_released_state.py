"""What the release stored is opened by today's code, and proved by use."""

import json
import re
import sqlite3
import time
from contextlib import closing

import pytest
from mcp.server.auth.provider import AccessToken, RefreshToken
from mcp.shared.auth import OAuthClientInformationFull

from tests.compatibility import samples
from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.waiting import until


@pytest.fixture
def stored(shop):
    samples.unpack("index", shop.folder, {})
    samples.provide_server(shop)
    return shop


def test_a_held_change_is_still_held_and_can_be_approved(stored):
    client = stored.connect()
    assert value_of(client.call("team__list_teams"))["tool"] == "list_teams"
    assert "approve" in refusal_of(client.call("team__erase"))
    changes = stored.run("changes").stdout
    assert "Erase a draft." in changes and "Erase every draft." in changes
    stored.run("approve", "team")
    result = until(lambda: not (r := client.call("team__erase")).get("isError") and r, "approval")
    assert value_of(result)["tool"] == "erase"


def test_a_learned_query_lifts_its_tool_from_the_saved_listing(stored):
    (stored.folder / "scripted.py").unlink()  # So the tools can only come from the index.
    client = stored.connect()
    until(lambda: client.found(samples.LEARNED_QUERY)[0] == "team__post", "the lift")
    stored.run("forget", "--yes")
    until(lambda: client.found(samples.LEARNED_QUERY)[0] != "team__post", "the lift to end")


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


@pytest.mark.slow
def test_the_tokens_are_sent_and_refreshed_with_no_new_login(user, authority, notes):
    samples.unpack("oauth", user.home, samples.oauth_places(notes))
    issued = json.loads((user.home / "authority.json").read_bytes())
    models = {"clients": OAuthClientInformationFull, "access": AccessToken, "refresh": RefreshToken}
    for kind, model in models.items():
        setattr(authority, kind, {key: model(**record) for key, record in issued[kind].items()})

    assert (user.scopes(), authority.grants) == ("read", [])
    authority.access.clear()
    assert (user.scopes(), authority.grants) == ("read", ["refresh_token"])
    assert user.browser_visits == 0


def test_uninstall_restores_each_clients_bytes(home):
    samples.unpack("install", home.root, samples.install_places(home.root))
    for client, file in samples.CLIENT_FILES.items():
        assert list(home.servers(client)) == ["toolsearch"]
        done = home.run("uninstall", client, "--yes")
        assert done.code == 0, done.err
        assert (home.path / file).read_bytes() == (home.root / "before" / file).read_bytes()
    assert not home.entries()


def test_uninstall_keeps_an_edit_made_since_the_release_installed(home):
    samples.unpack("install", home.root, samples.install_places(home.root))
    name = samples.CLIENT_FILES["codex"]
    file, before = home.path / name, home.root / "before" / name
    file.write_bytes(file.read_bytes().replace(b"'small'", b"'large'"))
    assert home.run("uninstall", "codex", "--yes").code == 0
    assert file.read_bytes() == before.read_bytes().replace(b"'small'", b"'large'")
