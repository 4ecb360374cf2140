"""A service account, which needs nobody at a browser."""

import pytest

from tests.downstream.oauth.authority import Authority
from tests.published.rig import text_of

ROBOT = {"grant": "client_credentials", "clientId": "robot", "clientSecret": "robot-secret"}


@pytest.fixture(autouse=True)
def enrolled(authority):
    authority.enrol("robot", "robot-secret")


@pytest.mark.anyio
async def test_the_proxy_gets_and_replaces_its_tokens_by_itself(user, authority, notes):
    user.add(notes, **ROBOT, scopes=["read", "write"])
    async with user.proxy("modern") as client:
        assert text_of(await client.call_tool("notes__scopes")) == "read write"
        authority.access.clear()
        assert text_of(await client.call_tool("notes__scopes")) == "read write"
    assert authority.grants == ["client_credentials"] * 2
    assert user.browser_visits == 0


@pytest.mark.slow
def test_a_wrong_secret_names_the_keys_and_login_checks_the_right_one(user, notes):
    user.add(notes, **ROBOT | {"clientSecret": "mistyped"})
    for message in (user.refusal(), user.expect(1, "login", "notes")):
        assert "oauth.clientSecret" in message
        assert "mistyped" not in message
    user.add(notes, **ROBOT)
    assert "Logged in" in user.log_in()
    assert user.scopes() == "read"
    assert user.browser_visits == 0


@pytest.mark.slow
def test_a_scope_that_the_config_leaves_out_is_not_asked_for(user, notes):
    user.add(notes, **ROBOT, scopes=["read"])
    assert "oauth.scopes" in user.expect(1, "call", "notes__add", '{"note": "milk"}')
    assert not notes.notes


@pytest.mark.slow
def test_the_secret_goes_to_a_new_authority_only_after_logout(user, notes):
    user.add(notes, **ROBOT)
    user.scopes()
    with Authority() as other:
        other.enrol("robot", "robot-secret")
        notes.authority = other
        assert "`toolsearch logout notes`" in user.refusal()
        assert other.token_requests == 0
        user.expect(0, "logout", "notes")
        assert user.scopes() == "read"
