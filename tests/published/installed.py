"""The programs that `.ci/install-servers` installs, and a clean way to run them."""

import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.harness.waiting import until

CHECKOUT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("TOOLSEARCH_TOOLS") or CHECKOUT / ".tools").expanduser().absolute()
MODULES = TOOLS / "npm" / "node_modules"


def required(path):
    if not path.exists():
        pytest.skip(f"{path} is missing: run .ci/install-servers")
    return str(path)


def node():
    return required(TOOLS / "node" / "bin" / "node")


def npm_program(name):
    """The command for a package of the @modelcontextprotocol scope."""
    folder = MODULES / "@modelcontextprotocol" / name
    manifest = json.loads(Path(required(folder / "package.json")).read_text())
    [script] = manifest["bin"].values()
    return [node(), str(folder / script)]


def python_program(name):
    return [required(TOOLS / "python" / "bin" / name)]


def clean_environment(home):
    """Nothing of the developer's: other people's programs get no settings and no secrets."""
    return {"HOME": str(home), "PATH": os.environ["PATH"], "DO_NOT_TRACK": "1"}


@contextmanager
def listening(command, folder, environment=None):
    """Run a server that ends a line of its output with its loopback URL, and yield that URL."""
    folder.mkdir(parents=True, exist_ok=True)
    output = folder / "output.log"
    with output.open("w") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment or clean_environment(folder),
            cwd=folder,
        )
    try:
        yield _announced_url(process, output)
    finally:
        # Politely first, so that a proxy ends its children.
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        process.kill()
        process.wait()


def _announced_url(process, output):
    def announcement():
        assert process.poll() is None, output.read_text()
        return re.search(r"(http://127\.0\.0\.1:\d+\S*)\s", output.read_text())

    return until(announcement, f"the URL of {process.args}")[1]
