"""Questions, profiles, learning and the record hold inside a script as they do outside."""

import json
import re
import subprocess
import sys

import pytest

from tests.harness.clients import RemoteError, refusal_of, text_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch import Proxy

FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"who": {}}}}
ASKING = f"""
import asyncio
await call_tool("one__work")
await asyncio.gather(call_tool("one__drop", {{"n": 1}}), call_tool("one__drop", {{"n": 2}}))
try:
    await call_tool("one__drop", {{"n": "never"}})
except RuntimeError as error:
    print(error)
said = await call_tool("work", {{"do": "ask", "method": "elicitation/create", "params": {FORM}}})
said["result"]["content"]
"""


def user(params):
    if "never" in params["message"]:
        return {"action": "decline"}
    return {"action": "accept", "content": {"who": "me"}}


@pytest.fixture
def guarded(shop, era):
    shop.save(scripts=True)
    return shop.server(tools=["work", "drop"], entry={"confirmTools": ["drop"]}, eras=[era])


def assert_each_ran_once(result, server):
    answer = value_of(result)
    assert answer["result"] == {"who": "me"} and "declined" in answer["printed"]
    calls = [call["arguments"] for call in server.got("tools/call")]
    assert sorted(call.get("n", 0) for call in calls if "do" not in call) == [0, 1, 2]


@pytest.mark.slow
def test_a_client_of_either_era_is_asked_in_mid_script(shop, guarded, modern):
    client = shop.connect(modern=modern, answer=lambda method, params: user(params))
    assert_each_ran_once(client.script(ASKING), guarded)
    assert len(client.questions) == 4


@pytest.mark.anyio
async def test_a_python_program_is_asked_in_mid_script(shop, guarded):
    async def elicit(params):
        return user(params)

    async with Proxy.open(shop.config, index=shop.index, elicit=elicit) as proxy:
        assert_each_ran_once(await proxy.call("run_script", {"code": ASKING}), guarded)


@pytest.mark.parametrize("era", ["modern"])
def test_a_client_that_cannot_answer_learns_what_had_run_and_no_retry_runs_it_again(shop, guarded):
    client = shop.connect(modern=True)
    assert "cannot ask" in refusal_of(client.script('await call_tool("one__drop")'))
    code = 'await call_tool("one__work")\n' + ASKING.splitlines()[-2]
    assert "Calls that had run: one__work." in refusal_of(client.script(code))
    with pytest.raises(RemoteError, match="requestState"):
        client.request("tools/call", name="run_script", arguments={"code": code}, requestState="x")
    assert len(guarded.got("tools/call")) == 2


def test_a_held_tool_is_out_of_reach(shop):
    server = shop.server()
    shop.save(scripts=True, onChange="hold")
    shop.run("index")
    server.change(tools=[tool("work", "It does something else now.")])
    assert "is held" in refusal_of(shop.connect().script('await call_tool("one__work")'))
    assert not server.got("tools/call")


def test_a_profile_stays_read_only_and_reads_no_other_profiles_result(shop):
    tools = [tool("get", annotations={"readOnlyHint": True}), "put"]
    server = shop.server(tools=tools, entry={"trustReadOnly": True})
    shop.save(scripts=True, profiles={"reader": {"readOnly": True}})
    writer, reader = shop.connect(), shop.connect("--profile", "reader")
    assert reader.tools()["run_script"]["annotations"]["readOnlyHint"] is True
    assert writer.tools()["run_script"]["annotations"]["readOnlyHint"] is False
    code = 'for name in ("get", "put"): await call_tool(name)'
    assert 'no tool "put"' in refusal_of(reader.script(code))
    assert [call["name"] for call in server.got("tools/call")] == ["get"]
    note = writer.script('"x" * 50_000')["content"][1]["text"]
    where = json.loads(re.search(r"\{.*?\}", note)[0])
    assert "xxx" in text_of(writer.direct("read_result", **where))
    assert "no result" in refusal_of(reader.direct("read_result", **where))


def test_each_identity_has_its_own_cap_and_shapes_and_every_call_is_recorded(shop):
    server = shop.server()
    secrets = {name: name * 12 for name in ("ann", "bob")}
    tokens = {name: {"token": secret} for name, secret in secrets.items()}
    shop.save(scripts={"maxConcurrentScripts": 1}, tokens=tokens)
    proxy = shop.serve_http()
    ann, bob = (proxy.connect(headers={"authorization": f"Bearer {s}"}) for s in secrets.values())
    held = 'await call_tool("one__work", {"do": "hold"})'
    ann.start("tools/call", name="run_script", arguments={"code": held})
    server.wait_for("tools/call")
    assert "maxConcurrentScripts" in refusal_of(ann.script("1"))
    assert value_of(bob.script('await call_tool("one__work")'))["calls"] == 1
    hits = [each.search("select:one__work")["tools"][0] for each in (ann, bob)]
    assert ["returns" in hit for hit in hits] == [False, True]
    for name in ("one__work", "run_script"):
        line = re.compile(f"(?m)^(?=.*bob)(?=.*{name})")
        until(lambda line=line: line.search(proxy.log()), f"the record of {name}")
    proxy.kill()


@pytest.mark.slow
def test_scripts_teach_the_search_nothing(shop):
    shop.server(tools=["post", "work"])
    shop.save(scripts=True, mode=True)
    shop.run("index")
    client = shop.connect()
    client.search("tell the team")
    value_of(client.script('await call_tool("one__post")'))
    value_of(client.script('await call_tool("search_tools", {"query": "do some labour"})'))
    client.call("one__post")
    client.close()
    assert "Forgot 0 " in shop.run("forget", "--yes").stdout


def test_with_scripts_off_a_server_keeps_the_name_and_nothing_is_imported(shop):
    shop.server(tools=["run_script"], entry={"prefix": ""})
    client = shop.connect()
    assert list(client.tools()) == ["run_script"]
    assert value_of(client.script("1"))["server"] == "one"

    shop.save(scripts=True)
    until(lambda: len(client.tools()) > 1, "the edit")
    ours, theirs, _ = client.tools()
    assert value_of(client.direct(ours, code="1"))["result"] == 1
    assert value_of(client.direct(theirs))["tool"] == "run_script"

    listing = "import sys, toolsearch.cli.serve, toolsearch.serve.stdio; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", listing], text=True)
    assert "toolsearch.scripts" not in imported and "monty" not in imported


@pytest.mark.slow
def test_the_command_runs_a_file_or_stdin_and_prints_the_whole_result(shop):
    shop.server(tools=["work", "drop"], entry={"confirmTools": ["drop"]})
    script = shop.folder / "job.py"
    script.write_text('print((await call_tool("drop"))["tool"])\n"x" * 50_000')
    assert shop.run("run", script, "--yes").stdout == "drop\n" + "x" * 50_000 + "\n"
    refused = shop.run("run", script, status=1).stderr
    assert "Pass --yes" in refused and "line 1" in refused
    assert shop.report("run", "-", input="[1]") == {"result": [1], "printed": "", "calls": 0}
    assert "ZeroDivisionError" in shop.report("run", "-", input="1 / 0", status=1)["error"]
