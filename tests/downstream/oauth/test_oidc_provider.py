"""The life of a login against `oidc-provider`, which shares no code with the SDK's client."""

import time

import pytest

from tests.downstream.oauth.oidc_provider import running_provider
from tests.downstream.oauth.user import LOGIN

pytestmark = pytest.mark.heavy
LIFETIME = 4


@pytest.fixture
def authority(tmp_path):
    with running_provider(tmp_path / "provider", LIFETIME) as provider:
        yield provider


def test_login_then_restart_with_an_expired_token_then_logout_and_login(user, authority, notes):
    user.add(notes)
    user.log_in()
    # Twice, since each refresh token works once and its successor must have been kept.
    for _ in range(2):
        refreshes = authority.granted("refresh_token")
        time.sleep(LIFETIME)
        assert user.scopes() == "read"
        assert authority.granted("refresh_token") > refreshes
    assert "revoked and deleted" in user.expect(0, "logout", "notes")
    assert LOGIN in user.refusal()
    user.log_in()
    assert user.scopes() == "read"
    assert authority.granted("authorization_code") == 2


def test_client_credentials_need_no_login(user, authority, notes):
    robot = {"clientId": "robot", "clientSecret": "robot-secret"}
    user.add(notes, grant="client_credentials", scopes=["read", "write"], **robot)
    assert user.scopes() == "read write"
    assert authority.granted("client_credentials")
