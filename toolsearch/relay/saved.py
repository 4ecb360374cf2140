"""The relay's saved listings: a small file each, so that reading one needs no database.

A file's path is `SERVER/SALT/LAUNCH-FOLDER-ERA-CAPABILITIES`. Launch settings hold secrets, so the
name has only salted hashes. The first line is a header, and each later one is a list as JSON text,
which an idle relay passes on unparsed.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from _blake2 import blake2b  # `hashlib` would load OpenSSL.

from toolsearch.files import remove, write_atomically
from toolsearch.protocol.plain import Json
from toolsearch.relay.launch import Launch
from toolsearch.relay.wire import Raw, Request, dumps, loads

_STALE_SECONDS = 24 * 3600
_MAX_FILES_A_SERVER = 64


class Listing:
    """What a server answered to one client's handshake, and what it listed."""

    def __init__(self, version: str, opening: Json, lists: dict[str, Raw]) -> None:
        self.version, self.opening = version, opening
        """The revision that the client asked for, and the handshake's result."""
        self.lists = lists
        """By method, all pages as one array. Only the server can give a list that is absent."""
        self.refusals: Json = {}
        """By revision, the error that a legacy server gave to `server/discover`."""
        self.portable = False
        """The server's command named nothing in the folder where it was listed."""
        self.saved_at = time.time()

    @property
    def is_stale(self) -> bool:
        return abs(time.time() - self.saved_at) > _STALE_SECONDS

    def opening_for(self, hello: Request) -> Json | None:
        """None where only the server can say whether it speaks the client's revision."""
        if hello.modern:
            return self.opening if hello.version == self.version else None
        answered = str(self.opening.get("protocolVersion"))
        if hello.version == self.version or answered < min(self.version, hello.version):
            return self.opening
        if hello.version <= answered:
            return {**self.opening, "protocolVersion": hello.version}
        return None


class SavedListings:
    """The listings of one launch. A file that cannot be read or written costs only a start."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._home = os.path.join(launch.listings, _digest("", launch.name))

    def find(self, modern: bool | None = None, capabilities: Json | None = None) -> Listing | None:
        """This folder's listing of that era, or of either. One for these capabilities is preferred.

        One command line may be another program in each project, with names that are private. So
        other folders' listings count only if two are portable, and all are the same.
        """
        try:
            place = self._place()
            launch, here, era, able = self._key(place, bool(modern), capabilities or {})
            rows = []
            for name in os.listdir(place):
                parts, path = name.split("-"), os.path.join(place, name)
                if len(parts) == 4 and parts[0] == launch and (modern is None or parts[2] == era):
                    own = capabilities is not None and parts[3] == able
                    rows.append((own, os.path.getmtime(path), parts[1], path))
            by_folder = {folder: path for _, _, folder, path in sorted(rows)}
            if here in by_folder:
                return _read(by_folder[here])
            found = [_read(path) for path in by_folder.values()] if len(by_folder) > 1 else []
        except (OSError, ValueError, LookupError, TypeError):
            return None
        offers = {(dumps(each.opening.get("instructions")), *each.lists.values()) for each in found}
        agreed = len(offers) == 1 and sum(each.portable for each in found) > 1
        return max(found, key=lambda each: each.saved_at) if agreed and self._portable() else None

    def save(self, hello: Request, listing: Listing) -> None:
        header = {key: getattr(listing, key) for key in ("version", "opening", "refusals")}
        header |= {"portable": self._portable(), "lists": [*listing.lists]}
        with contextlib.suppress(OSError):
            place = self._place(make=True)
            name = "-".join(self._key(place, hello.modern, hello.capabilities))
            content = "\n".join([dumps(header), *listing.lists.values(), ""]).encode()
            write_atomically(os.path.join(place, name), content, private=True, sync=False)
            paths = sorted((entry.path for entry in os.scandir(place)), key=os.path.getmtime)
            for path in paths[:-_MAX_FILES_A_SERVER]:
                os.remove(path)

    def forget(self, *, everywhere: bool) -> None:
        """Drops this folder's listings, or those of all, so that the next relay asks the server."""
        with contextlib.suppress(OSError):
            place = self._place()
            launch, here, *_ = self._key(place, False, {})
            for name in os.listdir(place):
                if name.startswith(launch if everywhere else f"{launch}-{here}"):
                    remove(os.path.join(place, name))

    def _place(self, *, make: bool = False) -> str:
        """The salt is a folder's name. If two relays make one at once, both then take the least."""
        if make:
            os.makedirs(self._home, 0o700, exist_ok=True)
        salts = [name for name in os.listdir(self._home) if name.isalnum()]
        if make and not salts:
            os.mkdir(os.path.join(self._home, os.urandom(8).hex()))
            return self._place()
        return os.path.join(self._home, min(salts, default="none"))

    def _key(self, place: str, modern: bool, capabilities: Json) -> list[str]:
        launch, salt = self._launch, os.path.basename(place)
        settings = [launch.words, launch.env, launch.has_cwd and launch.folder]
        era = "modern" if modern else "legacy"
        return [
            _digest(salt, settings),
            _digest(salt, launch.folder),
            era,
            _digest(salt, capabilities),
        ]

    def _portable(self) -> bool:
        from toolsearch.child.folders import names_something_in

        launch = self._launch
        return not names_something_in(launch.folder, [*launch.words, *launch.env.values()])


def _read(path: str) -> Listing:
    with open(path, encoding="ascii") as file:
        first, *lists, end = file.read().split("\n")
    header = loads(first)
    if end or not all(text.startswith("[") and text.endswith("]") for text in lists):
        raise ValueError("the file is damaged")
    by_method = dict(zip(header["lists"], map(Raw, lists), strict=True))
    listing = Listing(header["version"], dict(header["opening"]), by_method)
    listing.refusals, listing.portable = dict(header["refusals"]), bool(header["portable"])
    listing.saved_at = os.path.getmtime(path)
    return listing


def _digest(salt: str, value: object) -> str:
    text = salt + json.dumps(value, sort_keys=True)
    return blake2b(text.encode(), digest_size=8).hexdigest()
