"""Ordinary Python that the interpreter lacks gives in a script what it gives in CPython."""

import ast
import asyncio
import inspect
import json

import pytest

from tests.harness.clients import refusal_of, value_of

PROGRAMS = r"""
import re
re.subn(r"a(.)", r"\1\n\\", "abéac"), re.sub("[bc]", lambda m: m[0].upper(), "éabc", count=1)

from re import compile, sub
word = compile(r"\w+")
word.sub(lambda m: m[0][0], "ab cd"), word.subn("x", "a b"), sub("A", "b", "a", flags=2)

import re
tail = r"[$]\$(\d+)$"
re.findall(tail, "$$12\n"), re.findall("a$", "a\na\n", re.M), re.sub("b$", "c", "b\nb\n")

import re
log = "words and 123 more\n" * 100_000 + "end 45"
[re.findall(r"\d+$", log + "\n", re.M), re.findall(r"(?m)^end (.*)$", log + "\n"),
 re.search(r"\d+$", log)[0], re.compile("a$").sub("b", "a\n"), re.split(",$", "a,b,\n", maxsplit=1)]

from datetime import UTC, date, datetime
[datetime.utcnow().year > 2000, str(datetime.utcfromtimestamp(9)), str(UTC),
 date(2027, 1, 1).isocalendar()]

d, items = {"a": 1, "b": 2}, [1, 2, 3, 4]
del d["a"], items[0], items[:1]
d, items, max(d, key=d.get), list(map(str.strip, [" a"])), sorted("bA", key=str.lower)

import itertools
rows = (n for n in [1, 2])
[next(n * 2 for n in itertools.count() if n > 2), next((1 / n for n in [1, 0]), 0),
 next(rows), list(rows)]

import csv, io
out = io.StringIO()
csv.writer(out).writerows([["a", "b"], [1, "x\ny"]])
out.getvalue(), list(csv.DictReader(io.StringIO(out.getvalue())))

import calendar, heapq, string, textwrap
from operator import itemgetter
table = str.maketrans("a", "b", string.punctuation)
["a!".translate(table), textwrap.dedent("  a\n\n   b"),
 heapq.nlargest(1, [(1, 5), (2, 3)], key=itemgetter(1)),
 calendar.monthrange(2028, 2), calendar.monthrange(2028, 12),
 calendar.month_abbr[3], calendar.day_name[0]]

import asyncio
limit, now, peaks = asyncio.Semaphore(2), [], []
async def work(n):
    async with limit:
        now.append(n)
        await asyncio.sleep(0.05)
        peaks.append(len(now))
        now.remove(n)
        return 6 // n
done = await asyncio.gather(*map(work, range(4)), return_exceptions=True)
max(peaks), isinstance(done[0], ZeroDivisionError), done[1:]

from collections import OrderedDict
from dataclasses import asdict, dataclass
@dataclass
class Row:
    tags: "Unknown"
    def sub(self, n): return n
list, iter, id, json = 1, 2, 3, 4
asdict(Row([Row(1)])), Row(1).sub(2), OrderedDict(a=1), next(x for x in "a")

import html, statistics
from pathlib import PurePosixPath
sets = [{1, 2, 3}, {2, 3}, [3, 4]]
[sorted(set().union(*sets)), list(set.intersection(*sets)), list(sets[0].difference([1], [2])),
 html.escape("<a b='&'>"), int.from_bytes(b"ab", "little"), PurePosixPath("a/b.c").stem,
 round(statistics.correlation([1, 2, 4], [3, 1, 0]), 9)]

import re
for sub in ["a"]:
    named = re.compile(sub).sub(lambda m: "b", "a")
[re.sub(r"(\d+)-(\d+)", r"\2_\1x\0\101", "1-2"), re.sub(pattern="a", repl=r"\\1", string="a"),
 named, re.compile(r"^a$").pattern, re.findall("(?i)(?m:a$)", "a\na\n")]

import io, re
counts = {"a": 1}
counts.update((key, n + 1) for key, n in counts.items())
[re.findall(r"\(?from$", "from\n"), re.findall("(?m:^a)b$", "ab\n"), counts,
 re.findall(pattern="a$", string="a\n"), io.StringIO("a\r\nb\rc", newline=None).readlines()]

import decimal, json, operator
from math import *
_item, union = 5, {1}.union([2], [3])
[json.loads("[1.10]", parse_float=decimal.Decimal)[0].as_tuple()[2], floor(1.5), dict.__name__,
 next(n + _item for n in [1]), sorted(union), b"ab".translate(None, b"a").decode(),
 operator.sub(3, 1)]

made = []
def ranks():
    made.append(1)
    return {"a": 2, "b": 1}
sorted("ab", key=ranks().get), made

import ast
def cell(text):
    try: return ast.literal_eval(text)
    except (ValueError, SyntaxError): return text
[cell(text) for text in ["007", "Nan", "inf", "Infinity", "00", "-1_0", "01.5", ".5e-3"]]

import io
text = io.StringIO("a\nb\nc")
lines = text.readline(), text.readlines(), text.readline()
text.seek(0), text.truncate(), text.write("x"), text.getvalue(), text.close(), lines

try:
    import no_such_module
except ImportError:
    no_such_module = None
[no_such_module]
""".strip().split("\n\n")


