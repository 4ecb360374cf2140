"""Servers that are started through a batch file, and their end."""

import sys

from tests.harness.processes import children_of, interpreter_of
from tests.harness.waiting import PATIENCE, until


def batch_file(path):
    """Passes its arguments to Python, as `npx.cmd` does to Node."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'@echo off\n"{sys.executable}" %*\n')
    return str(path)


def end_and_see_none_left(client, how, servers):
    """Ends the client's process by an "exit" or a "kill"."""
    ours = interpreter_of(client.process.pid)
    # The journals also have the ids of earlier runs, which Windows soon gives to other processes.
    family = children_of(ours, recursive=True)
    assert {server.pids()[-1] for server in servers} <= {process.pid for process in family}
    if how == "exit":
        assert client.close() == 0
    else:
        ours.kill()
        client.process.wait(PATIENCE)
    until(lambda: not any(process.is_running() for process in family), "every process to end")
