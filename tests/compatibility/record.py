"""Records the newest of `samples.RELEASES`. With its package in RELEASE, from this checkout's root:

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
from tests.store.programs import free_port

RELEASE = samples.RELEASES[-1]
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
_CLAUDE_CODE = '{"theme": "dark", "mcpServers": {"notes": {"command": COMMAND, "args": ARGS}}}\n'
# As in the tests of `install`, the clients' system-wide settings are out of reach.
_IN_A_ROOT = (
    "import pathlib, toolsearch.install.client_files as places, toolsearch.cli.main as cli; "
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
        # One call may be a stray one, so it takes a second to lift the tool.
        client.found(samples.LEARNED_QUERY)
        client.call("team__post")
        client.close()
        client = shop.connect()
        assert client.found(samples.LEARNED_QUERY)[0] == "team__post"
        client.close()
    samples.pack(RELEASE, "index", folder, [shop.config, server.path, *files_in(shop.index)], {})


def oauth(folder, name="oauth", **settings):
    with Authority() as authority, Notes(authority) as notes:
        authority.lifetime = 100 * 365 * 24 * 3600
        user = User(folder)
        user.environment["PYTHONPATH"] = PACKAGE_ROOT
        if settings:
            settings["callbackPort"] = port = free_port()
            redirect_uri = f"http://localhost:{port}/callback"
            authority.enrol(settings["clientId"], settings["clientSecret"], redirect_uri)
        user.add(notes, **settings)
        user.log_in()
        # The authority's own records, so that a later one can stand in for it.
        issued = {
            kind: {key: record.model_dump(mode="json") for key, record in records.items()}
            for kind in ("clients", "access", "refresh")
            for records in [getattr(authority, kind)]
        }
        (record := user.home / "authority.json").write_text(json.dumps(issued, indent=1))
        files = [user.config, record, *files_in(user.state / "oauth")]
        samples.pack(RELEASE, name, user.home, files, samples.oauth_places(notes))


def oauth_with_own_client(folder):
    oauth(folder, "oauth-own-client", **samples.OWN_CLIENT)


def wrapped(root):
    install(root, "wrapped", samples.WRAPPED_FILES, "--keep-names")


def install(root, name="install", client_files=samples.CLIENT_FILES, *options):
    home, ours = root / "home", root / "ours"
    write_json(root / "notes.json", {"tools": [tool("find")]})
    entry = replayed(root / "notes.json")
    env = {f"TOOLSEARCH_{name.upper()}": str(ours / name) for name in ("index", "state")}
    env |= {"TOOLSEARCH_CONFIG": str(ours / "config.json"), "HOME": str(home)}
    env |= {"PYTHONPATH": PACKAGE_ROOT, "HF_HUB_OFFLINE": "1"}
    for client, path in client_files.items():
        text = {"cursor": _CURSOR, "codex": _CODEX, "claude-code": _CLAUDE_CODE}[client]
        text = re.sub("COMMAND|ARGS", lambda word: json.dumps(entry[word[0].lower()]), text)
        for place in (home, root / "before"):
            file = place / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
        command = [sys.executable, "-c", _IN_A_ROOT, "install", client, "--yes", "--scope=user"]
        subprocess.run([*command, *options], cwd=root, env=env, check=True)
    files = [*ours.glob("*.json"), *files_in(home, root / "before", ours / "state" / "installs")]
    samples.pack(RELEASE, name, root, files, samples.install_places(root))


def public_interface(folder):
    with Issuer() as issuer, closing(Workshop(folder)) as shop:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        lines = [*interface.commands(), *interface.exports()]
        lines += interface.tools_and_routes(shop, issuer)
        issuer.shutdown()
    (RELEASE / "interface.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def config_keys(folder):
    """`every-key.json` is not generated. Check that it has each key that the release reads."""
    from toolsearch.config.load import load_config
    from toolsearch.config.reader import ConfigObject

    def general(path):
        return re.sub(r"^(mcpServers|servers)\.[^.]+", "SERVER", ".".join(filter(None, path)))

    text = (RELEASE / "every-key.json").read_text(encoding="utf-8")
    (folder / "config.json").write_text(text, encoding="utf-8")
    (folder / "keys.env").write_text("B=2", encoding="utf-8")
    with mock.patch.object(ConfigObject, "raw", autospec=True, side_effect=ConfigObject.raw) as raw:
        assert not load_config([folder / "config.json"], client="codex").problems
    read = {general([call.args[0]._path, call.args[1]]) for call in raw.call_args_list}
    missing = read - set(map(general, interface.config_keys(json.loads(text))))
    assert not missing, missing


def main():
    assert Path(PACKAGE_ROOT) != Path(__file__).parents[2], "This is not the release's package."
    for record in (
        config_keys,
        public_interface,
        index,
        oauth,
        oauth_with_own_client,
        install,
        wrapped,
    ):
        with tempfile.TemporaryDirectory() as folder:
            record(Path(folder))
