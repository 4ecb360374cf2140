"""The data that model-written scripts work on, and ways to read it that use no server.

A script's check is an expression over the public names here. See `bench.first_attempts`.
"""

import csv
import io
import json
import random
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from bench.harness.stage import TOOLS, clean_environment

_CITIES = ("Oslo", "Lima", "Kyoto", "São Paulo", "Perth", "St. John's")
_FIRST = ("Ana", "Bjørn", "Chen", "Dara", "Émile", "Femi", "Gita", "Hugo")
_LAST = ("O'Neil", "Silva", "Müller", "Okafor", "Tanaka")
_START = datetime(2026, 1, 1)
_WRITE_BOOK = """
import json, sys, openpyxl
book = openpyxl.Workbook()
book.remove(book.active)
for name, rows in json.load(sys.stdin).items():
    sheet = book.create_sheet(name)
    for row in rows:
        sheet.append(row)
book.save(sys.argv[1])
"""
_READ_BOOK = """
import json, sys, openpyxl
book = openpyxl.load_workbook(sys.argv[1])
print(json.dumps({sheet.title: list(sheet.values) for sheet in book}, default=str))
"""


class Workspace:
    """A seeded folder: a database, logs, data files, notes, a workbook, a repository, a graph."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def text(self, path: str) -> str:
        return (self.folder / path).read_bytes().decode()

    def lines(self, path: str) -> list[str]:
        return self.text(path).splitlines()

    def json(self, path: str) -> Any:
        return json.loads(self.text(path))

    def jsonl(self, path: str) -> list[Any]:
        return [json.loads(line) for line in self.lines(path)]

    def csv(self, path: str) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.text(path), newline="")))

    def files(self, pattern: str) -> list[str]:
        found = (path for path in self.folder.glob(pattern) if path.is_file())
        return sorted(path.relative_to(self.folder).as_posix() for path in found)

    def sql(self, query: str) -> list[list[Any]]:
        with closing(sqlite3.connect(self.folder / "shop.db")) as db:
            return [list(row) for row in db.execute(query)]

    def book(self, path: str) -> dict[str, list[list[Any]]]:
        return dict(
            json.loads(_run(TOOLS / "excel/bin/python", "-c", _READ_BOOK, self.folder / path))
        )

    def git(self, *arguments: str, given: str = "") -> list[str]:
        return _run("git", "-C", self.folder / "repo", *arguments, given=given).splitlines()

    def graph(self, kind: str) -> list[Any]:
        """The memory server's records of one kind: `entity` or `relation`."""
        return [record for record in self.jsonl("memory.jsonl") if record["type"] == kind]

    def fill(self) -> None:
        pick = random.Random(0)
        for fill in (self._database, self._logs, self._data, self._book, self._repo, self._graph):
            fill(pick)

    def _write(self, path: str, *lines: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes("".join(f"{line}\n" for line in lines).encode())

    def _database(self, pick: random.Random) -> None:
        kinds, states = (
            ("tools", "garden", "kitchen"),
            ("paid", "paid", "shipped", "refunded", "new"),
        )
        prices = [pick.randrange(200, 20000) / 100 for _ in range(20)]
        tables = {
            "customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT, city TEXT, joined TEXT)": [
                (n + 1, _name(n), f"User{n}@example.com" if n % 9 else None, pick.choice(_CITIES),
                 _time(pick, 60)[:10])
                for n in range(40)
            ],
            "products (sku TEXT UNIQUE, name TEXT, category TEXT, price REAL, stock INTEGER)": [
                (f"{n:05}", f'Item {n}, {n + 2}" wide', kinds[n % 3], price, pick.randrange(30))
                for n, price in enumerate(prices)
            ],
            "orders (id INTEGER PRIMARY KEY, customer_id INTEGER, sku TEXT, quantity INTEGER, "
            "total REAL, status TEXT, ordered_at TEXT)": [
                (n + 1, pick.randrange(1, 37), f"{n * 7 % 20:05}", n % 4 + 1,
                 round(prices[n * 7 % 20] * (n % 4 + 1), 2), pick.choice(states), _time(pick, 120))
                for n in range(600)
            ],
        }  # fmt: skip
        with closing(sqlite3.connect(self.folder / "shop.db")) as db, db:
            for table, rows in tables.items():
                db.execute(f"CREATE TABLE {table}")
                marks = ",".join("?" * len(rows[0]))
                db.executemany(f"INSERT INTO {table.split()[0]} VALUES ({marks})", rows)

    def _logs(self, pick: random.Random) -> None:
        levels, parts = ("INFO", "INFO", "INFO", "WARN", "ERROR"), ("db", "auth", "cache", "http")
        app = (
            f"{_time(pick, 3)} {pick.choice(levels)} [{pick.choice(parts)}] request {n} "
            f"user=user{pick.randrange(12)}@example.com took={pick.randrange(2000)}ms"
            for n in range(1500)
        )
        self._write("logs/app.log", *sorted(app))
        paths = ("/", "/cart", "/search?q=red+chair&page=2", "/search?q=caf%C3%A9", "/item/7")
        access = (
            f"192.0.2.{pick.randrange(15)} - - "
            f"[{datetime.fromisoformat(_time(pick, 2)):%d/%b/%Y:%H:%M:%S} +0000] "
            f'"GET {pick.choice(paths)} HTTP/1.1" {pick.choice((200, 200, 200, 404, 500))} '
            f"{pick.randrange(9000)}"
            for _ in range(800)
        )
        self._write("logs/access.log", *access)

    def _data(self, pick: random.Random) -> None:
        contacts = (
            f"{_name(n % 32)},{' USER' if n > 31 else 'user'}{n % 32}@example.com,"
            f'"Shop {n % 5}, Ltd",(555) 010-{n % 32:04}'
            for n in range(45)
        )
        self._write("data/contacts.csv", "name,email,company,phone", *contacts)
        events = (
            {
                "at": _time(pick, 14).replace(" ", "T") + "Z",
                "user": f"u{pick.randrange(20)}",
                "kind": pick.choice(("view", "view", "cart", "buy")),
                "props": {"value": pick.randrange(5000) / 100},
            }
            for _ in range(400)
        )
        self._write("data/events.jsonl", *map(json.dumps, events))
        settings = {"version": "1.9.3", "db": {"host": "db", "pool": 5}, "debug": True, "tags": []}
        self._write("data/settings.json", json.dumps(settings, indent=2))
        self._write("data/override.json", '{"db": {"pool": 20, "ssl": true}, "debug": false}')
        self._write("data/app.env", "# Settings", "PORT=8080", "", 'NAME="My shop"', "QUERY=a=b")
        for n, topic in enumerate(("Backups", "Billing", "On Call", "Release Steps", "Search")):
            self._write(
                f"notes/{topic}.md",
                f"# {topic}",
                f"See [billing](Billing.md) and [old page](Old{n % 2}.md) about Acme widgets.",
                "## Tasks",
                *(f"- [{' x'[pick.randrange(2)]}] {topic} task {k}" for k in range(n + 2)),
            )
        for name in ("a.txt", "b.txt", "c.csv", "d.json", "e.txt"):
            self._write(f"inbox/{name}", "1" if name in ("a.txt", "e.txt") else f'"{name}"')

    def _book(self, pick: random.Random) -> None:
        head, teams = ["Department", "Item", "Amount", "Date"], ("Sales", "Ops", "R&D")
        sheets: dict[str, list[list[Any]]] = {
            name: [head] + [
                [pick.choice(teams), f"{name} item {n}", pick.randrange(90000) / 100,
                 _time(pick, 90)[:10]]
                for n in range(count)
            ]
            for name, count in (("Q1", 60), ("Q2", 700))
        }  # fmt: skip
        staff = ([_name(n), teams[n % 3], 40000 + n * 1750 if n % 7 else None] for n in range(18))
        sheets["Staff"] = [["Name", "Department", "Salary"], *staff]
        path = self.folder / "budget.xlsx"
        _run(TOOLS / "excel/bin/python", "-c", _WRITE_BOOK, path, given=json.dumps(sheets))

    def _repo(self, pick: random.Random) -> None:
        (self.folder / "repo").mkdir()
        self.git("init", "-q", "-b", "main")
        commits = (
            f"commit refs/heads/main\ncommitter dev{pick.randrange(4)} <dev@example.com> "
            f"{1_767_225_600 + n * 50_000} +0000\ndata <<END\n"
            f"{pick.choice(('feat', 'fix', 'docs'))}: change {n} (#{100 + n})\nEND\n"
            f"M 644 inline src/mod{n % 6}.py\ndata <<END\nimport os\n\n"
            f"def run_{n}():\n    # TODO: step {n}\n    return old_name({n})\nEND\n"
            for n in range(40)
        )
        self.git("fast-import", "--quiet", given="".join(commits))
        self.git("reset", "-q", "--hard")
        for name, start in (("feature/a", "main~3"), ("feature/b", "main~1"), ("old", "main~20")):
            self.git("branch", name, start)
        self._write("repo/src/mod0.py", "import os", "import sys", "", "VALUE = 1")

    def _graph(self, pick: random.Random) -> None:
        people = [
            {"type": "entity", "name": _name(n), "entityType": "person",
             "observations": [f"Lives in {pick.choice(_CITIES)}", *["draft: check"] * (n % 3 == 0)]}
            for n in range(12)
        ]  # fmt: skip
        projects = [
            {"type": "entity", "name": name, "entityType": "project", "observations": []}
            for name in ("Atlas", "Beacon", "Comet", "Dune")
        ]
        links = [
            {"type": "relation", "from": person["name"], "to": projects[n % 3]["name"],
             "relationType": "works_on"}
            for n, person in enumerate(people[:10])
        ]  # fmt: skip
        self._write("memory.jsonl", *map(json.dumps, people + projects + links))


def _name(number: int) -> str:
    return f"{_FIRST[number % 8]} {_LAST[number % 5]}"


def _time(pick: random.Random, days: int) -> str:
    return str(_START + timedelta(seconds=pick.randrange(days * 86400)))


def _run(*command: str | Path, given: str = "") -> str:
    options: dict[str, Any] = {"capture_output": True, "encoding": "utf-8", "check": True}
    return str(subprocess.run(command, input=given, env=clean_environment(), **options).stdout)
