"""`history`, `stats`, `logs`, `forget` and `bench --recorded`, as a user runs them."""

import json
import signal
import subprocess
import time
from contextlib import closing

import pytest

from tests.harness.catalogs import tokens_of
from tests.harness.clients import text_of
from tests.harness.waiting import PATIENCE, until
from tests.harness.workshop import Workshop, tool
from toolsearch.child.log import MAX_LOG_BYTES
from toolsearch.history.events import Event
from toolsearch.history.tables import append
from toolsearch.store.opening import open_store

TOOLS = [
    tool("forecast", "Get the weather forecast for a city. " + "It has many options. " * 200),
    tool("pay", "Send money to an account. " + "It has many limits. " * 200),
    tool("bake", "Bake a loaf of bread."),
]
ODD = "who am I \x1b[2J\u202e<b>"


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """One conversation, whose proxy has ended."""
    shop = Workshop(tmp_path_factory.mktemp("day"))
    shop.server(tools=TOOLS)
    shop.save(mode=True)
    shop.run("index")
    client = shop.connect(name="editor")
    shop.instructions = len(client.opening["instructions"].encode()) / 4
    shop.resident = tokens_of(client.tools().values()) + shop.instructions
    shop.answers = []

    def search(**arguments):
        shop.answers.append(len(text_of(client.direct("search_tools", **arguments)).encode()) / 4)

    search(query="weather forecast", limit=1)
    client.call("one__forecast")
    search(query="send money", limit=1)
    client.call("one__bake")
    search(queries=["select:one__absent", f"+nothing {ODD}"])
    client.call("one__nope")
    assert client.close() == 0
    yield shop
    shop.close()


@pytest.mark.slow
def test_history_shows_queries_hits_misses_and_reasons(day):
    events = day.report("history")
    assert [event["kind"] for event in events] == ["search", "call"] * 3
    assert {event["client"] for event in events} == {"editor"}
    assert [tuple(query.values()) for event in events for query in event["queries"]] == [
        ("weather forecast", ["one__forecast"], None, "one__forecast"),
        ("send money", ["one__pay"], "other tool", "one__bake"),
        ("select:one__absent", [], "unknown name", None),
        ("+nothing who am I [2J <b>", [], "no hits", None),
    ]
    assert day.report("history", "--missed", "-n", 1, "--since", "1h") == [events[4]]
    assert day.report("history", "--errors") == [events[5]]
    shown = day.run("history").stdout
    assert '    "send money" -> one__pay (missed: other tool; led to one__bake)\n' in shown
    assert '\n    There is no tool "one__nope".' in shown and "\x1b" not in shown
    assert day.run("history", "--since", "2999-01-01").stdout == "No event matches.\n"


def test_the_saving_is_what_the_method_says_of_what_the_client_got(day):
    every = tokens_of({**t, "name": f"one__{t['name']}"} for t in TOOLS) + day.instructions
    first, second, third = day.answers
    sent = 6 * day.resident + 5 * first + 3 * second + third
    tokens = day.report("stats")["tokens"]
    assert tokens["upfront"] == pytest.approx(2 * every, abs=1)
    assert tokens["sent"] == pytest.approx(sent, abs=8)
    shown = day.run("stats").stdout
    assert shown.startswith("3 searches and 3 calls") and "Queries that missed: 3" in shown
    assert ["lost", f"{-tokens['saved']:,}"] in [line.split() for line in shown.splitlines()]


@pytest.mark.slow
def test_bench_scores_the_exported_misses_and_prices_the_record_without_joining_it(day):
    file, before = day.folder / "misses.jsonl", day.report("history")
    assert "Wrote 3 lines" in day.run("stats", "--export-misses", file).stderr
    assert '{"query": "send money", "relevant": ["one__bake"]}' in file.read_text()
    report = day.report("bench", "--queries", file, "--recorded", "--prompt-tokens", 0)
    assert report["queries"]["scored"] == 1
    use = report["recorded"]
    assert (use["conversations"], use["upfront"]["requests"], use["actual"]["requests"]) == (
        1,
        3,
        7,
    )
    assert day.report("history") == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["history", "--since", "yesterday"], '"yesterday" is not a time'),
        (["stats", "--config", "absent.json"], "absent.json: cannot be read"),
        (["logs", "onr"], 'no server "onr". Did you mean "one"?'),
    ],
)
def test_bad_usage_names_the_cause(day, arguments, cause):
    assert cause in day.run(*arguments, status=2).stderr


def save_call(shop, name):
    with closing(open_store(shop.index)) as store:
        append(store, [Event(time.time(), name, "one")])


def test_only_a_bare_forget_clears_the_record(shop):
    save_call(shop, "one__work")
    shop.run("forget", "--list")
    assert "1 event." in shop.run("forget", "--yes").stdout
    assert shop.run("history").stdout.startswith("Nothing is recorded")