def in_cpython(program):
    tree = ast.parse(program)
    tree.body[-1:] = ast.parse(f"result = {ast.unparse(tree.body[-1])}").body
    names = {"__name__": __name__}
    running = eval(compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(running):
        asyncio.run(running)
    return json.loads(json.dumps(names["result"]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_gives_what_it_gives_in_cpython(client, program):
    assert value_of(client.script(program))["result"] == in_cpython(program)


@pytest.mark.parametrize(
    "code",
    [
        "```python\n7\n```",
        "\n    x = 7\n    x",
        "try:\n  7\nexcept Exception:\n  0",
        "try:\n  1 / 0\nexcept Exception:\n  7\nfinally:\n  0",
        'async def main(): return 7\nif __name__ == "__main__":\n  asyncio.run(main())',
        "def unused(): pass\nlen(json.loads([0] * 7)) + len(ast.literal_eval([]))",
        'd = {"a": "x", "b": 1}  # f"{\ndel d["b"]\nlen(f"{{{d["a"]}{"\\n".join("ab")!s:>4}}}")',
        "len(list(csv.reader('\"abc\\ndef\"'.splitlines()))[0][0])",
    ],
    ids=range(8),
)
def test_the_ways_that_models_write_a_script_give_its_value(client, code):
    assert value_of(client.script(code)) == {"result": 7, "printed": "", "calls": 0}


def test_a_script_that_ends_without_a_value_is_told(client):
    assert "has no result" in value_of(client.script("result = 7"))["note"]


def test_an_error_that_the_script_catches_leaves_nothing_unfinished(client):
    code = "async def f(): 1 / 0\ntry: await f()\nexcept ZeroDivisionError: 7"
    assert value_of(client.script(code)) == {"result": 7, "printed": "", "calls": 0}


def test_an_error_has_the_line_that_the_model_wrote(client):
    code = "```py\n# Go.\nasync def f(d):\n\n  del d[1]\nawait f({})\n```"
    assert "line 5: KeyError: 1\n    del d[1]" in refusal_of(client.script(code))


@pytest.mark.parametrize(
    "code", ['row = {\n"a": 1,\n"b": row.b,\n}', 'x = ["éééééééééé",\nlen(row),\nrow[1], 1]']
)
def test_an_error_inside_a_long_statement_has_its_own_line(client, code):
    assert "at line 4:" in refusal_of(client.script(f"row = {{}}\n{code}"))


@pytest.mark.parametrize("template", [r"\2", r"\g<x>"])
def test_a_replacement_that_names_no_group_fails_and_deletes_nothing(client, template):
    assert "no such group" in refusal_of(client.script(f"re.sub('(a)', {template!r}, 'a')"))


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("out = []\nout.extend(n for n in [1, 1] if n not in out)", "Write a loop"),
        ("out = []\nout += (n for n in [1, 1] if n not in out)", "Write a loop"),
        ("ids = {}\nids.update((key, len(ids)) for key in 'ab')", "Write a loop"),
        ("from re import *\nsub('a', 'b', 'a')", "Import re"),
        ("class A:\n  async def __aenter__(self): pass\na = A()\nasync with a: 1", "Use try"),
    ],
)
def test_what_would_run_differently_is_refused_before_any_call(client, sent, code, advice):
    assert advice in refusal_of(client.script(f'await call_tool("one__work")\n{code}'))
    assert not sent()
