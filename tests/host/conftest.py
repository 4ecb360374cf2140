import contextlib
import json
from pathlib import Path

import psutil
import pytest

from tests.harness.waiting import is_running, until
from toolsearch.sharing.link import host_status


class Hosts:
    """The background hosts of one test's state folder."""

    def __init__(self, shop):
        self.state = Path(shop.env["TOOLSEARCH_STATE"])

    def status(self):
        return host_status(str(self.state))

    def pid(self):
        return until(self.status, "the host")["pid"]

    def address(self):
        [path] = (self.state / "host").glob("*.json")
        return path, json.loads(path.read_text())

    def processes(self):
        found = psutil.process_iter(["cmdline"])
        mine = (
            p for p in found if {"toolsearch.host", str(self.state)} <= set(p.info["cmdline"] or ())
        )
        return [process for process in mine if is_running(process.pid)]


@pytest.fixture
def hosts(shop):
    yield (hosts := Hosts(shop))
    shop.close()
    for process in hosts.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()
            process.terminate()
    until(lambda: not hosts.processes(), "the hosts to end")
    log = hosts.state / "host" / "host.log"
    assert not log.exists(), log.read_text()


@pytest.fixture
def shared(shop, hosts):
    shop.save(mode="false")
    return shop.server("one", entry={"shared": True})
