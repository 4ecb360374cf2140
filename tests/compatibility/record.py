"""How `0.1.0/` was made. With that release's package in RELEASE, from the root of this checkout:

    PYTHONPATH=RELEASE python -P -c "import sys, toolsearch; sys.path.insert(0, '.'); \\
        import tests.compatibility.record as record; record.main()"

Never record a release again to make a test pass. A later release gets a folder of its own.
"""

import json
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from unittest import mock

import toolsearch
from tests.compatibility import interface, samples
from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import User
from tests.harness.workshop import Workshop, replayed, tool, write_json
from tests.serve.http.issuer import Issuer

PACKAGE_ROOT = str(Path(toolsearch.__file__).parents[1])
_CURSOR = """{
  // Work servers
  "mcpServers": {
    "notes": {"command": COMMAND, "args": ARGS, "env": {"WHO": "Zoë"}}, // mine
  },
}
"""
_CODEX = (
    "model = 'small'   # mine\r\n\r\n[mcp_servers.notes]\r\ncommand = COMMAND\r\nargs = ARGS\r\n"
)
# As in the tests of `install`, the clients' system-wide settings are out of reach.
_IN_A_ROOT = (
    "import pathlib, toolsearch.clients.places as places, toolsearch.cli.main as cli; "
    "places.SYSTEM = pathlib.Path.cwd(); cli.main()"
)


def files_in(*folders):
    found = (path for folder in folders for path in folder.rglob("*"))
    return [p for p in found if p.is_file() and not p.name.endswith(("lock", "-wal", "-shm"))]


def index(folder):
    tools = [
        tool("create_release", "Publish a release of the software."),
        tool("list_teams", "List the teams of the organisation."),
        tool("post", "Write in a chat channel."),
    ]
    with closing(Workshop(folder)) as shop:
        entry = samples.provide_server(shop) | {"onChange": "hold"}
        server = shop.server("team", [*tools, tool("erase", "Erase a draft.")], entry)
        shop.save(mode=True, maxResultTokens=200)
        shop.run("index")
        server.change(tools=[*tools, tool("erase", "Erase every draft.")])
        shop.run("index")
        client = shop.connect()
        assert client.found(samples.LEARNED_QUERY)[0] != "team__post"
        result = {"content": [{"type": "text", "text": samples.LARGE_RESULT}]}
        client.call("team__post", do="return", result=result)
        client.close()
    samples.pack("index", folder, [shop.config, server.path, *files_in(shop.index)], {})


def oauth(folder):
    with Authority() as authority, Notes(authority) as notes:
        authority.lifetime = 100 * 365 * 24 * 3600
        user = User(folder)
        user.environment["PYTHONPATH"] = PACKAGE_ROOT
        user.add(notes)
        user.log_in()
        # The authority's own records, so that a later one can stand in for it.
        issued = {
            kind: {key: record.model_dump(mode="json") for key, record in records.items()}
            for kind in ("clients", "access", "refresh")
            for records in [getattr(authority, kind)]
        }
        (record := user.home / "authority.json").write_text(json.dumps(issued, indent=1))
        files = [user.config, record, *files_in(user.state / "oauth")]
        samples.pack("oauth", user.home, files, samples.oauth_places(notes))


def install(root):
    home, ours = root / "home", root / "ours"
    write_json(root / "notes.json", {"tools": [tool("find")]})
    entry = replayed(root / "notes.json")
    env = {f"TOOLSEARCH_{name.upper()}": str(ours / name) for name in ("index", "state")}
    env |= {"TOOLSEARCH_CONFIG": str(ours / "config.json"), "HOME": str(home)}
    env |= {"PYTHONPATH": PACKAGE_ROOT, "HF_HUB_OFFLINE": "1"}
    for client, text in (("cursor", _CURSOR), ("codex", _CODEX)):
        text = re.sub("COMMAND|ARGS", lambda word: json.dumps(entry[word[0].lower()]), text)
        for place in (home, root / "before"):
            file = place / samples.CLIENT_FILES[client]
            file.parent.mkdir(parents=True)
            file.write_bytes(text.encode())
        command = [sys.executable, "-c", _IN_A_ROOT, "install", client, "--yes", "--scope=user"]
        subprocess.run(command, cwd=root, env=env, check=True)
    files = [ours / "config.json", *files_in(home, root / "before", ours / "state" / "installs")]
    samples.pack("install", root, files, samples.install_places(root))


def public_interface(folder):
    with Issuer() as issuer, closing(Workshop(folder)) as shop:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        lines = [*interface.commands(), *interface.exports()]
        lines += interface.tools_and_routes(shop, issuer)
        issuer.shutdown()
    (samples.RELEASE / "interface.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def config_keys(folder):
    """`every-key.json` is written by hand. Check that it has each key that the release reads."""
    from toolsearch.config.load import load_config
    from toolsearch.config.section import Section

    def general(path):
        return re.sub(r"^(mcpServers|servers)\.[^.]+", "SERVER", ".".join(filter(None, path)))

    text = (samples.RELEASE / "every-key.json").read_text(encoding="utf-8")
    (folder / "config.json").write_text(text, encoding="utf-8")
    (folder / "keys.env").write_text("B=2", encoding="utf-8")
    with mock.patch.object(Section, "raw", autospec=True, side_effect=Section.raw) as raw:
        assert not load_config([folder / "config.json"], client="codex").problems
    read = {general([call.args[0]._path, call.args[1]]) for call in raw.call_args_list}
    missing = read - set(map(general, interface.config_keys(json.loads(text))))
    assert not missing, missing


def main():
    assert Path(PACKAGE_ROOT) != Path(__file__).parents[2], "This is not the release's package."
    for record in (config_keys, public_interface, index, oauth, install):
        with tempfile.TemporaryDirectory() as folder:
            record(Path(folder))
