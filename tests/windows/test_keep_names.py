"""`install --keep-names`, a call through the wrapper, and the way back."""

import os
import subprocess

from tests.harness.clients import StdioClient, value_of
from tests.harness.workshop import tool
from tests.install.inventories import replaying
from tests.windows.launch import batch_file


def test_a_batch_file_s_server_is_wrapped_called_and_given_back(home, shop):
    server = replaying(home.write(home.root / "inventory.json", {"tools": [tool("read")]}))
    node = home.root / "Program Files" / "nodejs"
    batch_file(node / "npx.cmd")
    home.give("codex", {"files": {**server, "command": "npx", "env": {"Path": str(node)}}})
    before = home.files()

    installed = home.run("install", "codex", "--keep-names", "--yes", "--json")
    assert [wrap["name"] for wrap in installed.json["wraps"]] == ["files"], installed.json["stays"]
    entry = home.servers("codex")["files"]
    inherited = {name: value for name, value in os.environ.items() if name != "PATH"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = shop.spawn([entry["command"], *entry["args"]], env=inherited | entry["env"], **pipes)
    client = StdioClient(process).open()
    assert list(client.tools()) == ["read"]
    assert value_of(client.direct("read"))["tool"] == "read"
    assert client.close() == 0

    assert home.run("uninstall", "codex", "--yes").code == 0
    assert home.files() == before
