"""The set-up as seen from one folder: which files hold servers, and which clients get each.

This is only the data. `install/discovery.py` finds it, and `config/load.py` makes a `Config` of it.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import field

from toolsearch.config.record import Record

NO_CLIENT = "your config"
"""In `Setup.ambiguous`, it stands for an entry that no client gets."""


class Source(Record, frozen=True):
    """A file that servers are read from."""

    secret_fields = ("wrapped", "variables")

    path: Path
    project: Path | None = None
    """The working folder of a project's servers. None for the user's."""
    clients: tuple[str, ...] = ()
    """The clients that it is read for."""
    wrapped: Mapping[str, Any] | None = None
    """For a client's own file: its wrapped servers, as entries. Nothing else in it is read."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What those clients add to the environment."""


class Placement(Record, frozen=True):
    """Where one server's entry is, and who gets the server."""

    name: str
    kind: Literal["proxied", "wrapped", "outside"]
    file: Path
    project: Path | None = None
    clients: tuple[str, ...] = ()
    """By the names that `install` takes. Empty for a server that only commands and Python get."""
    also: tuple[str, ...] = ()
    """Other clients that get it, since they read a file of those clients."""
    note: str = ""
    """A sentence for the user, if the entry needs attention."""
    keys: tuple[str, ...] = ()
    """For a wrapped server, the way to its entry in `file`."""
    off_list: tuple[Path, tuple[str, ...]] | None = None
    """The list of names that switches it off, for a client that has no such key in an entry."""
    can_pin: bool = True


class Connection(Record, frozen=True):
    """A client that uses toolsearch in this folder."""

    client: str
    title: str
    proxied: bool
    wraps: bool
    problem: str = ""
    """Why the client cannot start what was installed, with the next step."""


class Setup(Record, frozen=True):
    """Every server that the user has here, whether behind the proxy, wrapped or outside."""

    sources: tuple[Source, ...] = ()
    """From the lowest precedence to the highest."""
    index: str | None = None
    """The clients' index. None is the default one."""
    project: Path | None = None
    servers: tuple[Placement, ...] = ()
    """A name stands once for each file whose entry is in force, for some client or for commands."""
    connections: tuple[Connection, ...] = ()
    ambiguous: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By name, the clients that have different servers, or different rules, under that name."""
    notices: tuple[str, ...] = ()
    """Files that could not be read."""
    find_again: Callable[[], "Setup"] | None = None
    """None where the user named the files, and so there is nothing to find."""

    @classmethod
    def of_files(cls, paths: Iterable[Path]) -> "Setup":
        return cls(tuple(map(Source, paths)))

    @property
    def files(self) -> tuple[Path, ...]:
        """The proxy's own config files."""
        return tuple(source.path for source in self.sources if source.wrapped is None)

    @property
    def outside(self) -> list[Placement]:
        """The servers that a client starts by itself. No command starts them."""
        return [server for server in self.servers if server.kind == "outside"]

    def placements(self, name: str) -> list[Placement]:
        """The entries of a proxied or wrapped server."""
        return [s for s in self.servers if s.name == name and s.kind != "outside"]

    @property
    def wrapped(self) -> set[str]:
        """The servers that some client calls through a wrapper, which keeps no history."""
        return {server.name for server in self.servers if server.kind == "wrapped"}

    def clients_of(self, name: str) -> list[str]:
        found = self.placements(name)
        return list(dict.fromkeys(c for server in found for c in (*server.clients, *server.also)))
