"""`toolsearch.Proxy`: the proxy inside another program."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.waiting import PATIENCE, is_running
from tests.harness.workshop import tool
from toolsearch import Proxy, ToolsearchError
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.proxy.core import ProxyCore

pytestmark = pytest.mark.anyio
LOG = tool("git_log", "Shows the commit logs", {"type": "object", "required": ["repo"]})


def opened(shop, **options):
    return Proxy.open(shop.config, index=shop.index, **options)


async def test_it_lists_searches_and_calls_as_serve_does(shop):
    shop.server("git", [LOG, "git_reset"], entry={"denyTools": ["git_reset"]}, instructions="Hi.")
    shop.save(mode="true", learn=False)
    client = shop.connect()
    async with opened(shop) as proxy:
        assert await proxy.list_tools() == list(client.tools().values())
        assert proxy.instructions == client.opening["instructions"]
        for query in ("who changed this", "select:GIT_LOG", "select:git_reset"):
            assert await proxy.search(query) == client.search(query)
        assert (await proxy.search("select:GIT_LOG"))["tools"][0]["name"] == "git__git_log"
        for name, arguments in [
            ("git__git_log", {"repo": "."}),
            ("git_log", {}),
            ("git_reset", {}),
        ]:
            assert await proxy.call(name, arguments) == client.direct(name, **arguments)
        with pytest.raises(ToolsearchError, match='no server "gti"'):
            await proxy.search("log", server="gti")


async def test_a_dict_is_a_config_and_a_profile_narrows_it(shop):
    shop.server("one")
    shop.server("two")
    config = {"mcpServers": shop.entries, "toolSearch": {"profiles": {"p": {"servers": ["two"]}}}}
    async with Proxy.open(config, index=shop.index, profile="p") as proxy:
        config["mcpServers"].clear()
        (listed,) = await proxy.list_tools()
        listed["inputSchema"].clear()
        assert await proxy.list_tools() == [{**tool("work"), "name": "two__work"}]
        assert "no tool" in refusal_of(await proxy.call("one__work"))
        echo = value_of(await proxy.call("two__work", {"path": shop.folder}))
        assert echo["arguments"] == {"path": str(shop.folder)}
        with pytest.raises(TypeError, match="set"):
            await proxy.call("two__work", {"tags": {1}})
        failure = {"do": "fail", "error": {"code": 7, "message": "No."}}
        assert "error 7: No." in refusal_of(await proxy.call("two__work", failure))
    with pytest.raises(RuntimeError, match="closed"):
        await proxy.list_tools()


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        ("missing.json", {}, "missing.json: cannot be read"),
        ({"toolSearch": {"lern": True}}, {}, "toolSearch.lern"),
        ([], {}, "list of files is empty"),
        ({}, {"profile": "nobody"}, 'no profile "nobody"'),
        ({}, {"cwd": "nowhere"}, "nowhere is not a folder"),
    ],
)
async def test_what_cannot_be_opened_names_the_cause(shop, config, options, cause):
    with pytest.raises(ToolsearchError, match=cause):
        async with Proxy.open(config, index=shop.index, **options):
            pass


async def test_a_tool_that_needs_confirmation_runs_only_when_elicit_accepts(shop):
    server = shop.server(entry={"confirmTools": True})
    answers = ["decline", "accept"]  # And then it raises.

    async def elicit(question):
        assert "one__work" in question["message"]
        return {"action": answers.pop(0)}

    async with opened(shop) as proxy:
        assert "confirmation" in refusal_of(await proxy.call("one__work"))
    async with opened(shop, elicit=elicit) as proxy:
        assert "declined" in refusal_of(await proxy.call("one__work"))
        assert not server.got("tools/call")
        assert value_of(await proxy.call("one__work"))["tool"] == "work"
        assert "IndexError" in refusal_of(await proxy.call("one__work"))
    assert len(server.got("tools/call")) == 1


async def test_two_proxies_keep_their_own_folders_and_variables(tmp_path, shop, monkeypatch):
    script = (
        "import json, os, runpy, sys;"
        "json.dump([os.getcwd(), os.environ['WHO'], sys.argv.pop()], open('seen.json', 'w'));"
        "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    arguments = ["-c", script, *shop.server().entry["args"][1:], "${WHO}"]
    config = {"mcpServers": {"one": {"command": sys.executable, "args": arguments}}}
    ann, bob = tmp_path / "ann", tmp_path / "bob"
    ann.mkdir()
    bob.mkdir()
    monkeypatch.chdir(ann)
    monkeypatch.setenv("WHO", "ann")
    monkeypatch.setenv("TOOLSEARCH_STATE", "state")
    async with Proxy.open(config, index="index"):
        (ann / "seen.json").unlink()
    # With a saved listing, the first proxy's server starts only after the host has moved on.
    async with Proxy.open(config, index="index") as first:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("WHO", "host")
        async with Proxy.open(config, index="index", cwd=bob, env={"WHO": "bob"}) as second:
            await asyncio.gather(first.call("one__work"), second.call("one__work"))
        assert value_of(await first.call("one__work"))["tool"] == "work"
    for folder in (ann, bob):
        seen = json.loads((folder / "seen.json").read_text())
        assert seen == [str(folder), folder.name, folder.name]
        assert (folder / "index").is_dir()
        assert (folder / "state" / "logs" / "one.log").is_file()


@pytest.mark.slow
async def test_a_cancelled_block_leaves_no_process(shop):
    server = shop.server(at_start="stubborn")
    called = asyncio.Event()

    async def work():
        async with opened(shop) as proxy:
            await proxy.call("one__work")
            called.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(work())
    await asyncio.wait_for(called.wait(), PATIENCE)
    task.cancel()
    await asyncio.wait([task], timeout=PATIENCE)
    assert server.pids()
    assert not any(map(is_running, server.pids()))


async def test_a_call_that_is_confirmed_after_the_block_starts_no_server(shop):
    server = shop.server(entry={"confirmTools": True})
    asked, answered = asyncio.Event(), asyncio.Event()

    async def elicit(question):
        asked.set()
        await answered.wait()
        return {"action": "accept"}

    async with opened(shop, elicit=elicit):
        pass  # With a saved listing, the next proxy has no connection to close.
    async with opened(shop, elicit=elicit) as proxy:
        late = asyncio.create_task(proxy.call("one__work"))
        await asyncio.wait_for(asked.wait(), PATIENCE)
    answered.set()
    assert "has closed" in refusal_of(await late)
    assert not server.got("tools/call")
    assert not any(map(is_running, server.pids()))


async def test_another_event_loop_is_refused(shop):
    async with Proxy.open({}, index=shop.index) as proxy:
        with pytest.raises(RuntimeError, match="event loop that opened it"):
            await asyncio.to_thread(asyncio.run, proxy.call("one__work"))


async def test_cwd_and_env_take_paths_but_no_other_objects(shop, monkeypatch):
    shop.server()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(shop.folder))
    config = {"mcpServers": {"one": {**shop.entries["one"], "cwd": "${PLACE}"}}}
    async with Proxy.open(config, index="index", cwd="~", env={"PLACE": shop.folder}) as proxy:
        assert value_of(await proxy.call("one__work"))["tool"] == "work"
    assert shop.index.is_dir()
    with pytest.raises(TypeError, match="env: PORT must be a string, not int"):
        async with opened(shop, env={"PORT": 3000}):
            pass


def test_a_model_folder_counts_from_the_proxys_own_folder(tmp_path):
    (tmp_path / "model").mkdir()
    config = {"toolSearch": {"embedding": {"model": "./model"}}}
    loaded = load_config(config, environment=Environment(tmp_path))
    assert loaded.settings.embedding.model == str(tmp_path / "model")


async def test_indexing_that_outlasts_the_block_logs_no_fault(shop, caplog):
    async with ProxyCore(load_config({}), shop.index) as core:
        pass
    assert core.storage.get_vectors("model", ["key"]) == {}
    assert not caplog.records


async def test_a_host_that_logs_everything_sees_no_key_from_a_url(shop, caplog):
    caplog.set_level("DEBUG")
    server = shop.server(http=True)
    shop.entries["one"] = {"url": f"{server.url}/hush/mcp?key=hush"}
    shop.server("locked", http=True, token="another")
    shop.entries["locked"]["url"] += "?key=hush"
    shop.save()
    async with opened(shop) as proxy:
        assert value_of(await proxy.call("one__work"))["tool"] == "work"
    assert caplog.records and "hush" not in caplog.text


HOST = """
import asyncio, logging, os, signal, sys
from toolsearch import Proxy

