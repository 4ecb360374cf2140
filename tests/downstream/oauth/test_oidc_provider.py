"""The life of a login against `oidc-provider`, which shares no code with the SDK's client."""

import time
from pathlib import Path

import httpx
import pytest
from mcp.server.auth.provider import AccessToken

from tests.downstream.oauth.user import LOGIN
from tests.published.installed import MODULES, listening, node, required

pytestmark = pytest.mark.heavy
LIFETIME = 4


class Provider:
    def __init__(self, origin, log):
        self.origin = origin
        self.log = log

    def granted(self, grant):
        return self.log.read_text().count(f"granted {grant}\n")

    async def load_access_token(self, token):
        async with httpx.AsyncClient(auth=("robot", "robot-secret"), trust_env=False) as http:
            answer = await http.post(f"{self.origin}/token/introspection", data={"token": token})
        found = answer.json()
        if not found.get("active"):
            return None
        scopes, client = found["scope"].split(), found["client_id"]
        return AccessToken(token=token, client_id=client, scopes=scopes, resource=found["aud"])


@pytest.fixture
def authority(tmp_path):
    script = Path(__file__).with_name("provider.cjs")
    command = [node(), script, required(MODULES / "oidc-provider"), str(LIFETIME)]
    with listening(command, tmp_path / "provider") as origin:
        yield Provider(origin, tmp_path / "provider" / "output.log")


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
