"""The same real work in the published servers, straight and by each route, must come out alike."""

import functools
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.published.installed import TOOLS, node, npm_program, python_program, required
from tests.published.rig import Rig, entry
from tests.transparency import exact
from tests.transparency.comparison import Comparison, text_in
from tests.transparency.forks import spawn
from tests.transparency.routes import ROUTES, Launch, Straight

pytestmark = [pytest.mark.heavy, pytest.mark.slow, pytest.mark.timeout(900)]

PAGE = """<!doctype html><meta charset="utf-8"><title>Café</title><link rel="icon" href="data:,">
<h1>Menu</h1><button onclick="document.title = 'Ordered'">Order</button>"""
TEXT = "naïve 日本 🙂\r\n\ttwo\x1b[0m\n"
DIGITS = exact.Number("1.123456789012345678")
SQL = "CREATE TABLE t (name TEXT, amount REAL)", "INSERT INTO t VALUES ('é', 1.10)"
BEYOND_FORMS = ("get-roots-list", "trigger-sampling-request", "trigger-url-elicitation")
"""Tools that a server offers only to a client that can answer more than `Proxy` can."""
_CLOCK = re.compile(
    r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{3}Z|\d{4}-\d\d-\d\d(?=T)|\b[A-Z][a-z]+day\b"
)


def calls(project, url):
    """Each is a server, a tool, its arguments, and words that its answer must have."""
    plan, repository = str(project / "plan.txt"), {"repo_path": str(project)}
    edits = {"path": plan, "edits": [{"oldText": "naïve", "newText": "wise"}]}
    entity = {"name": "plan", "entityType": "file", "observations": [TEXT]}
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    return [
        ("files", "write_file", {"path": plan, "content": TEXT}, "Successfully"),
        ("files", "edit_file", {**edits, "dryRun": True}, "+wise"),
        ("files", "read_text_file", {"path": plan}, TEXT),
        ("files", "read_text_file", {"path": str(project / "absent")}, "ENOENT"),
        ("files", "read_text_file", {}, "path"),
        ("git", "git_add", {**repository, "files": ["plan.txt"]}, "staged"),
        ("git", "git_commit", {**repository, "message": "Add the plän"}, "committed"),
        ("git", "git_log", repository, "Add the plän"),
        ("git", "git_reset", repository, "reset"),
        ("memory", "create_entities", {"entities": [entity, {**entity, "name": "x"}]}, "日本"),
        ("memory", "delete_entities", {"entityNames": ["x"]}, "deleted"),
        ("memory", "read_graph", {}, "plan"),
        ("time", "convert_time", {"time": "12:00", **zones}, "T21:00:00+09:00"),
        ("time", "convert_time", {"time": "25:00", **zones}, "Invalid time"),
        ("sqlite", "create_table", {"query": SQL[0]}, "created"),
        ("sqlite", "write_query", {"query": SQL[1]}, "affected_rows"),
        ("sqlite", "read_query", {"query": "SELECT * FROM t"}, "é"),
        ("everything", "get-sum", {"a": DIGITS, "b": 1}, "2.12345678901234"),
        ("everything", "get-tiny-image", {}, "image"),
        ("everything", "get-resource-links", {"count": 2}, "links"),
        ("everything", "get-structured-content", {"location": "Chicago"}, "temperature"),
        ("everything", "get-annotated-message", {"messageType": "error"}, "Error"),
        ("everything", "trigger-elicitation-request", {}, "declined"),
        ("browser", "browser_navigate", {"url": url}, "Café"),
        ("browser", "browser_snapshot", {}, 'button "Order"'),
        ("browser", "browser_take_screenshot", {}, "Screenshot"),
        ("browser", "browser_evaluate", {"function": "() => document.title"}, "Café"),
        ("browser", "browser_close", {}, "close"),
    ]


