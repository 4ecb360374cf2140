"""Keeps a folder that a release wrote as one text file, and lays it out again somewhere else.

A sample maps each file's path to its lines: SQL for a database, base64 for other binary files.
Whatever depends on the place, such as a folder or a port, is a `<placeholder>` in it.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import sqlite3
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

from tests.harness.workshop import SERVERS

RELEASES = [Path(__file__).with_name(name) for name in ("0.1.0-79dbae4", "0.1.0-0acc5cf")]
"""Oldest first. Two releases have one number, so a folder's name has the commit too."""
OWN_CLIENT = {"clientId": "admin", "clientSecret": "admin-secret", "scopes": ["read", "write"]}
LEARNED_QUERY = "announce the new release"
LARGE_RESULT = "".join(f"line {number}: é€\n" for number in range(200))
CLIENT_FILES = {"cursor": ".cursor/mcp.json", "codex": ".codex/config.toml"}
WRAPPED_FILES = {"claude-code": ".claude.json", "codex": ".codex/config.toml"}
_DATABASES, _BINARY = (".sqlite", ".sqlite3"), (".faiss", ".npz", ".npy")


def pack(release, name, folder, files, places):
    sample = {file.relative_to(folder).as_posix(): _lines(file) for file in sorted(files)}
    text = json.dumps(sample, indent=1)
    for placeholder, value in places.items():
        text = text.replace(value, f"<{placeholder}>")
    (release / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def unpack(release, name, folder, places):
    text = (release / f"{name}.json").read_text(encoding="utf-8")
    for placeholder, value in places.items():
        text = text.replace(f"<{placeholder}>", value)
    for path, lines in json.loads(text).items():
        file, content = folder / path, "".join(lines)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        if file.suffix in _DATABASES:
            with closing(sqlite3.connect(file)) as database:
                database.executescript(content)
        else:
            binary = file.suffix in _BINARY
            file.write_bytes(base64.b64decode(content) if binary else content.encode())


def provide_server(shop):
    """The index holds a digest of its server's command, so that command names no folder."""
    shutil.copy(SERVERS / "scripted.py", shop.folder)
    shop.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), shop.env["PATH"]])
    return {"command": "python", "args": ["-S", "scripted.py", "team.json"]}


def as_if_listed_here(shop):
    """A listing serves the folder that it was made in, and a sample is laid out in a new one."""
    with closing(sqlite3.connect(shop.index / "index.sqlite")) as database, database:
        ((salt,),) = database.execute("SELECT value FROM meta WHERE key = 'salt'")
        digest = hashlib.sha256(f"{salt}{json.dumps(str(shop.folder))}".encode()).hexdigest()
        database.execute("UPDATE listings SET folder = ?", [digest[:32]])


def oauth_places(notes):
    """The store's names are digests of the server's URL, here worked out as the release did."""
    context = json.dumps(["", "local", notes.url, None])
    return {
        "vault": hashlib.sha256(f"notes\0{notes.url}".encode()).hexdigest()[:32],
        "key": hashlib.sha256(context.encode()).hexdigest(),
        "server": notes.origin,
        "authority": notes.authority.origin,
    }


def install_places(root):
    return {
        "python": sys.executable,
        "scripts": sysconfig.get_path("scripts"),
        "servers": str(SERVERS),
        "root": str(root),
    }


def _lines(file):
    if file.suffix in _DATABASES:
        with closing(sqlite3.connect(file)) as database:
            return [_readable(statement) for statement in database.iterdump()]
    if file.suffix in _BINARY:
        return [base64.b64encode(file.read_bytes()).decode()]
    return file.read_bytes().decode().splitlines(keepends=True)


def _readable(statement):
    """Write a blob of JSON as text, so that its places can be found. SQL has no word `Inf`."""

    def as_text(blob):
        text = bytes.fromhex(blob[1]).decode().replace("'", "''")
        return f"CAST('{text}' AS BLOB)"

    return re.sub("X'(7B22[0-9A-F]*7D)'", as_text, statement).replace(",Inf)", ",9e999)")
