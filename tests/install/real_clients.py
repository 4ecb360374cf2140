"""Runs a real client once against the scripted model, with a throw-away home and no way out."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent
INSTALLED = os.environ.get("TOOLSEARCH_CLIENTS")
RUN_SECONDS = 150
ISOLATE = ["unshare", "--map-root-user", "--net"]


@dataclass(frozen=True)
class RealClient:
    name: str
    program: str
    """A glob under `node_modules`. Install scripts are not run, so native programs stay put."""
    arguments: tuple
    env: dict = field(default_factory=dict)
    """`URL` stands for the model's address, here and in `settings`."""
    settings: dict = field(default_factory=dict)
    """Files under the home folder."""
    approving: tuple = ()
    """More arguments, which let it call the proxy's tools with no one to ask."""


def claude_code(own_search):
    return RealClient(
        "claude-code",
        "@anthropic-ai/claude-code-*/claude",
        ("-p", "go", "--allowedTools", "mcp__toolsearch"),
        {
            "ANTHROPIC_BASE_URL": "URL",
            "ANTHROPIC_API_KEY": "placeholder",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_TOOL_SEARCH": str(own_search).lower(),
        },
    )


def codex(model):
    config = f"""model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "URL/v1"
env_key = "SCRIPTED_KEY"
"""
    approve = 'mcp_servers.toolsearch.default_tools_approval_mode="approve"'
    return RealClient(
        "codex",
        "@openai/codex-*/vendor/*/bin/codex",
        ("exec", "--skip-git-repo-check", "go"),
        {"SCRIPTED_KEY": "placeholder"},
        {".codex/config.toml": config},
        ("-c", approve),
    )


GEMINI = RealClient(
    "gemini",
    "@google/gemini-cli/bundle/gemini.js",
    ("-m", "gemini-2.5-pro", "--allowed-tools", "mcp_*", "-p", "go"),
    {
        "GOOGLE_GEMINI_BASE_URL": "URL",
        "GEMINI_API_KEY": "placeholder",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    },
    {
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
    },
)
OPENCODE = RealClient(
    "opencode",
    "opencode-*-*/bin/opencode",
    ("run", "go"),
    {
        f"OPENCODE_DISABLE_{what}": "1"
        for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    }
    | {"npm_config_offline": "true"},
    {
        ".config/opencode/opencode.json": {
            "$schema": "https://opencode.ai/config.json",
            "model": "scripted/model",
            "share": "disabled",
            "provider": {
                "scripted": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": "URL/v1", "apiKey": "placeholder"},
                    "models": {"model": {}},
                }
            },
        }
    },
)


def copilot(model, *approving):
    return RealClient(
        "copilot",
        "@github/copilot-*/copilot",
        ("-p", "go"),
        {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": "URL/v1",
            "COPILOT_MODEL": model,
        },
        approving=approving,
    )


QWEN = RealClient(
    "qwen",
    "@qwen-code/qwen-code/cli-entry.js",
    ("-p", "go"),
    {"OPENAI_BASE_URL": "URL/v1", "OPENAI_API_KEY": "placeholder", "OPENAI_MODEL": "scripted"},
    {
        ".qwen/settings.json": {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False},
            "memory": {"enableManagedAutoMemory": False},
        }
    },
    ("--approval-mode", "yolo"),
)
_PROVIDER = {"provider": "openai-compatible", "apiKey": "placeholder", "model": "scripted"}
CLINE = RealClient(
    "cline",
    "@cline/cli-*/bin/cline",
    ("go on",),
    {"DO_NOT_TRACK": "1", "CLINE_NO_AUTO_UPDATE": "1", "CLINE_SESSION_BACKEND_MODE": "local"},
    {
        ".cline/data/settings/global-settings.json": {
            "telemetryOptOut": True,
            "autoUpdateEnabled": False,
        },
        ".cline/data/settings/providers.json": {
            "version": 1,
            "lastUsedProvider": "openai-compatible",
            "providers": {
                "openai-compatible": {
                    "settings": {**_PROVIDER, "baseUrl": "URL/v1"},
                    "updatedAt": "2026-01-01T00:00:00.000Z",
                }
            },
        },
    },
)


def installed(pattern):
    root = INSTALLED
    found = sorted(Path(root or os.devnull).absolute().glob(f"node_modules/{pattern}"))
    if not (found and shutil.which("node")):
        pytest.fail(f"{pattern} or node is missing. Run these tests with tests/install/run.sh.")
    # Of several builds for one system, the plainest has the shortest name.
    return str(min(found, key=lambda path: len(str(path))))


@cache
def can_isolate():
    return bool(shutil.which("unshare")) and subprocess.run([*ISOLATE, "true"]).returncode == 0


@contextmanager
def one_network():
    """For clients that must share their loopback, as two windows of one user do."""
    if not can_isolate():
        yield None
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*ISOLATE, "sh", "-c", "echo; cat"], **pipes) as keeper:
        keeper.stdout.readline()
        yield ["nsenter", "--preserve-credentials", "--user", "--net", f"--target={keeper.pid}"]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Session:
    """One client in one home."""

    def __init__(self, client, home):
        self.client, self.home, self.port = client, home, _free_port()
        url = f"http://127.0.0.1:{self.port}"
        self.env = {key: value.replace("URL", url) for key, value in client.env.items()}
        for name, content in client.settings.items():
            text = content if isinstance(content, str) else json.dumps(content, indent=2)
            home.write(name, text.replace("URL/", f"{url}/"))

    def change_port(self):
        """For a second run beside one that has read its settings."""
        old, self.port = f"127.0.0.1:{self.port}", _free_port()
        new = f"127.0.0.1:{self.port}"
        self.env = {key: value.replace(old, new) for key, value in self.env.items()}
        for name in self.client.settings:
            self.home.write(name, (self.home.path / name).read_text().replace(old, new))

    def run(self, script=None, within=None, **variables):
        """The requests that offered the model tools, in order. With no script, it just stops.

        `within` is from `one_network`.
        """
        program = installed(self.client.program)
        path = os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath])
        record, job = (self.home.root / f"{name}-{self.port}.json" for name in ("requests", "job"))
        arguments = [*self.client.arguments, *(self.client.approving if script else ())]
        details = {
            "command": [*(["node"] * program.endswith(".js")), program, *arguments],
            "env": {"HOME": str(self.home.path), "PATH": path, **self.env, **variables},
            "isolated": can_isolate(),
            "port": self.port,
            "script": script,
            "record": str(record),
            "seconds": RUN_SECONDS,
        }
        job.write_text(json.dumps(details))
        done = subprocess.run(
            [
                *(within or ISOLATE * can_isolate()),
                sys.executable,
                "-P",
                HERE / "scripted_model.py",
                job,
            ],
            cwd=self.home.project,
            capture_output=True,
            text=True,
            timeout=RUN_SECONDS + 30,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [request for request in json.loads(record.read_text()) if request.get("tools")]