def commands(project, url):
    chromium = shutil.which("chromium") or pytest.skip("Run .ci/install-services for Chromium.")
    playwright = required(TOOLS / "playwright" / "node_modules" / "@playwright" / "mcp" / "cli.js")
    browser = ["--headless", "--isolated", "--no-sandbox", "--executable-path", chromium]
    sqlite = required(TOOLS / "sqlite" / "bin" / "mcp-server-sqlite")
    return {
        "files": [*npm_program("server-filesystem"), str(project)],
        "git": python_program("mcp-server-git"),
        "memory": npm_program("server-memory"),
        "time": python_program("mcp-server-time"),
        "sqlite": [sqlite, "--db-path", "rows.db"],
        "everything": npm_program("server-everything"),
        "browser": [node(), playwright, *browser, "--allowed-origins", url],
    }


class Bench:
    """Every route works at the same paths, since answers name them."""

    def __init__(self, folder, url):
        self.folder, self.project, self.url = folder, folder / "project", url

    def launch(self, shares=False):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.project.mkdir(parents=True)
        rig, project = Rig(self.folder), self.project
        variables = rig.environment | {"MEMORY_FILE_PATH": str(project / "memory.jsonl")}
        for role in ("AUTHOR", "COMMITTER"):  # So that a commit has the same hash each time.
            person = {"NAME": "test", "EMAIL": "test@example.com", "DATE": "1700000000 +0000"}
            variables |= {f"GIT_{role}_{key}": value for key, value in person.items()}
        subprocess.run(["git", "init", "--quiet", project], env=variables, check=True)
        servers = {
            name: entry(["sh", "-c", 'tee -a "$0" | "$@"', str(self.folder / name), *command])
            for name, command in commands(project, self.url).items()
        }
        for each in servers.values() if shares else ():  # It gets only the variables that it names.
            each["env"] = {name: f"${{{name}}}" for name in variables}

        def answer(method, params):
            roots = {"roots": [{"uri": project.as_uri()}]}
            return roots if method == "roots/list" else {"action": "decline"}

        eras = dict.fromkeys(servers, ("legacy",))
        return Launch(servers, eras, project, variables, rig.home, False, True, answer, spawn, {})

    def work(self, route):
        """What the client got, what each server got, and the files that are left."""
        with route:
            lists = {server: route.entries(server, "tools") for server in route.clients}
            answers = []
            for server, tool, arguments, _ in calls(self.project, self.url):
                params = route.address(server, {"name": tool, "arguments": arguments})
                answer = route.clients[server].exchange("tools/call", params)
                answers.append(exact.loads(_CLOCK.sub("…", exact.dumps(answer))))
        got = {
            server: [
                [message["params"]["name"], message["params"]["arguments"]]
                for message in map(exact.loads, (self.folder / server).read_bytes().splitlines())
                if message.get("method") == "tools/call"
            ]
            for server in route.clients
        }
        files = {file.name: file.read_bytes() for file in self.project.iterdir() if file.is_file()}
        return lists, answers, got, files


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    site = tmp_path_factory.mktemp("site")
    (site / "index.html").write_text(PAGE, encoding="utf-8")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Bench(tmp_path_factory.mktemp("work"), f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_real_work_is_the_same_by_every_route(bench):
    lists, answers, got, files = bench.work(Straight(bench.launch()))
    work = calls(bench.project, bench.url)
    for (_, tool, _, words), answer in zip(work, answers, strict=True):
        assert words in text_in(answer), tool
    assert files.keys() == {"plan.txt", "memory.jsonl", "rows.db"}

    for name, kind in ROUTES.items():
        route = kind(bench.launch(kind.shares))
        compare = Comparison(route, set())
        routed_lists, routed_answers, routed_got, routed_files = bench.work(route)
        for server, tools in lists.items():
            unknown = BEYOND_FORMS if compare.python else ("get-roots-list",) * route.shares
            offered = [tool for tool in tools if tool["name"] not in unknown]
            compare.entries(server, "tools", offered, routed_lists[server])
        for (server, tool, arguments, _), *sides in zip(work, answers, routed_answers, strict=True):
            compare.answer(server, f"{name}: {tool}", *sides, lacks_argument=not arguments)
        compare.equal(f"By {name}, the servers got other calls.", got, routed_got)
        assert routed_files == files, name
