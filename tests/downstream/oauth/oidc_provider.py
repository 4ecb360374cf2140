"""`oidc-provider` on loopback, which shares no code with the SDK's client."""

from contextlib import contextmanager
from pathlib import Path

import httpx
from mcp.server.auth.provider import AccessToken

from tests.published.installed import MODULES, listening, node, required


class Provider:
    def __init__(self, origin, log):
        self.origin = origin
        self.log = log
        self.seen, self.expired = set(), set()
        """Access tokens that a server has checked, and those that it is to refuse."""

    def granted(self, grant):
        return self.log.read_text().count(f"granted {grant}\n")

    async def load_access_token(self, token):
        # It is plain HTTP, and loading certificates for each request would take most of the time.
        options = {"auth": ("robot", "robot-secret"), "trust_env": False, "verify": False}
        async with httpx.AsyncClient(**options) as http:
            answer = await http.post(f"{self.origin}/token/introspection", data={"token": token})
        found = answer.json()
        if not found.get("active") or token in self.expired:
            return None
        self.seen.add(token)
        return AccessToken(
            token=token,
            client_id=found["client_id"],
            scopes=found["scope"].split(),
            resource=found["aud"],
            subject=found.get("sub"),
        )


@contextmanager
def running_provider(folder, lifetime):
    script = Path(__file__).with_name("provider.cjs")
    command = [node(), script, required(MODULES / "oidc-provider"), str(lifetime)]
    with listening(command, folder) as origin:
        yield Provider(origin, folder / "output.log")
