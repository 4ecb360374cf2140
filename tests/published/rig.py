"""Runs the proxy as a user would, in a home of its own, with the SDK's client in front."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HOME
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.published.installed import clean_environment, listening, node, npm_program

MODES = {"legacy": "legacy", "modern": "2026-07-28"}
# What fetching the embedding model may depend on.
NETWORK_VARIABLES = ("HF_HUB_OFFLINE", "HF_ENDPOINT", "SSL_CERT_FILE", "SSL_CERT_DIR")


def entry(command, **settings):
    return {"command": command[0], "args": command[1:], **settings}


def text_of(result):
    text = "".join(block.text for block in result.content if block.type == "text")
    assert not result.is_error, text
    return text


class Rig:
    def __init__(self, folder):
        self.home = folder / "home"
        self.home.mkdir()
        self.config, self.index, self.state = (self.home / n for n in ("c.json", "index", "state"))
        self.log = self.home / "stderr.log"
        self.environment = {
            **clean_environment(self.home),
            **{name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ},
            "HF_HOME": HF_HOME,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "TOOLSEARCH_CONFIG": str(self.config),
            "TOOLSEARCH_INDEX": str(self.index),
            "TOOLSEARCH_STATE": str(self.state),
        }

    def configure(self, servers, mode="false"):
        # On a busy machine a server may miss the usual wait, and these tests need every one.
        settings = {"mode": mode, "openingWaitSeconds": 60}
        self.config.write_text(json.dumps({"mcpServers": servers, "toolSearch": settings}))

    def command(self, *arguments):
        return [sys.executable, "-m", "toolsearch", *arguments]

    def run(self, *arguments):
        return subprocess.run(
            self.command(*arguments),
            env=self.environment,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    @asynccontextmanager
    async def connect(self, command, era, **options):
        program = StdioServerParameters(
            command=command[0], args=command[1:], env=self.environment, cwd=self.home
        )
        with self.log.open("a") as log:
            transport = stdio_client(program, errlog=log)
            options = {"cache": None, "read_timeout_seconds": 90, **options}
            async with Client(transport, mode=MODES[era], **options) as client:
                yield client

    def proxy(self, era, **options):
        return self.connect(self.command("serve"), era, **options)

    def proxied(self, servers, *, era, mode="false", **options):
        self.configure(servers, mode)
        return self.proxy(era, **options)

    def http_proxy(self):
        command = self.command("serve", "--http", "127.0.0.1:0", "--no-auth")
        return listening(command, self.home / "proxy", self.environment)

    @contextmanager
    def remote_everything(self, transport):
        _, script = npm_program("server-everything")
        command = [node(), "--require", Path(__file__).with_name("loopback.cjs"), script, transport]
        with listening(command, self.home / "everything") as origin:
            yield origin + ("/sse" if transport == "sse" else "/mcp")
