"""From `install` to `uninstall`, with the installed program and nothing replaced."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

from huggingface_hub.constants import HF_HOME
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS

from tests.harness.clients import StdioClient, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool
from tests.windows.launch import batch_file, end_and_see_none_left
from toolsearch.sharing.link import host_status


def test_two_servers_are_moved_found_called_ended_and_given_back(shop):
    weather = shop.server("weather", [tool("forecast", "Predicts the weather.")])
    bank = shop.server("bank", [tool("pay", "Sends money.")], at_start="stubborn")
    tools, home = shop.folder / "Program Files" / "nodejs", shop.folder / "Zoë"
    batch_file(tools / "npx.cmd")
    # A client passes on only these. The model's cache lies outside the throw-away home.
    env = {name: os.environ[name] for name in DEFAULT_INHERITED_ENV_VARS if name in os.environ}
    env |= {"USERPROFILE": str(home), "APPDATA": str(home / "Roaming"), "HF_HOME": HF_HOME}
    env |= {"LOCALAPPDATA": str(home / "Local"), "PATH": f"{tools};{env['PATH']}"}
    # Windows tells a program its own folders, whatever the variables say.
    ours = {f"TOOLSEARCH_{name}": str(home / name) for name in ("CONFIG", "INDEX", "STATE")}
    file = home / "Roaming" / "Claude" / "claude_desktop_config.json"
    file.parent.mkdir(parents=True)
    servers = {"weather": weather.entry, "bank": {**bank.entry, "command": "npx"}}
    file.write_text(json.dumps({"mcpServers": servers, "theme": "dark"}, indent=2), newline="\r\n")
    before = file.read_bytes()

    def run(*words):
        program = Path(sysconfig.get_path("scripts"), "toolsearch.exe")
        options = {"env": env | ours, "cwd": home, "input": b"", "timeout": 200}
        done = subprocess.run([program, *words], capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    run("install", "claude-desktop", "--yes")
    [(name, entry)] = json.loads(file.read_bytes())["mcpServers"].items()
    assert name == "toolsearch"

    for how in ("exit", "kill"):
        process = shop.spawn(
            [entry["command"], *entry["args"], "--mode", "true"],
            env=env | entry.get("env", {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        client = StdioClient(process).open()
        if how == "exit":
            until(lambda c=client: c.found("will it rain tomorrow")[:1] == ["weather__forecast"])
            assert host_status(ours["TOOLSEARCH_STATE"])["models"] == ["default"]
        assert value_of(client.call("weather__forecast"))["server"] == "weather"
        assert value_of(client.call("bank__pay", to="Zoë"))["arguments"] == {"to": "Zoë"}
        end_and_see_none_left(client, how, [weather, bank])
    until(lambda: host_status(ours["TOOLSEARCH_STATE"]) is None, "the host to end")

    run("uninstall", "claude-desktop", "--yes")
    assert file.read_bytes() == before