def state():
    loggers = [logging.getLogger(name) for name in ("", "toolsearch", "mcp", "httpx", "asyncio")]
    return (
        dict(os.environ), os.popen("env").read(), os.getcwd(), sys.stdout, sys.stderr,
        [(log.level, list(log.handlers), log.propagate) for log in loggers],
        [signal.getsignal(number) for number in signal.valid_signals()],
    )

async def main():
    before = state()
    async with Proxy.open(sys.argv[1], index=sys.argv[2], mode=True) as proxy:
        print((await proxy.search("see the history of commits"))["tools"][0]["name"])
        await proxy.call("web__work")
        assert state() == before
    assert state() == before

asyncio.run(main())
"""


@pytest.mark.posix
@pytest.mark.slow
def test_it_changes_nothing_of_its_host_and_lets_it_exit(shop):
    shop.server("git", [LOG])
    shop.server("web", http=True)
    env = {name: value for name, value in shop.env.items() if not name.startswith("ORT_")}
    command = [sys.executable, "-c", HOST, shop.config, shop.index]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout, done.stderr) == (0, "git__git_log\n", "")


@pytest.mark.slow
async def test_status_is_what_the_command_gives_and_spares_a_running_server(shop):
    server = shop.server("git", [LOG, "work"])
    shop.entries |= {"down": {"command": "absent"}, "off": {"command": "c", "disabled": True}}
    shop.save(mode=True)
    expected = shop.report("status")
    async with opened(shop, cwd=shop.folder, env=shop.env) as proxy:
        await proxy.call("git__work")
        pids = server.pids()
        assert await proxy.status() == expected
        saved = (await proxy.status(saved=True))["servers"]
        assert {row["name"]: row["state"] for row in saved}["git"] == "saved"
        assert server.pids() == pids and is_running(pids[-1])
