"""What a script gets and gives, and how its mistakes are reported."""

import json
import re

import pytest

from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.waiting import until
from toolsearch.catalog.tool import definition_tokens
from toolsearch.scripts.guest.reprs import literal_eval


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def returning(result):
    return f'await call_tool("one__work", {{"do": "return", "result": {result!r}}})'


def test_the_answer_is_the_last_expression_what_was_printed_and_the_calls(client):
    code = """
first = await call_tool("one__work", {"n": 1})
print("got", first["tool"])
(await call_tool(name="work", arguments={"n": first["arguments"]["n"] + 1}))["arguments"]
"""
    result = client.script(code)
    assert len(result["content"]) == 1
    assert value_of(result) == {"result": {"n": 2}, "printed": "got work\n", "calls": 2}
    assert value_of(client.script("if True:\n    return 7\n8"))["result"] == 7
    assert "NameError" in refusal_of(client.script("first"))


def test_a_repr_and_csv_can_be_read_and_a_repr_is_never_run(client, sent):
    rows = [{"id": 1, "note": "it's", "gone": None}]
    code = f"import ast\nast.literal_eval({returning(text(repr(rows)))})"
    assert value_of(client.script(code))["result"] == rows
    table = text('a,b\n1,"x,y"\n')
    code = f"import csv\nlist(csv.DictReader(({returning(table)}).splitlines()))"
    assert value_of(client.script(code))["result"] == [{"a": "1", "b": "x,y"}]
    said = refusal_of(client.script("import ast\nast.literal_eval(\"[call_tool('work')]\")"))
    assert "line 2: ValueError: This is not a Python literal" in said
    assert len(sent()) == 2


ODD = [
    *("", "it's", "\"'\\\n\t\r\x01é\u200b😀\U000e0001", "]", b"\0\xff'", -1, 10**30, -1.5e-7, True),
    *((), (1,), (1, [2]), set(), {1}, {}, {(1, 2): {"a": None}}),
]
NO_LITERALS = ["", "[1", "[1 2]", "[,]", "'a", "'a\\'", "[1];", "1]", "{1: 2, 3}", "{[]: 1}", "f''"]


def test_reprs_are_read_alike_in_the_sandbox_and_in_the_proxy(client):
    assert repr(literal_eval(repr(ODD))) == repr(ODD)
    for wrong in NO_LITERALS:
        with pytest.raises(ValueError, match="not a Python literal"):
            literal_eval(wrong)
    code = f"""
assert repr(ast.literal_eval({repr(ODD)!r})) == repr({ODD!r})
refused = 0
for wrong in {NO_LITERALS}:
    try: ast.literal_eval(wrong)
    except ValueError: refused += 1
refused, len(ast.literal_eval(repr(["x" * 20] * 70_000)))
"""
    assert value_of(client.script(code))["result"] == [len(NO_LITERALS), 70_000]


def test_line_ends_are_read_as_python_reads_them(client):
    assert value_of(client.script('"""a\r\nb\rc\\r"""\r\n'))["result"] == "a\nb\nc\r"


def test_a_module_needs_no_import_and_its_name_stays_free(client):
    code = 'time = "a"\njson.dumps(await asyncio.gather(asyncio.sleep(0, time.upper())))'
    assert value_of(client.script(code))["result"] == '["A"]'
    code = "from datetime import date, datetime\ndatetime.fromisoformat('2030-01-02').year"
    assert value_of(client.script(code))["result"] == 2030