def test_forget_says_what_will_go_and_erases_nothing_without_a_yes(shop):
    save_call(shop, "of_another_project")
    for answer in ("", "n\n"):
        said = shop.run("forget", status=1, input=answer).stderr
        assert all(part in said for part in ("record of 1 event", "every project", "--yes"))
    assert len(shop.report("history")) == 1
    shop.run("forget", input="y\n")
    assert shop.report("history") == []


@pytest.mark.posix
def test_exported_misses_are_for_their_owner_and_never_go_into_an_existing_file(day):
    new, shared = day.folder / "new.jsonl", day.folder / "shared.jsonl"
    day.run("stats", "--export-misses", new, umask=0o022)
    assert new.stat().st_mode & 0o777 == 0o600
    shared.touch(0o644)
    assert "File exists" in day.run("stats", "--export-misses", shared, status=1).stderr
    assert shared.read_text() == ""


def follow(shop, *arguments):
    """The process, and a function that gives the JSON lines that it has printed."""
    path = shop.folder / "followed"
    with path.open("w") as file:
        process = shop.spawn(
            [*shop.program, *arguments, "--follow", "--json", "--index", shop.index],
            stdout=file,
            stderr=subprocess.PIPE,
            # A shell's background job inherits an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
    return process, lambda: [json.loads(line) for line in path.read_text().split("\n")[:-1]]


@pytest.mark.posix
def test_history_follows_new_events_across_a_forget_until_interrupted(shop):
    save_call(shop, "first")
    process, printed = follow(shop, "history")
    until(printed)
    shop.run("forget", "--yes")
    save_call(shop, "second")
    until(lambda: len(printed()) == 2)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == (b"", 0)
    assert [event["tool"] for event in printed()] == ["first", "second"]


def test_logs_are_masked_and_are_followed_past_their_bound(shop):
    shop.server(entry={"env": {"API_TOKEN": "hush-7f3a"}})
    assert "no log yet" in shop.run("logs", "one").stderr
    client = shop.connect()
    client.call("one__work", do="print", line="my token is hush-7f3a")
    until(lambda: shop.run("logs", "one", "-n", 1).stdout == "my token is ***\n")
    log = shop.folder / "state" / "logs" / "one.log"
    with log.open("a") as file:
        file.writelines(f"{n:099}\n" for n in range((MAX_LOG_BYTES - 2000) // 100))
    _, printed = follow(shop, "logs", "one", "-n", "1")
    until(printed)
    client.call("one__work", do="print", line="x" * 99, times=30)
    until(lambda: len(printed()) > 30)
    assert printed()[1:] == ["x" * 99] * 30 and log.stat().st_size < MAX_LOG_BYTES * 0.6


@pytest.mark.parametrize("disabled", [False, True])
def test_a_secret_that_an_older_log_holds_is_masked_when_it_is_shown(shop, disabled):
    args = ["--header", "X-API-Key: tulip77x"]
    shop.entries["one"] = {"command": "server", "args": args, "disabled": disabled}
    shop.save()
    (logs := shop.folder / "state" / "logs").mkdir(parents=True)
    (logs / "one.log").write_text("refused tulip77x\n")
    assert shop.run("logs", "one").stdout == "refused ***\n"


def test_a_secret_in_a_whole_line_given_as_the_command_is_masked(shop):
    shop.entries["one"] = {"command": "absent --token hush-7f3a"}
    shop.save()
    assert '"absent --token ***" was not found' in shop.run("status", "one").stdout
    assert '"absent --token ***" was not found' in shop.run("logs", "one").stdout


@pytest.mark.slow
def test_stats_advises_with_reasons_and_only_on_enough_use(shop):
    shop.server(tools=["often", "once", "pinned"], entry={"alwaysLoad": ["pinned"]})
    shop.server("idle")
    shop.server("prompter", prompts=[{"name": "recap"}])
    shop.server("down")
    shop.save(mode=True)
    shop.run("status")

    def advice(events, *arguments):
        with closing(open_store(shop.index)) as store:
            append(store, events)
        found = shop.report("stats", *arguments)["advice"]
        return {each["step"]: each["reason"] for each in found}

    now = time.time()
    often = Event(now, "one__often", "one", searched=True, sent=1)
    assert advice([often._replace(conversation=n) for n in range(2)]) == {}
    events = [often._replace(conversation=2), Event(now, "one__once", "one", tokens=25_000)]
    given = advice(events + [Event(now, "down__work", "down", "failed")] * 46)
    assert list(given) == [
        "toolsearch pin one__often",
        "toolsearch unpin one__pinned",
        "toolsearch disable down",
        "toolsearch disable idle",
        'Set "maxResultTokens": 10000 for server "one"',
    ]
    facts = ["3 of 3 conversations", "None of 50 calls", "its 46 calls", "None of 50", "25,000"]
    assert all(fact in reason for fact, reason in zip(facts, given.values(), strict=True))
    assert advice([], "--server", "down") == {}
    assert shop.run("stats").stdout.startswith("Advice\n  toolsearch pin one__often\n")
