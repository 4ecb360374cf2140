"""How many model-written scripts work at the first attempt: `python -m bench.first_attempts`.

Each script runs once, through the proxy, on published servers and a fresh copy of the data. Its
check is a Python expression that reads the data without any server. The check has `result` and
the printed `output` from the answer, and the workspace as it was `before` and is `after`.
"""

import argparse
import collections
import datetime
import json
import re
import shutil
import statistics
import tempfile
import tomllib
import zoneinfo
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.harness.script_workspace import Workspace
from bench.harness.stage import add_checkout_option, run
from bench.harness.tables import print_table
from bench.scripts import published_servers, serve
from toolsearch.catalog.text import one_line
from toolsearch.protocol.messages import Json
from toolsearch.report.probe import Reply

SETS = ("development", "held-out")
DONE, REFUSED, FAILED = "did its job", "refused before any call", "failed with an error"
WARNED, SILENT = "wrong, with a note", "wrong in silence"
OUTCOMES = (DONE, REFUSED, FAILED, WARNED, SILENT)
_MODULES = {module.__name__: module for module in (datetime, json, re, statistics, zoneinfo)}


def load(name: str) -> list[Json]:
    path = Path(__file__).with_name("tasks") / f"scripts-{name}.toml"
    return list(tomllib.loads(path.read_text(encoding="utf-8"))["script"])


def judge(script: Json, reply: Reply, before: Workspace, after: Workspace) -> str:
    if reply.result.get("isError"):
        return REFUSED if "No call was run." in reply.text else FAILED
    answer = json.loads(reply.text)
    names = {"result": answer["result"], "output": answer["printed"]}
    names |= {"before": before, "after": after, "Counter": collections.Counter, **_MODULES}
    try:
        if eval(f"({script['check']})", names):
            return DONE
    except (OSError, LookupError, TypeError, ValueError):  # What was to be written is not there.
        pass
    return WARNED if "note" in answer else SILENT


def attempts(
    scripts: Sequence[Json], folder: Path, checkout: Path | None = None
) -> Iterator[tuple[str, str]]:
    """Yield each script's outcome, and its answer."""
    before, after = Workspace(folder / "before"), Workspace(folder / "data")
    before.folder.mkdir()
    before.fill()
    after.folder.mkdir()
    stage = published_servers(folder, after.folder, more=True)
    with serve(stage.run_by(checkout) if checkout else stage) as probe:
        probe.open()
        for script in scripts:
            # The servers hold the folder's path, so only its contents are replaced.
            for path in after.folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            shutil.copytree(before.folder, after.folder, dirs_exist_ok=True)
            code = script["code"].replace("FOLDER", str(after.folder))
            reply = probe.request("tools/call", {"name": "run_script", "arguments": {"code": code}})
            yield judge(script, reply, before, after), reply.text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.first_attempts", description=__doc__)
    parser.add_argument("--only", choices=SETS)
    add_checkout_option(parser)
    options = parser.parse_args()
    rows = []
    for name in [options.only] if options.only else SETS:
        scripts, counts = load(name), collections.Counter[str]()
        with tempfile.TemporaryDirectory() as folder:
            made = list(attempts(scripts, Path(folder).resolve(), options.checkout))
        for script, (outcome, answer) in zip(scripts, made, strict=True):
            counts[outcome] += 1
            if outcome != DONE:
                print(f"{script['job']}\n  {outcome}: {one_line(answer, 500)}")
        rows.append([name, str(len(scripts)), *(str(counts[outcome]) for outcome in OUTCOMES)])
    print_table(["set", "scripts", *OUTCOMES], rows)


if __name__ == "__main__":
    run(main)
