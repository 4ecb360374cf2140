"""However toolsearch was installed, a client's entry starts after an upgrade. `run.sh` runs these.

Each case installs the package with its dependencies, so it needs a package index.
"""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.install.inventories import sized_server
from tests.install.real_clients import INSTALLED
from tests.published.installed import CHECKOUT

pytestmark = [pytest.mark.clients, pytest.mark.timeout(900)]

NETWORK = {
    name: value
    for name, value in os.environ.items()
    if re.fullmatch(
        r"(?i)SSL_CERT_.*|.*_CA_BUNDLE|PIP_(CERT|INDEX_URL)|UV_.*INDEX.*|.*_PROXY", name
    )
}
OLD, NEW = "90.0.0", "90.0.1"
INSTALLS = (["install", "cursor", "--yes"], ["install", "codex", "--keep-names", "--yes"])


class Releases:
    """A repository of this checkout's package, and wheels built from it."""

    def __init__(self, folder, run):
        self.folder, self._run = folder, run
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHECKOUT / "toolsearch", folder / "toolsearch", ignore=ignored)
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(CHECKOUT / name, folder)
        run("git", "init", "-q", folder)

    def publish(self, version, kind):
        (self.folder / "toolsearch" / "version.py").write_text(f'VERSION = "{version}"\n')
        git = ("git", "-C", self.folder, "-c", "user.name=t", "-c", "user.email=t@t.invalid")
        self._run(*git, "add", ".")
        self._run(*git, "commit", "-qm", version)
        if kind == "git":
            return f"git+{self.folder.as_uri()}"
        wheels = self.folder.parent / version
        self._run("uv", "build", "--wheel", "-o", wheels, self.folder)
        return str(*wheels.glob("*.whl"))


@pytest.fixture(scope="module")
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture
def run(home, caches):
    programs = Path(INSTALLED or os.devnull).absolute() / "installers" / "bin"
    if not programs.exists():
        pytest.fail(f"{programs} is missing. Run these tests with tests/install/run.sh.")
    python = os.path.realpath(sys.executable)
    env = {
        **home.environ,
        **NETWORK,
        "PATH": os.pathsep.join([str(home.path / ".local/bin"), str(programs), os.defpath]),
        "UV_CACHE_DIR": str(caches / "uv"),
        "UV_PYTHON": python,
        "PIP_CACHE_DIR": str(caches / "pip"),
        "PIP_NO_COMPILE": "0",  # pip reads this as the value of `compile`.
        "PIPX_DEFAULT_PYTHON": python,
        "PIPX_DEFAULT_BACKEND": "pip",
    }

    def run(*words, code=0):
        done = subprocess.run([*map(str, words)], env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


def called(home, entry, tool):
    """With none of the shell's settings, as a desktop client starts it."""
    env = {"HOME": str(home.path), "PATH": "", "HF_HUB_OFFLINE": "1", **entry.get("env", {})}

    async def call():
        launch = StdioServerParameters(command=entry["command"], args=entry["args"], env=env)
        async with asyncio.timeout(120), Client(launch) as client:
            return (await client.call_tool(tool, {})).content[0].text

    return asyncio.run(call())


@pytest.mark.parametrize("kind", ["wheel", "git"])
@pytest.mark.parametrize(
    "way", ["uv tool install", "uvx --from", "pipx install", "pipx run --spec"]
)
def test_a_client_s_entry_starts_after_an_upgrade(home, run, way, kind):
    releases = Releases(home.root / "repository", run)
    source = releases.publish(OLD, kind)
    for client in ("cursor", "codex"):
        home.give(client, {"s": sized_server(home, "s", 1, 50)})
    if way.endswith("install"):
        run(*way.split(), source)
    else:
        before = [home.servers(client) for client in ("cursor", "codex")]
        for words in reversed(INSTALLS):
            refusal = run(*way.split(), source, "toolsearch", *words, code=1).stderr
        assert [home.servers(client) for client in ("cursor", "codex")] == before
        for line in refusal.splitlines()[-2:]:
            run(*shlex.split(line))
        assert list(home.servers("cursor")) == ["toolsearch"]
    for words in INSTALLS:
        run("toolsearch", *words)

    source, installer = releases.publish(NEW, kind), "uv tool" if "uv" in way else "pipx"
    upgrade = ["upgrade", "toolsearch"] if kind == "git" else ["install", "--force", source]
    run(*installer.split(), *upgrade)
    run("uv", "cache", "prune")
    shutil.rmtree(home.path / ".cache" / "pipx", ignore_errors=True)

    proxy, wrapper = home.servers("cursor")["toolsearch"], home.servers("codex")["s"]
    assert NEW in run(proxy["command"], "--version").stdout
    assert '"tool": "t00"' in called(home, proxy, "s__t00")
    assert "wrap" in wrapper["args"]
    assert '"tool": "t00"' in called(home, wrapper, "t00")