def test_values_that_json_lacks_are_converted_both_ways(client):
    code = """
import dataclasses, datetime, decimal
@dataclasses.dataclass
class Point:
    x: int
odd = [Point(1), {2}, (3,), datetime.date(2030, 1, 2), decimal.Decimal("1.5"), float("nan"), {4: 5}]
odd.append(ValueError("no"))
odd, (await call_tool("one__work", {"odd": odd}))["arguments"]["odd"]
"""
    plain = [{"x": 1}, [2], [3], "2030-01-02", "1.5", None, {"4": 5}, "no"]
    assert value_of(client.script(code))["result"] == [plain, plain]


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ('{}["city"]', "line 3: KeyError: city"),
        (returning({**text("no table"), "isError": True}), "one__work failed: no table"),
        (
            'await call_tool("one__work", {"do": "fail", "error": {"code": 1, "message": "oh"}})',
            "line 3: RuntimeError: one__work failed: The server answered error 1: oh",
        ),
        ('await call_tool("one__send", {"to": 1, "dry_run": True})', 'it is "dryRun"'),
        ('await call_tool("one__" + "wipe")', 'line 3: RuntimeError: There is no tool "one__wipe"'),
        ('await call_tool("one__" + "widget")', "There is no tool"),
        ('await call_tool("run_" + "script", {"code": "1"})', "only be called directly"),
        ('await call_tool("one__work", n=1)', 'Write call_tool("name", {"argument": value})'),
        ('await call_tool("one__work", {"n": b"1"})', "cannot be sent: it holds bytes"),
        ('x = call_tool("one__work", {"do": "hold"}); x[0]', "Is an await missing?"),
        ('open("config.json").read()', "line 3: PermissionError"),
        ('import os; os.getenv("PATH")', "line 3: RuntimeError"),
        ("async def f(): pass\n[f()]", "coroutine object that was not awaited"),
        ("len", "cannot be written as JSON"),
        ("10 ** 5000", "cannot be written as JSON"),
    ],
    ids=range(15),
)
def test_a_failure_gives_its_line_its_cause_and_the_calls_that_had_run(client, last, said):
    report = refusal_of(client.script(f'await call_tool("send", {{"to": 1}})\nprint("hi")\n{last}'))
    assert said in report
    assert "Calls that had run: send" in report
    assert report.endswith("Printed:\nhi\n")


def test_the_modules_that_an_error_offers_can_be_imported(client):
    offered = re.search(r"imported: ([a-z0-9 ]+)", text_of(client.script("import socket")))[1]
    value_of(client.script(f"import {', '.join(offered.split())}"))


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ('await call_tool("one__wrok")', "Did you mean: one__work"),
        ('await call_tool(name="one__wipe")', 'no tool "one__wipe"'),
        ('await call_tool("one__widget")', 'no tool "one__widget"'),
        ('await call_tool("run_script", {"code": "1"})', "only be called directly"),
        ('f"{ {"a": 1}["a"] }", await call_tool("one__wrok")', 'no tool "one__wrok"'),
        ('call_tool("one__work")', "must be awaited"),
        ('await call_tool("one__work")["tool"]', "must be awaited"),
        ("main()\nasync def main(): pass", "result of main must be awaited"),
        ("x = = 1", "SyntaxError"),
        (
            "asyncio.gather(save(), save())\nasync def save(): pass",
            "asyncio.gather must be awaited",
        ),
        ("async def main(): pass\n1", "End the script with await main()"),
        ("def job(): pass", "End the script with job()"),
        ("import socket", "No module named 'socket'. These can be imported"),
        ("import urllib.parse", "Take a URL apart with re"),
        ("asyncio.wait_for", "asyncio has gather"),
        ("import sys; sys.exit(0)", "End the script with return"),
        ("from statistics import NormalDist", "only part of this module"),
        ('{"done": true}', "name 'true' is not defined"),
        ("def rows(): yield 1\nrows()", "Append to a list"),
        ("class Late(Exception): pass", "ValueError(text)"),
        ('any(await call_tool("one__work") for _ in "ab")', "loop with break"),
        ("{1}.difference_update([1])", "Use a -= set(b)"),
    ],
    ids=range(22),
)
def test_what_is_plainly_wrong_is_refused_before_any_call_runs(client, sent, second, said):
    report = refusal_of(client.script(f'await call_tool("one__work")\n{second}'))
    assert report.startswith("The script failed at line 2: ")
    assert said in report.splitlines()[0]
    assert "No call was run." in report
    assert not sent()


