"""Which program a command means, and that it ends with whoever started it."""

import shutil
import subprocess
import sys

import psutil
import pytest

from tests.harness.clients import StdioClient, refusal_of, value_of
from tests.harness.processes import interpreter_of
from tests.harness.waiting import until
from tests.windows.launch import batch_file, end_and_see_none_left
from toolsearch.sharing.link import host_status


def wrap(shop, command, server, *options):
    words = ["wrap", "--name", "one", "--index", str(shop.index), *options, "--", command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return StdioClient(shop.spawn([*shop.program, *words, *server.entry["args"]], **pipes)).open()


def test_a_command_is_looked_up_as_its_server_would_see_it(shop):
    node = shop.folder / "node & co"
    batch_file(node / "npx.cmd")
    (node / "npx").write_text("#!/bin/sh\n")
    (shop.folder / "npx.cmd").write_text("@exit 1\n")
    batch_file(shop.folder / "only-here.cmd")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", node / ".venv"], check=True)
    scripts = node / ".venv" / "Scripts"
    shutil.copy(scripts / "python.exe", scripts / "srv.exe")
    entries = {
        "relative": {"command": ".venv/Scripts/srv.exe", "cwd": str(node)},
        "whole": {"command": str(node / "npx")},
        "path": {"command": "npx", "env": {"Path": f'C:\\none;"{node}"'}},
        "shared": {"command": "npx", "env": {"Path": str(node)}, "shared": True},
    }
    for name, entry in entries.items():
        server = shop.server(name, entry=entry)
        # cmd.exe must take this argument as text.
        shop.entries[name]["args"][-1] = str(shutil.copy(server.path, node))
    shop.server("elsewhere", entry={"command": "./only-here", "cwd": str(node)})
    client = shop.connect()
    assert [value_of(client.call(f"{name}__work"))["server"] for name in entries] == [*entries]
    assert "was not found" in refusal_of(client.call("elsewhere__work"))
    psutil.Process(host_status(shop.env["TOOLSEARCH_STATE"])["pid"]).kill()


@pytest.mark.parametrize("how", ["exit", "kill"])
def test_a_wrapper_ends_a_batch_file_s_server_that_has_stopped_reading(shop, how):
    server = shop.server(at_start="stubborn", serial=True)
    batch_file(shop.folder / "npx.cmd")
    client = wrap(shop, str(shop.folder / "npx"), server)
    assert value_of(client.direct("work", text="é\r\n\x1a"))["arguments"] == {"text": "é\r\n\x1a"}
    client.start("tools/call", name="work", arguments={"do": "hold"})
    server.wait_for("tools/call", 2)
    client.start("tools/call", name="work", arguments={"more than a pipe holds": "x" * 2**20})
    end_and_see_none_left(client, how, [server])


def test_a_shared_server_outlives_its_first_window_and_ends_with_the_host(shop):
    server = shop.server(at_start="stubborn")
    command = batch_file(shop.folder / "npx.cmd")
    first, second = (wrap(shop, command, server, "--shared") for _ in range(2))
    assert value_of(first.direct("work", do="count")) == 1
    # As `taskkill /T` does.
    window = interpreter_of(first.process.pid)
    for process in [*window.children(recursive=True), window]:
        process.kill()
    assert value_of(second.direct("work", do="count")) == 2
    processes = [*map(psutil.Process, server.pids())]
    psutil.Process(host_status(shop.env["TOOLSEARCH_STATE"])["pid"]).kill()
    until(lambda: not any(process.is_running() for process in processes), "the server to end")
