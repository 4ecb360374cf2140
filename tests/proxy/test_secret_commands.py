"""`toolSearch.secrets`: variables whose values are the output of commands."""

import json
import sys

import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.keyed import Keyed, files_with
from tests.harness.waiting import is_running, until
from tests.host.conftest import hosts  # noqa: F401
from toolsearch import Proxy

pytestmark = pytest.mark.anyio
VALUE = "ann.s3cr3t-4Hq9"


def python(code):
    return [sys.executable, "-S", "-c", f"import os, sys, time\n{code}"]


@pytest.fixture
def runs(shop):
    """Defines the secret VAULT, which is what the file `value` has. It counts the runs."""
    (shop.folder / "value").write_text(VALUE)
    (counted := shop.folder / "runs").touch()
    shop.save(
        secrets={"VAULT": python("open('runs', 'a').write('.'); print(open('value').read())")}
    )
    return lambda: len(counted.read_text())


def opened(shop):
    return Proxy.open(shop.config, index=shop.index)


async def seen_by(proxy, server):
    return value_of(await proxy.call(f"{server}__whoami", {}))


async def test_a_command_runs_once_for_the_servers_that_start_and_name_it(shop, runs, monkeypatch):
    monkeypatch.setenv("SEEN_TOO", "from the shell")
    shop.settings["secrets"]["SEEN_TOO"] = python("print('from a command')")
    Keyed(shop, env={"KEY": "${VAULT}"})
    Keyed(shop, "far", path="/mcp", headers={"X-Key": "${VAULT}"})
    Keyed(shop, "docker", args=["-e", "SEEN_TOO"])
    Keyed(shop, "other")
    async with opened(shop) as proxy:
        assert (await seen_by(proxy, "docker"))["env"] == {"SEEN_TOO": "from a command"}
    assert runs() == 1

    async with opened(shop) as proxy:
        other = await seen_by(proxy, "other")
        assert (other["key"], other["env"], runs()) == ("nobody", {}, 1)
        assert [(await seen_by(proxy, name))["key"] for name in ("vault", "far")] == [VALUE] * 2
    assert runs() == 2


async def test_a_command_that_fails_or_hangs_stops_only_its_own_servers(shop):
    causes = {
        "LOCKED": "failed: it exited with code 4. The vault is locked: ***",
        "EMPTY": "printed nothing",
        "ABSENT": "was not found",
        "FLOOD": "printed a NUL, or more than 64 KiB",
        "HANGS": "gave no answer within 0.5 s",
    }
    commands = {
        "LOCKED": python(
            "print(v := 'half' + '-a-secret'); print('The vault is locked:', v, file=sys.stderr)\n"
            "sys.exit(4)"
        ),
        "EMPTY": python("print()"),
        "ABSENT": ["no-such-program-anywhere"],
        "FLOOD": python("while True: print('x' * 999)"),
        "HANGS": python("time.sleep(600)"),
    }
    for name in commands:
        Keyed(shop, name, env={"KEY": f"${{{name}}}"}, startSeconds=0.5 if name == "HANGS" else 60)
    Keyed(shop, "other")
    shop.save(secrets=commands)
    async with opened(shop) as proxy:
        assert (await seen_by(proxy, "other"))["key"] == "nobody"
        for name, cause in causes.items():
            said = refusal_of(await proxy.call(f"{name}__whoami", {}))
            assert f"the command of toolSearch.secrets.{name} {cause}" in said


def test_a_command_that_hangs_ends_with_the_proxy(shop):
    Keyed(shop, env={"KEY": "${HANGS}"})
    hangs = python("print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)")
    shop.save(secrets={"HANGS": hangs}, openingWaitSeconds=0)
    client, file = shop.connect(), shop.folder / "pid"
    pid = int(until(lambda: file.exists() and file.read_text()))
    client.close()
    until(lambda: not is_running(pid), "the end of the command")


@pytest.mark.parametrize(
    "entry", [{"env": {"KEY": "${VAULT}"}}, {"path": "/mcp", "headers": {"X-Key": "${VAULT}"}}]
)
async def test_a_key_that_is_refused_is_fetched_again(shop, runs, entry):
    Keyed(shop, **entry)
    (shop.folder / "value").write_text("wrong")
    async with opened(shop) as proxy:
        (shop.folder / "value").write_text(VALUE)
        assert (await seen_by(proxy, "vault"))["key"] == VALUE


@pytest.mark.usefixtures("hosts")
def test_the_commands_use_a_secret_and_store_it_nowhere(shop, runs):
    """From another folder: a command runs in that of its config, never in a project's."""
    entry = Keyed(shop, env={"KEY": "${VAULT}"}, shared=True).entry
    command = shop.settings.pop("secrets")["VAULT"]
    del shop.entries["vault"]
    shop.save()
    (project := shop.folder / "project").mkdir()
    assert "-c" in shop.run("set", "secrets.VAULT", json.dumps(command)).stdout
    assert runs() == 0
    assert "It works" in shop.run("add", "vault", json.dumps(entry), cwd=project).stdout
    assert VALUE in shop.run("call", "vault__whoami", "{}", cwd=project).stdout
    assert VALUE not in shop.config.read_text()
    assert files_with(shop, VALUE) == []
    until(lambda: "starting with ***" in shop.run("logs", "vault").stdout, "the masked line")
    assert "list of words" in shop.run("set", "secrets.OTHER", "op read", status=2).stderr