def test_a_name_in_a_comment_or_a_string_is_no_call(client):
    code = '# call_tool("nothing")\nnext(iter([x for x in [\'call_tool("nothing")\']]))'
    assert value_of(client.script(code))["calls"] == 0


@pytest.mark.parametrize("code", ["(" * 50_000, "1" + "+1" * 40_000, "x = '\ud800'", "\0"], ids=len)
def test_code_that_no_parser_takes_is_an_error(client, code):
    assert "The script failed" in refusal_of(client.script(code))


def test_the_tool_needs_code_and_cannot_be_reached_through_call_tool(client):
    for arguments in ({}, {"code": 1}, {"code": " "}):
        assert 'needs "code"' in refusal_of(client.direct("run_script", **arguments))
    assert "only be called directly" in refusal_of(client.call("run_script", code="1"))


def test_calls_inherit_no_meta_and_progress_only_grows(client):
    code = """
await call_tool("one__work", {"do": "progress", "steps": 2})
await call_tool("one__work", {"do": "progress", "steps": 1})
(await call_tool("one__work", {"do": "introspect"}))["meta"]
"""
    meta = value_of(client.script(code, {"progressToken": "mine", "trace": "outer"}))["result"]
    assert list(meta) == ["progressToken"] and meta["progressToken"] != "mine"
    told = client.heard("progress")
    assert {step["progressToken"] for step in told} == {"mine"}
    assert [step["progress"] for step in told] == [1 / 2, 2 / 3, 1, 1.5, 2, 3]


HELD_BESIDE_A_FAILURE = """
import asyncio
async def fail():
    await call_tool("one__send", {"to": 1})
    raise ValueError("no")
both = asyncio.gather(call_tool("one__work", {"do": "hold"}), fail())
"""


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        (HELD_BESIDE_A_FAILURE + "await both", True),
        (HELD_BESIDE_A_FAILURE + "try:\n  await both\nexcept ValueError:\n  pass", True),
        (
            'held = call_tool("one__work", {"do": "hold"})\nawait call_tool("send", {"to": 1})\n'
            'try:\n  await call_tool("send", {"To": 1})\nexcept RuntimeError:\n  pass',
            False,
        ),
    ],
    ids=["failure", "left-over", "left-over-after-a-caught-error"],
)
def test_no_call_outlives_its_script(rig, code, fails):
    client, server = rig
    before = len(server.got("notifications/cancelled"))
    result = client.script(code)
    assert bool(result.get("isError")) == fails
    assert re.search(r"outcome is unknown.*: one__work\.", text_of(result))
    until(lambda: len(server.got("notifications/cancelled")) > before, "the cancellation")


def test_a_large_result_gets_a_handle(client):
    first, note = client.script('"x" * 50_000 + "needle"')["content"]
    where = json.loads(re.search(r"\{.*?\}", note["text"])[0])
    rest = text_of(client.direct("read_result", **where))
    assert json.loads(first["text"] + rest)["result"] == "x" * 50_000 + "needle"


def test_the_description_is_short_and_its_example_runs(shop):
    shop.server("db", tools=["query"])
    sheet = shop.server("sheet", tools=["write"])
    shop.save(scripts=True)
    client = shop.connect()
    definition = client.tools()["run_script"]
    assert definition_tokens(definition) <= 250
    rows = [{"id": 1, "city": "Oslo", "days": 31}, {"id": 2, "city": "Bern", "days": 3}]
    # The scripted server returns what it is told to.
    told = f'"do": "return", "result": {text(json.dumps(rows))!r}'
    example = re.sub('"sql": ".*"', lambda _: told, definition["description"].split("\n\n")[1])
    assert value_of(client.script(example))["result"] == 1
    assert sheet.got("tools/call")[0]["arguments"] == {"rows": [[1, "Oslo"]]}


def test_a_call_that_never_reached_its_server_is_not_reported_as_unknown(shop):
    server = shop.server()
    shop.save(scripts=True)
    shop.run("index")
    server.change(at_start="exit")
    report = text_of(shop.connect().direct("run_script", code='await call_tool("one__work")'))
    assert "did not run" in report and "unknown" not in report
