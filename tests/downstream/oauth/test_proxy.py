"""Tokens in a running proxy: they are refreshed unseen, and a login elsewhere reaches it."""

import anyio
import pytest

from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import LOGIN
from tests.published.rig import text_of

pytestmark = pytest.mark.anyio
either_era = pytest.mark.parametrize("era", ["legacy", "modern"])


async def scopes(client):
    return text_of(await client.call_tool("notes__scopes"))


async def refusal(client, name="notes__scopes", arguments=None):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


@either_era
@pytest.mark.slow(but="asyncio-legacy")
async def test_a_first_login_brings_the_tools_into_a_running_proxy(user, notes, era):
    user.add(notes)
    async with user.proxy(era) as client:
        assert not (await client.list_tools()).tools
        assert user.browser_visits == 0
        user.log_in()
        with anyio.fail_after(60):
            while not (await client.list_tools()).tools:
                await anyio.sleep(0.1)
        assert await scopes(client) == "read"


@pytest.mark.parametrize(
    ("era", "transport"), [("legacy", "http"), ("modern", "http"), ("legacy", "sse")]
)
@pytest.mark.slow
async def test_logout_then_login_take_effect_at_the_next_call(user, authority, era, transport):
    with Notes(authority, transport) as notes:
        user.add(notes)
        user.log_in()
        async with user.proxy(era) as client:
            assert await scopes(client) == "read"
            user.expect(0, "logout", "notes")
            assert LOGIN in await refusal(client)
            assert user.browser_visits == 1
            user.log_in()
            assert await scopes(client) == "read"


@pytest.mark.slow
async def test_an_expired_token_is_refreshed_in_use_and_after_a_restart(user, authority, notes):
    authority.lifetime = 3
    user.add(notes)
    user.log_in()
    for _ in range(2):
        authority.wait_until_expired()
        before = authority.grants.count("refresh_token")
        async with user.proxy("legacy") as client:
            assert await scopes(client) == "read"
            started = authority.grants.count("refresh_token")
            authority.wait_until_expired()
            assert await scopes(client) == "read"
        assert before < started < authority.grants.count("refresh_token")
    assert user.browser_visits == 1
    assert not any(secret in user.log.read_text() for secret in authority.secrets)


@pytest.mark.slow
async def test_two_proxies_spend_a_single_use_refresh_token_once(user, authority, notes):
    user.add(notes)
    user.log_in()
    async with user.proxy("legacy") as first, user.proxy("modern") as second:
        assert await scopes(first) == await scopes(second) == "read"
        authority.access.clear()
        async with anyio.create_task_group() as calls:
            for client in (first, second) * 5:
                calls.start_soon(scopes, client)
    assert authority.grants == ["authorization_code", "refresh_token"]


@pytest.mark.slow
async def test_a_revoked_login_asks_for_a_new_one(user, authority, notes):
    user.add(notes)
    user.log_in()
    async with user.proxy("legacy") as client:
        await scopes(client)
        authority.access.clear()
        authority.refresh.clear()
        message = await refusal(client)
        assert "expired or was revoked" in message
        assert LOGIN in message
        user.log_in()
        assert await scopes(client) == "read"


@pytest.mark.slow
async def test_an_outage_of_the_authority_does_not_cost_the_login(user, authority, notes):
    user.add(notes)
    user.log_in()
    async with user.proxy("modern") as client:
        await scopes(client)
        authority.access.clear()
        authority.unavailable = True
        assert "Try again later" in await refusal(client)
        authority.unavailable = False
        with anyio.fail_after(60):
            while (await client.call_tool("notes__scopes")).is_error:
                await anyio.sleep(0.5)
    assert user.browser_visits == 1


@either_era
@pytest.mark.slow
async def test_the_next_login_asks_for_the_scope_that_a_tool_lacked(user, notes, era):
    user.add(notes)
    user.log_in()
    async with user.proxy(era) as client:
        message = await refusal(client, "notes__add", {"note": "milk"})
        assert "more permissions" in message
        assert LOGIN in message
        assert await scopes(client) == "read"
        assert "Scopes: read write." in user.log_in()
        assert text_of(await client.call_tool("notes__add", {"note": "milk"})) == "added"
    assert notes.notes == ["milk"]
