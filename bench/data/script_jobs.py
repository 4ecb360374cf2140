"""Five jobs on published servers, each done call by call and as a script.

No model runs. The call-by-call way is what a faultless model would do, in as few calls as the
servers allow. Each job's outcome is also worked out from the data itself, without any server.
"""

import ast
import csv
import json
import random
import re
import shutil
import sqlite3
import subprocess
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from bench.data.sets import ROOT
from toolsearch.protocol.messages import Json

ORDERS, COMMITS, CONTACTS = 2000, 300, 1000
WANTED = "stallSeconds"
ZONES = ("Europe/Oslo", "Asia/Tokyo", "America/Lima")
_CITIES = ("Oslo", "Lima", "Kyoto", "Accra", "Perth", "Quebec", "Porto")
_AREAS = ("parser", "docs", "cache", "build", "tests", "server")

Turn = Callable[..., list[str]]
"""One turn of the model. It takes calls, as (name, arguments), and gives each result's text."""


@dataclass(frozen=True)
class Job:
    """One task. In `script`, FOLDER stands for the data's folder."""

    title: str
    by_calls: Callable[[Turn, Path], Any]
    script: str
    expected: Callable[[Path], Any]
    left_behind: Callable[[Turn, Path], Any] | None = None
    """For a job that writes: takes out what it wrote, which is its outcome."""
    bulk: bool = True


def make_data(folder: Path) -> None:
    """Seeded orders, contacts and commits, and a copy of this checkout's manual."""
    pick = random.Random(0)
    with closing(sqlite3.connect(folder / "shop.db")) as db, db:
        db.execute("CREATE TABLE orders (id INTEGER, city TEXT, days INTEGER, total REAL)")
        db.execute("CREATE TABLE contacts (id INTEGER, email TEXT, city TEXT)")
        for n in range(ORDERS):
            row = (n, pick.choice(_CITIES), pick.randrange(60), pick.randrange(10**5) / 100)
            db.execute("INSERT INTO orders VALUES (?, ?, ?, ?)", row)
    lines = [f"{n},user{n}@example.com,{pick.choice(_CITIES)}\n" for n in range(CONTACTS)]
    (folder / "contacts.csv").write_text("".join(["id,email,city\n", *lines]))
    shutil.copytree(ROOT / "docs", folder / "docs", ignore=shutil.ignore_patterns("*.svg"))
    commits = (
        f"commit refs/heads/main\ncommitter author{pick.randrange(5)} <a@example.com> "
        f"{1_700_000_000 + n * 40_000} +0000\ndata <<END\n{pick.choice(_AREAS)}: change {n}\nEND\n"
        for n in range(COMMITS)
    )
    _git(folder, "init", "-q", "-b", "main")
    _git(folder, "fast-import", "--quiet", given="".join(commits))


def _git(folder: Path, *arguments: str, given: str = "") -> str:
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def _rows(folder: Path, query: str) -> list[list[Any]]:
    with closing(sqlite3.connect(folder / "shop.db")) as db, db:
        return [list(row) for row in db.execute(query)]


def _export_by_calls(turn: Turn, folder: Path) -> None:
    text, _ = turn(
        ("sqlite__read_query", {"query": "select * from orders"}),
        ("excel__create_workbook", {"path": "orders.xlsx"}),
    )
    rows = [list(row.values()) for row in ast.literal_eval(text)]
    turn(
        ("excel__write_range", {"path": "orders.xlsx", "sheet": "Sheet1", "at": "A1", "rows": rows})
    )


_EXPORT = """\
import ast
text = await call_tool("sqlite__read_query", {"query": "select * from orders"})
rows = [list(row.values()) for row in ast.literal_eval(text)]
await call_tool("excel__create_workbook", {"path": "orders.xlsx"})
await call_tool("excel__write_range", {"path": "orders.xlsx", "sheet": "Sheet1", "at": "A1", "rows": rows})
len(rows)"""  # noqa: E501


def _take_workbook(turn: Turn, folder: Path) -> Any:
    whole = {"path": "orders.xlsx", "sheet": "Sheet1", "max_cells": 4 * ORDERS}
    [text] = turn(("excel__read_range", whole))
    (folder / "orders.xlsx").unlink()
    return json.loads(text)["values"]


