"""Many identities at once, with kills. By the servers' own record, each call had its own key."""

import contextlib
import os
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import RemoteError, value_of
from tests.harness.keyed import Keyed, files_with
from tests.serve.http.team import bearer

pytestmark = pytest.mark.posix

CALLS = int(os.environ.get("TOOLSEARCH_CREDENTIAL_CALLS", "400"))
IDENTITIES = min(CALLS // 50, 50)
PARTS = 2
"""The service is killed after each."""
KEY = "${header:X-Vault-Key}"


class Person:
    """Each call says in its arguments which key it was sent with."""

    def __init__(self, number, servers):
        self.name, self._servers = f"user{number}", servers
        self.token, self._chance = f"{self.name}-t0ken", random.Random(number)
        self._modern, self._keys = number % 2 == 0, 0
        self.answered, self.kills = Counter(), 0

    def work(self, service, calls):
        client = service.connect(bearer(self.token), modern=self._modern)
        for _ in range(calls):
            self._keys += self._chance.random() < 0.03
            key = f"{self.name}.k3y-{self._keys}" if self._chance.random() > 0.05 else None
            client.http.headers.pop("x-vault-key", None)
            client.http.headers.update({"x-vault-key": key} if key else {})
            server = self._chance.choice(list(self._servers))
            with contextlib.suppress(RemoteError):
                self._call(client, server, {"by": self.name, "key": key})
        client.http.close()

    def _call(self, client, server, mark):
        way = self._chance.choices(["direct", "script", "prompt", "kill", "die"], [80, 3, 10, 2, 1])
        tool = f"{server}__whoami"
        if way == ["prompt"]:
            result = client.request(
                "prompts/get", name=f"{server}__for_{self.name}", arguments=mark
            )
        elif way == ["script"]:
            result = client.script(f"await call_tool({tool!r}, {mark!r})")
        elif way == ["die"] and server in ("env", "home"):
            result = client.direct(tool, **mark, die=True)
            self.kills += 1
        else:
            result = client.direct(tool, **mark)
        self.answered[server] += not result.get("isError")
        if way == ["kill"] and server in ("env", "home") and not result.get("isError"):
            os.kill(value_of(result)["pid"], signal.SIGKILL)
            self.kills += 1


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.timeout(1800)
def test_no_call_carries_anothers_credential(shop):
    servers = {
        "env": Keyed(shop, "env", env={"KEY": KEY}, shared=True),
        "home": Keyed(shop, "home", env={"KEY": "${identity}"}),
        "header": Keyed(shop, "header", path="/mcp", headers={"X-Key": KEY}),
        "url": Keyed(shop, "url", path=f"/{KEY}", headers={"X-Key": "${identity}"}),
    }
    people = [Person(number, servers) for number in range(IDENTITIES)]
    shop.save(scripts=True, tokens={person.name: {"token": person.token} for person in people})
    for _ in range(PARTS):
        service = shop.serve_http()
        with ThreadPoolExecutor(10) as threads:
            share = CALLS // PARTS // IDENTITIES
            for work in [threads.submit(person.work, service, share) for person in people]:
                work.result()
        service.kill()
        service.wait()

    for name, server in servers.items():
        assert {call["arguments"]["by"] for call in server.calls()} == {p.name for p in people}
        for call in server.calls():
            by, key = call["arguments"]["by"], call["arguments"]["key"]
            assert call["key"] == (key if name in ("env", "header") else by)
            assert name != "url" or call["path"] == f"/{key}"
    answered = sum((person.answered for person in people), Counter())
    kills = sum(person.kills for person in people)
    print(f"{CALLS} calls of {IDENTITIES} identities, {kills} kills, answered: {dict(answered)}")
    assert answered.total() > 0.8 * CALLS and kills
    assert files_with(shop, "k3y", "t0ken") == []
