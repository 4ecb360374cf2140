"""Runs the official conformance suite against a URL, and reads its verdicts."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.published.installed import MODULES, clean_environment, npm_program, required

REVISIONS = {"legacy": "2025-11-25", "modern": "2026-07-28"}


def required_scenarios(era):
    folder = MODULES / "@modelcontextprotocol" / "conformance" / "requirements"
    listing = Path(required(folder / f"{REVISIONS[era]}.yaml"))
    return yaml.safe_load(listing.read_text())["server"]


def run_suite(url, era, folder):
    """By scenario, every check that the suite made as a client of that era."""
    folder.mkdir()
    options = ["--url", url, "--requirements", REVISIONS[era], "--output-dir", folder]
    finished = subprocess.run(
        [*npm_program("conformance"), "server", *options, "--timeout", "20000"],
        env=clean_environment(folder),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=200,
    )
    results = {}
    for file in folder.glob("server-*/checks.json"):
        # server-SCENARIO-2026-01-31T12-00-00-000Z
        name = file.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        results[name] = json.loads(file.read_text())
    assert results, finished.stdout + finished.stderr
    return results


def shortfalls(results, scenarios):
    """By scenario, what was less than a clean pass.

    This is stricter than the suite's own score, which forgives a warning or a skipped check.
    """
    found = {}
    for scenario in scenarios:
        checks = results.get(scenario, [])
        faults = [
            f"{check['status']} {check['id']}: {check.get('errorMessage')}"
            for check in checks
            if check["status"] not in ("SUCCESS", "INFO")
        ]
        if faults or not checks:
            found[scenario] = faults or ["did not run"]
    return found
