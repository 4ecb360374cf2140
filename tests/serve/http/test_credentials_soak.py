"""Many identities at once, with kills. By the servers' own record, each call had its own key."""

import contextlib
import json
import os
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.harness.clients import RemoteError, value_of
from tests.harness.keyed import Keyed, files_with
from tests.serve.http.person import SECRET_KEY, Person
from tests.serve.http.team import bearer

pytestmark = pytest.mark.posix

CALLS = int(os.environ.get("TOOLSEARCH_CREDENTIAL_CALLS", "200"))
IDENTITIES = min(CALLS // 50, 50)
PARTS = 2
"""The service is killed after each."""
KEY = "${header:X-Vault-Key}"


class RecordingNotes(Notes):
    """An OAuth server that notes whose account each call came with."""

    def __init__(self, authority):
        super().__init__(authority, whoami=True)
        self.calls = []

    async def _answer_early(self, request):
        token = await self.verify_token(request.headers.get("authorization", "")[len("Bearer ") :])
        message = json.loads(await request.body() or "{}")
        if token and message.get("method") == "tools/call":
            self.calls.append((message["params"]["arguments"]["by"], token.subject))
        return await super()._answer_early(request)


class Member(Person):
    """Each call says in its arguments who made it, and with which key."""

    def __init__(self, shop, number, servers, authority):
        super().__init__(shop, f"user{number}", f"user{number}-t0ken")
        self._servers, self._authority, self._chance = servers, authority, random.Random(number)
        self.has_login = number % 4 != 3
        self._modern, self._keys = number % 2 == 0, 0
        self.answered, self.kills = Counter(), 0

    def work(self, service, calls):
        client = service.connect(bearer(self.token), modern=self._modern)
        for _ in range(calls):
            self._keys += self._chance.random() < 0.03
            key = f"{self.name}.k3y-{self._keys}" if self._chance.random() > 0.05 else None
            client.http.headers.pop("x-vault-key", None)
            client.http.headers.update({"x-vault-key": key} if key else {})
            server = self._chance.choice([*self._servers, "notes"])
            with contextlib.suppress(RemoteError):
                self._call(client, server, {"by": self.name, "key": key})
        client.http.close()

    def _call(self, client, server, mark):
        way = self._chance.choices(["direct", "script", "prompt", "kill", "die"], [80, 3, 10, 2, 1])
        tool = f"{server}__whoami"
        if way == ["kill"] and server == "notes":
            self._authority.access.clear()  # Everybody's token must now be refreshed.
        if way == ["prompt"] and server != "notes":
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


@pytest.fixture
def notes(shop):
    with Authority() as authority, RecordingNotes(authority) as running:
        shop.entries["notes"] = {"url": running.url}
        shop.env["TOOLSEARCH_SECRET_KEY"] = SECRET_KEY
        yield running


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_no_call_carries_anothers_credential(shop, notes):
    servers = {
        "env": Keyed(shop, "env", env={"KEY": KEY}, shared=True),
        "home": Keyed(shop, "home", env={"KEY": "${identity}"}),
        "header": Keyed(shop, "header", path="/mcp", headers={"X-Key": KEY}),
        "url": Keyed(shop, "url", path=f"/{KEY}", headers={"X-Key": "${identity}"}),
    }
    people = [Member(shop, number, servers, notes.authority) for number in range(IDENTITIES)]
    shop.save(scripts=True, tokens={person.name: {"token": person.token} for person in people})
    logged_in = [person for person in people if person.has_login]
    for part in range(PARTS):
        service = shop.serve_http()
        for person in logged_in if part == 0 else ():
            notes.authority.person = person.name
            person.log_in(service.url)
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
    assert set(notes.calls) == {(person.name, person.name) for person in logged_in}
    answered = sum((person.answered for person in people), Counter())
    kills = sum(person.kills for person in people)
    print(f"{CALLS} calls of {IDENTITIES} identities, {kills} kills, answered: {dict(answered)}")
    assert answered.total() > 0.7 * CALLS and kills
    assert files_with(shop, "k3y", "t0ken", SECRET_KEY, *notes.authority.secrets) == []
