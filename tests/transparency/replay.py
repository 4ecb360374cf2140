"""Runs a session straight, and then by each route against what the straight run saw."""

import os
import re
import shutil
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.harness.waiting import is_running, until
from tests.transparency import exact
from tests.transparency.comparison import (
    Comparison,
    Mismatch,
    as_decimals,
    is_failure,
    same,
    text_in,
)
from tests.transparency.routes import LISTS, ROUTES, Launch, Straight
from tests.transparency.sessions import expanded

SERVER = Path(__file__).with_name("server.py")
_CHOSEN = os.environ.get("TOOLSEARCH_ROUTES", "").split() or list(ROUTES)
_LATE_SECONDS = 5
"""For a change to reach the client: about a second, and the rest for a busy machine."""


@dataclass
class Seen:
    """What one request brought to either side."""

    recorded: list
    answer: dict | None
    notifications: list
    questions: list
    modern: bool
    since: int
    """How many notifications the client had before."""


def replay(session, folder, spawn, used):
    """The failures, as one text for each route that had one."""
    straight = Run(session, Straight, folder / "straight", spawn)
    expected = [straight.observe(step) for step in straight.steps()]

    def check(name):
        run = CheckedRun(session, ROUTES[name], folder / name, spawn, used)
        steps = run.steps()
        try:
            for step, seen in zip(steps, expected, strict=True):
                run.check(step, seen)
        except Exception as error:
            cause = error if isinstance(error, Mismatch) else traceback.format_exc(limit=-3)
            return f"Seed {session.seed}, {name}, {run.where}\n{cause}\n  files:    {run.home}"
        finally:
            steps.close()

    with ThreadPoolExecutor(len(ROUTES)) as threads:
        failures = list(filter(None, threads.map(check, _CHOSEN)))
    if failures:
        (folder / "failures.txt").write_text("\n\n".join(failures), errors="backslashreplace")
    else:
        shutil.rmtree(folder)
    return failures


class Run:
    """One session by one route, in a folder of its own."""

    def __init__(self, session, kind, home, spawn):
        self.session, self._kind, self.home, self._spawn = session, kind, home, spawn
        home.mkdir(parents=True)
        (home / "journal").touch()
        self._read, self._pids, self.where = 0, {}, "at the start"

    def steps(self):
        """Yields each step while the client that it belongs to is open."""
        for number, start in enumerate(self.session.starts):
            self.where = f"at start {number} in {start.folder!r}"
            with self._kind(self._launch(start)) as self.route:
                self.opened()
                for index, step in enumerate(start.steps):
                    self.where = f"start {number} in {start.folder!r}, step {index}: {step!r:.1500}"
                    yield step
            if late := self._recorded():
                raise Mismatch("A server got more after the last step.", [], late)

    def opened(self):
        pass

    def observe(self, step):
        if step.method == "instructions":
            return self.route.clients[step.server].opening["instructions"]
        if step.method in LISTS:
            return self.route.entries(step.server, step.method)
        seen = self.send(step, step.params)
        if "die" in step.plan:
            self.route.restart(step.server)
        return seen

    def send(self, step, params):
        client, recorded = self.route.clients[step.server], []
        (self.home / "plan.json").write_bytes(exact.line(step.plan))
        self._answers = list(zip(step.plan.get("ask", []), step.answers, strict=True))
        heard, asked = len(client.notifications), len(client.questions)

        def has(event):
            recorded.extend(self._recorded())
            return any(entry["event"] == event for entry in recorded)

        if step.plan.get("hang"):
            future = client.begin(step.method, params)
            until(lambda: has("request") or future.done(), "the call")
            if (answer := future.result() if future.done() else None) is None:
                client.cancel(future)
                until(lambda: has("cancelled"), "the cancellation", _LATE_SECONDS)
        else:
            try:
                answer = client.exchange(step.method, params)
            except EOFError:
                answer = None
        if has("request") and "die" in step.plan:
            until(lambda: not self.is_running(step.server), "the server's end")
        notifications = client.notifications[heard:]
        return Seen(recorded, answer, notifications, client.questions[asked:], client.modern, heard)

    def is_running(self, server):
        return any(map(is_running, self._pids.get(server, ())))

    def _recorded(self):
        """The journal's new entries, with this run's folder as `~`."""
        with (self.home / "journal").open("rb") as journal:
            journal.seek(self._read)
            lines = [line for line in journal if line.endswith(b"\n")]
        self._read += sum(map(len, lines))
        entries = [exact.loads(line.replace(bytes(self.home), b"~")) for line in lines]
        for entry in entries:
            if entry["event"] == "started":
                self._pids.setdefault(entry["server"], []).append(entry["pid"])
        return [entry for entry in entries if entry["event"] != "started"]

    def _answer(self, method, params):
        index = [question["method"] for question, _ in self._answers].index(method)
        return self._answers.pop(index)[1]

    def _launch(self, start):
        session, project = self.session, self.home / start.folder
        folder = project / "sub" if session.subfolder else project
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / SERVER.name).symlink_to(SERVER)
        entries, self._pids = {}, {}
        for server, offer in start.offers.items():
            (folder / f"{server}-{start.variables['CHOSEN']}.json").write_bytes(exact.line(offer))
            entries[server] = {
                "command": sys.executable,
                "args": ["-S", SERVER.name if session.in_folder else str(SERVER), server],
                "env": {"FLAVOUR": "${CHOSEN}", "RUN": "${RUN}"}
                | ({"KEY": "${BETA_KEY}"} if server == "beta" else {}),
                **({"cwd": "sub"} if session.subfolder else {}),
            }
        home = str(self.home)
        return Launch(
            servers=entries,
            eras=session.eras,
            folder=project,
            variables={"HOME": home, "RUN": home, "LC_ALL": "C.UTF-8", **start.variables},
            home=self.home,
            modern=session.modern,
            defers=session.defers,
            answer=self._answer,
            spawn=self._spawn,
            # Tools are only selected by name here, so no model need be loaded.
            settings={"embedding": {"model": str(self.home / "no-model")}},
        )