def _matching(text: str) -> list[str]:
    return sorted(line for line in text.splitlines() if WANTED in line)


def _search_by_calls(turn: Turn, folder: Path) -> list[str]:
    [paths] = turn(("files__search_files", {"path": f"{folder}/docs", "pattern": "**/*.md"}))
    [text] = turn(("files__read_multiple_files", {"paths": paths.splitlines()}))
    return _matching(text)


_SEARCH = f"""\
found = await call_tool("files__search_files", {{"path": "FOLDER/docs", "pattern": "**/*.md"}})
read = await call_tool("files__read_multiple_files", {{"paths": found["content"].splitlines()}})
sorted(line for line in read["content"].splitlines() if "{WANTED}" in line)"""


def _summary(log: str) -> Json:
    return {
        "authors": Counter(re.findall(r"Author: (.+)", log)),
        "areas": Counter(re.findall(r"Message: (\w+):", log)),
    }


def _history_by_calls(turn: Turn, folder: Path) -> Json:
    return _summary(*turn(("git__git_log", {"repo_path": str(folder), "max_count": COMMITS})))


_HISTORY = rf"""import re
from collections import Counter
log = await call_tool("git__git_log", {{"repo_path": "FOLDER", "max_count": {COMMITS}}})
{{"authors": Counter(re.findall(r"Author: (.+)", log)),
 "areas": Counter(re.findall(r"Message: (\w+):", log))}}"""


def _import_by_calls(turn: Turn, folder: Path) -> None:
    [text] = turn(("files__read_text_file", {"path": f"{folder}/contacts.csv"}))
    values = ",".join(f"({n},'{a}','{b}')" for n, a, b in list(csv.reader(text.splitlines()))[1:])
    turn(("sqlite__write_query", {"query": f"insert into contacts values {values}"}))


_IMPORT = """\
import csv
file = await call_tool("files__read_text_file", {"path": "FOLDER/contacts.csv"})
rows = list(csv.reader(file["content"].splitlines()))[1:]
values = ",".join(f"({n},'{a}','{b}')" for n, a, b in rows)
await call_tool("sqlite__write_query", {"query": f"insert into contacts values {values}"})"""


def _contacts(folder: Path) -> list[list[Any]]:
    _, *rows = csv.reader((folder / "contacts.csv").read_text().splitlines())
    return [[int(n), *rest] for n, *rest in rows]


def _take_contacts(turn: Turn, folder: Path) -> Any:
    return sorted(_rows(folder, "DELETE FROM contacts RETURNING *"))


def _times_by_calls(turn: Turn, folder: Path) -> list[str]:
    noon = {"source_timezone": "UTC", "time": "12:00"}
    texts = turn(*(("time__convert_time", {**noon, "target_timezone": zone}) for zone in ZONES))
    return [json.loads(text)["target"]["datetime"][11:16] for text in texts]


_TIMES = f"""\
noon = {{"source_timezone": "UTC", "time": "12:00"}}
[(await call_tool("time__convert_time", {{**noon, "target_timezone": zone}}))["target"]["datetime"][11:16]
 for zone in {ZONES}]"""  # noqa: E501


def _times(folder: Path) -> list[str]:
    noon = datetime.now(UTC).replace(hour=12, minute=0)
    return [f"{noon.astimezone(ZoneInfo(zone)):%H:%M}" for zone in ZONES]


JOBS = (
    Job(
        f"{ORDERS:,} rows from SQLite into Excel",
        _export_by_calls,
        _EXPORT,
        lambda folder: _rows(folder, "SELECT * FROM orders"),
        _take_workbook,
    ),
    Job(
        "The lines of this manual that name one key",
        _search_by_calls,
        _SEARCH,
        lambda folder: _matching("\n".join(p.read_text() for p in folder.glob("docs/**/*.md"))),
    ),
    Job(
        f"{COMMITS} commits, counted by author and area",
        _history_by_calls,
        _HISTORY,
        lambda folder: _summary(_git(folder, "log", "--format=Author: %an%nMessage: %s")),
    ),
    Job(
        f"{CONTACTS:,} rows from a CSV file into SQLite",
        _import_by_calls,
        _IMPORT,
        _contacts,
        _take_contacts,
    ),
    Job(f"One time in {len(ZONES)} zones", _times_by_calls, _TIMES, _times, bulk=False),
)
