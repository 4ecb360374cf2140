"""A PostgreSQL of a test's own, on loopback, from what `.ci/install-services` installs."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.harness.waiting import PATIENCE, until
from tests.published.installed import TOOLS, clean_environment

PASSWORD = "hunter2-of-the-database"


def program(name):
    folders = [TOOLS / "services" / "bin", TOOLS / "services" / "sbin", *os.get_exec_path()]
    folders += ["/usr/sbin", *Path("/usr/lib/postgresql").glob("*/bin")]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found or pytest.skip(f"{name} is missing: run .ci/install-services")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self):
        self._psycopg = pytest.importorskip("psycopg", reason="install the postgres extra")
        initdb = Path(program("initdb")).resolve()
        self._program, self._names = initdb.with_name("postgres"), itertools.count()
        self.port, self.process = free_port(), None
        # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to be root.
        self._folder = Path(tempfile.mkdtemp(prefix="toolsearch-postgres-"))
        self._options = {"cwd": self._folder, "env": clean_environment(self._folder)}
        if os.geteuid() == 0:
            shutil.chown(self._folder, "nobody")
            self._options |= {"user": "nobody", "group": 65534, "extra_groups": []}
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        # With no locale the encoding is SQL_ASCII, the most awkward one.
        flags = "-D data -U owner -A scram-sha-256 --pwfile password --no-locale --no-sync"
        subprocess.run([initdb, *flags.split()], check=True, capture_output=True, **self._options)

    @property
    def url(self):
        return f"postgresql://owner:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def new_index(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name = f"index_{next(self._names)}"
        self.query(self.url, f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def query(self, url, statement):
        with self._psycopg.connect(url, autocommit=True, client_encoding="UTF8") as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        if self.process is None:
            flags = f"-D data -F -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
            with (self._folder / "log").open("ab") as log:
                command = [self._program, *flags.split()]
                self.process = subprocess.Popen(command, stderr=log, **self._options)
            until(self._answers, "PostgreSQL")

    def stop(self):
        if self.process is not None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(PATIENCE)
            self.process = None

    @contextlib.contextmanager
    def frozen(self):
        """Its connections stay open, and nothing is answered."""
        leader = psutil.Process(self.process.pid)
        leader.suspend()
        family = leader.children()
        try:
            for child in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in (*family, leader):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        with contextlib.suppress(self._psycopg.OperationalError):
            return self.query(self.url, "SELECT 1")
        return None


@pytest.fixture(scope="session")
def cluster():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def postgres(cluster):
    """Running, even if the test before has stopped it."""
    cluster.start()
    return cluster