class CheckedRun(Run):
    """Acts on a refusal as a client would, provided that a listed difference explains it."""

    def __init__(self, session, kind, home, spawn, used):
        super().__init__(session, kind, home, spawn)
        self._used = used

    def opened(self):
        self.compare = Comparison(self.route, self._used)
        self._answered, self._died, self._must_warn = set(), set(), set()
        self._listed_uris = []

    def check(self, step, straight):
        if step.method == "instructions":
            self._check_instructions(step, straight)
        elif self.compare.python and (step.plan.get("hang") or not step.method.startswith("tools")):
            self.compare.allow("python")
        elif step.method in LISTS:
            self._check_list(step, straight)
        elif seen := self._deliver(step, straight):
            self._check_exchange(step, straight, seen)

    def _check_instructions(self, step, straight):
        shown = self.route.clients[step.server].opening["instructions"]
        for text in [straight, *(offer["instructions"] for offer in step.saved)]:
            if text in shown if self.route.prefixes else text == shown:
                if text != straight or self.route.prefixes:
                    self.compare.allow("handshake" if text == straight else "saved lists")
                return
        raise Mismatch("The instructions differ.", straight, shown)

    def _check_list(self, step, straight):
        server, kind, deadline = step.server, step.method, time.monotonic() + _LATE_SECONDS
        self._recorded()
        saved = [] if self.is_running(server) else step.saved
        if kind.startswith("resource"):
            saved = [offer for offer in saved if not offer.get("resources")]
        while True:
            shown = self.route.entries(server, kind)
            if kind.startswith("resource"):
                shown = [
                    entry for entry in shown if entry["description"].startswith(f"Of {server}")
                ]
                self._listed_uris = [expanded(e.get("uri") or e["uriTemplate"]) for e in shown]
            try:
                return self.compare.entries(server, kind, straight, shown)
            except Mismatch:
                if any(self._shows(step, offer, shown) for offer in saved):
                    return self.compare.allow("saved lists")
                believed = kind == "tools" and step.changed == "silently" and step.offer["promises"]
                if believed and any(self._shows(step, offer, shown) for offer in step.saved):
                    return self.compare.allow("broken promise")
                if not step.changed or time.monotonic() > deadline:
                    raise
            self.compare.allow("late lists")
            time.sleep(0.05)

    def _shows(self, step, offer, shown):
        try:
            self.compare.entries(step.server, step.method, offer.get(step.method, []), shown)
        except Mismatch:
            return False
        return True

    def _deliver(self, step, straight):
        """What came of the attempt that reached the server. None if it was rightly refused."""
        server, allow = step.server, self.compare.allow
        qualify = f"toolsearch://server/{server}/{step.params.get('uri')}" in self._listed_uris
        self._listed_uris = []
        name, deadline = step.params.get("name"), time.monotonic() + _LATE_SECONDS
        is_call = step.method == "tools/call"
        tool = next((t for t in step.offer["tools"] if is_call and t["name"] == name), None)
        while True:
            shown = self.route.shown[server].get(name) if is_call else None
            seen = self.send(step, self._address(step, qualify))
            if seen.recorded:
                self._check_guards(step, tool, shown)
                return seen
            if seen.answer is None or not is_failure(seen.answer):
                raise Mismatch("The server got nothing.", straight.answer, seen.answer)
            words = text_in(seen.answer)
            if is_call and server in self._died and "state" in words and "lost" in words:
                allow("lost state")
                self._died.discard(server)
                self._must_warn.discard(server)
            elif is_call and tool is None:
                return allow("unknown name")
            elif self.route.defers and "dry_run" in words:
                return allow("near miss")
            elif not qualify and all(
                f"toolsearch://server/{s}/" in words for s in ("alpha", "beta")
            ):
                allow("shared URI")
                qualify = True
            elif time.monotonic() > deadline:
                raise Mismatch("The request is still refused.", straight.answer, seen.answer)
            # After a second silent change, the proxy may know the hints in between.
            elif shown and (
                not same(_hints(shown), _hints(tool))
                or (step.changed == "silently" and re.search("destructive|marked as", words))
            ):
                allow("changed hints")
                self.route.entries(server, "tools")
            elif is_call and not shown and "call_destructive_tool" in words:
                allow("saved lists")
                self.route.entries(server, "tools")
            elif step.changed:
                allow("late lists")
                time.sleep(0.05)
            else:
                raise Mismatch("The request is refused.", straight.answer, seen.answer)

    def _address(self, step, qualify):
        server, params = step.server, step.params
        if step.method == "tools/call":
            return self.route.address(server, params)
        if step.method == "prompts/get":
            return {**params, "name": self.route.public(server, params["name"])}
        if step.method == "completion/complete":
            name = self.route.public(server, params["ref"]["name"])
            return {**params, "ref": {**params["ref"], "name": name}}
        return {**params, "uri": f"toolsearch://server/{server}/" * qualify + params["uri"]}

    def _check_guards(self, step, tool, shown):
        """For a request that ran: a straight client would have known better."""
        if tool is None:
            return
        # The approval of a call tool rests on that tool's own hints, and not on a search's hit.
        trusted = shown and not self.route.defers and step.changed != "silently"
        # A tool with no hints has promised nothing: the protocol takes it to be destructive.
        if trusted and _hints(shown) and _risk(tool) > _risk(shown):
            raise Mismatch("A call ran on hints that are out of date.", _hints(tool), _hints(shown))
        if step.server in self._must_warn and _risk(tool) and _risk(shown or tool):
            raise Mismatch("A call ran after the server's death.", "It is gone.", "No word of it.")
        if self.route.defers and not self.compare.python and step.changed != "silently":
            via = self.route.address(step.server, step.params)["name"]
            if _risk(tool) == 2 and via != "call_destructive_tool":
                raise Mismatch("A destructive tool ran under a milder name.", _hints(tool), via)

    def _check_exchange(self, step, straight, seen):
        server, compare = step.server, self.compare
        recorded, questions = straight.recorded, straight.questions
        asked = [not compare.python or q["method"] == "elicitation/create" for q in questions]
        if self.route.shares and not self.route.launch.is_modern_with(server):
            compare.allow("shared")
            asked = [question["method"] != "roots/list" for question in questions]
        questions = [q for q, kept in zip(questions, asked, strict=True) if kept]
        dropped = [entry for entry, kept in zip(recorded[1:], asked, strict=False) if not kept]
        recorded = [entry for entry in recorded if not any(entry is each for each in dropped)]
        if compare.python:
            recorded = as_decimals(recorded)
        events = [[[e["server"], e["event"]] for e in side] for side in (recorded, seen.recorded)]
        compare.equal("The servers got other messages.", *events)
        compare.request(recorded[0], seen.recorded[0])
        compare.equal("The server got other answers.", recorded[1:], seen.recorded[1:])
        compare.questions(server, questions, seen.questions)
        if not compare.python:
            self._check_notifications(step, straight, seen)
        if step.plan.get("die") == "during":
            if not (seen.answer and "outcome is unknown" in text_in(seen.answer)):
                raise Mismatch("The death is not reported.", "The connection ends.", seen.answer)
            compare.allow("death")
        elif straight.answer:
            compare.answer(
                server,
                step.method,
                straight.answer,
                seen.answer,
                lacks_argument="target" not in step.params.get("arguments", {}),
                bridged=straight.modern != seen.modern,
            )
            self._answered |= {server} if step.method == "tools/call" else set()
        if "die" in step.plan:
            self._died.add(server)
            self._must_warn |= self._answered & {server}

    def _check_notifications(self, step, straight, seen):
        def of_the_call(side):
            return [
                {"method": told["method"], **dict(sorted(told["params"].items()))}
                for told in side.notifications
                if not told["method"].endswith("list_changed")
            ]

        self.compare.equal_for_the_client(
            "The client heard other things.", *map(of_the_call, (straight, seen))
        )
        client = self.route.clients[step.server]
        for kind in step.plan.get("announce", []):
            if not (kind == "tools" and self.route.defers) and step.changed != "silently":
                method = f"notifications/{kind}/list_changed"
                until(
                    lambda method=method: any(
                        told["method"] == method for told in client.notifications[seen.since :]
                    ),
                    method,
                    _LATE_SECONDS,
                )


def _hints(tool):
    return tool.get("annotations") or {}


def _risk(tool):
    """0 for a tool that says it only reads, 2 for one that says it destroys, and otherwise 1."""
    hints = _hints(tool)
    return 0 if hints.get("readOnlyHint") else 1 + bool(hints.get("destructiveHint"))
