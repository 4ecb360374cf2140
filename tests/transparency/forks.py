"""Starts the program by forking a process that has imported it, which spares its imports.

Each fork is a whole run of the program, with its own arguments, folder, variables and pipes.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import psutil

_IMPORTED = (
    *(f"toolsearch.cli.{name}" for name in ("main", "commands", "serve")),
    *(f"toolsearch.relay.{name}" for name in ("command", "child", "session", "shared")),
    *("toolsearch.serve.stdio", "toolsearch.serve.http.run", "toolsearch.index.ranker"),
    *(f"toolsearch.downstream.{name}" for name in ("connection", "supervisor")),
    *(
        "toolsearch.downstream.transports.shared",
        "toolsearch.proxy.search.ahead",
        "toolsearch.proxy.search.build",
        "toolsearch.proxy.search.sections",
        "toolsearch.index.embedders.hub",
    ),
    *("tests.transparency.python_host", "platformdirs", "rapidfuzz", "uvicorn.lifespan.off"),
)


def spawn(words, folder, variables, log):
    """`python -m WORDS` as a process of its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
    return subprocess.Popen([sys.executable, "-m", *words], cwd=folder, env=variables, **pipes)


class Fork(psutil.Process):
    def __init__(self, pid, stdin, stdout):
        super().__init__(pid)
        self.stdin, self.stdout = open(stdin, "wb"), open(stdout, "rb")  # noqa: SIM115


class Forks:
    def __init__(self):
        self._socket, theirs = socket.socketpair()
        self._turn = threading.Lock()
        with theirs:
            self._parent = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=theirs,
                cwd=Path(__file__).parents[2],
                env={"OPENBLAS_NUM_THREADS": "1"},  # A thread would not survive a fork.
            )

    def spawn(self, words, folder, variables, log):
        """As the module's `spawn`."""
        (child_in, stdin), (stdout, child_out) = os.pipe(), os.pipe()
        order = json.dumps([words, str(folder), variables]).encode()
        with self._turn:
            socket.send_fds(self._socket, [order], [child_in, child_out, log.fileno()])
            pid = int(self._socket.recv(20))
            fork = Fork(pid, stdin, stdout)
        os.close(child_in)
        os.close(child_out)
        return fork

    def close(self):
        self._socket.close()
        self._parent.wait()


def _serve():
    for name in _IMPORTED:
        with contextlib.suppress(ImportError):  # A fork imports whatever else it needs.
            importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, _reap)
    orders = socket.socket(fileno=os.dup(0))
    while True:
        order, descriptors, _, _ = socket.recv_fds(orders, 2**16, 3)
        if not order:
            return
        if not (pid := os.fork()):
            orders.close()
            _become(*json.loads(order), descriptors)
        orders.send(b"%d" % pid)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become(words, folder, variables, descriptors):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # Python's own stream objects remember what kind of file they were opened on.
    sys.stdin, sys.stdout, sys.stderr = map(os.fdopen, range(3), "rww")
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = words
    sys.modules.pop(words[0], None)
    try:
        runpy.run_module(words[0], run_name="__main__")
    except SystemExit:
        pass
    except BaseException:
        traceback.print_exc()
    # What Python does at its exit, but for freeing every module, which takes most of the time.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
