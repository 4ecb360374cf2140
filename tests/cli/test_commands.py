import json
import re
import subprocess

import pytest

from tests.harness.catalogs import tokens_of
from tests.harness.workshop import PROGRAM, tool
from toolsearch.cli.main import HEADINGS


@pytest.fixture
def server(shop):
    return shop.server(
        tools=[tool("forecast", "Tell the weather. In detail."), tool("pay", "Send money.")]
    )


def test_index_shows_progress_on_stderr_and_the_outcome_on_stdout(shop, server):
    done = shop.run("index")
    assert done.stdout == "2 tools from 1 server; 2 embedded.\n"
    assert "Listing servers" in done.stderr and "Embedding tools" in done.stderr


@pytest.mark.slow
def test_search_and_call_do_what_the_model_does(shop, server):
    assert (
        shop.run("search", "will", "it", "rain").stdout.splitlines()[0]
        == "  one__forecast  Tell the weather."
    )
    assert shop.report("search", "one__pay") == shop.connect().search("one__pay")
    assert json.loads(shop.run("call", "one__pay", '{"sum": 3}').stdout)["arguments"] == {"sum": 3}
    assert '"sum": 4' in shop.run("call", "pay", "-", input='{"sum": 4,}').stdout
    assert shop.report("call", "one__pya", status=1)["isError"] is True


@pytest.mark.slow
def test_status_gives_each_servers_cost_and_the_mode_with_its_reason(shop, server):
    shop.entries["off"] = {"command": "x", "disabled": True}
    shop.save(contextWindow=400)
    said = shop.run("status").stdout
    assert [line.split() for line in said.splitlines()[1:3]] == [
        ["one", "ok", "2", "45"],
        ["off", "disabled", "0", "0"],
    ]
    cost = tokens_of({**t, "name": f"one__{t['name']}"} for t in server.spec["tools"])
    assert f"deferred, as {cost:.0f} tokens of tools are more than the threshold of 40 (10%" in said
    assert shop.report("status", "--saved")["servers"][0]["state"] == "saved"
    assert len(server.pids()) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["call", "pay", "{sum"], "not valid JSON"),
        (["call", "pay", "[]"], "must be a JSON object"),
        (["search"], "Give a QUERY"),
        (["search", "a", "--server", "two"], 'no server "two"'),
        (["serve", "--mode", "sometimes"], "--mode: 'sometimes' is not a mode"),
        (["serve", "--client", "emacs"], "claude-code"),
        (["serve", "--http", "localhost"], "HOST:PORT"),
        (["status", "--config", "absent.json"], "absent.json: cannot be read"),
        (["index", "--index", "config.json"], "must be a directory"),
        (["approve", "two"], 'no enabled server "two"'),
    ],
)
@pytest.mark.slow
def test_bad_usage_exits_with_2_and_names_the_cause(shop, server, arguments, cause):
    done = shop.run(*arguments, status=2)
    assert cause in done.stderr
    assert not done.stdout


def test_with_no_config_the_message_says_how_to_get_one():
    done = subprocess.run([*PROGRAM, "status"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "toolsearch install" in done.stderr


@pytest.mark.slow
def test_help_lists_the_commands_under_headings_and_hides_those_that_only_clients_run():
    text = subprocess.check_output([*PROGRAM, "--help"], text=True)
    listed = {
        heading: re.findall(r"(?m)^  (\w+) +[A-Z]", rows)
        for heading, rows in re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text)
        if heading != "Options"
    }
    assert listed == {heading: list(names) for heading, names in HEADINGS.items()}
    assert listed["Set up"][:2] == ["demo", "install"]
    for hidden in ("wrap", "hook"):
        assert f"  {hidden} " not in text
        usage = subprocess.check_output([*PROGRAM, hidden, "--help"], text=True)
        assert usage.startswith(f"Usage: toolsearch {hidden} ")


def test_the_demo_saves_tokens_finds_a_tool_and_runs_it(shop):
    def demo(*words):
        line = [*PROGRAM, "demo", *words, "--index", str(shop.index)]
        return subprocess.check_output(line, text=True, env=shop.env)

    story = json.loads(demo("--json"))
    assert story["upfront"]["tools"] > 200
    assert story["deferred"]["tokens"] < story["upfront"]["tokens"] / 10
    assert story["answer"]["tools"][0]["name"] == "html__escape"
    assert story["result"] == "Fish &amp; &lt;b&gt;chips&lt;/b&gt;"
    fridays = ["2030-09-13", "2030-12-13", "2031-06-13"]
    assert json.loads(story["script"]["answer"]) == {"result": fridays, "printed": "", "calls": 24}

    *_, hint = demo("is this year a leap year").splitlines()
    assert "calendar__isleap" in hint
    assert not (shop.folder / "state" / "logs").exists()
    shop.config = shop.index / "demo.json"
    assert shop.run("call", "calendar__isleap", '{"year": 2028}').stdout == "true\n"
