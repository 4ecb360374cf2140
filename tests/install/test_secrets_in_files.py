"""No command writes a secret where git or another user would get it."""

import pytest

from toolsearch.config.edit.document import Document
from toolsearch.install.proxy_config import possible_secrets

KEYED = {"command": "db-server", "env": {"TOKEN": "s3cret"}}
ADDED = [
    ["--env", "TOKEN=s3cret", "--", "db"],
    ["https://db.invalid/mcp", "--header", "X-Key: s3cret"],
    ["https://db.invalid/mcp?k=s3cret"],
    ["--", "db", "--api-key", "s3cret"],
    ["--", "db", "postgres://me:s3cret@db.invalid"],
    ["--", "db", "sk-s3cret-4f9a0c"],
    ["https://db.invalid/s/s3cret9Xq2LmZ7pW4vK8tB1/mcp"],
    ["--env", "TOKEN=${TOKEN:-s3cret}", "--", "db"],
    ["--env", "DB=s3cret", "--", "db"],
    ["--env", "PASSWORD=s3cret!$ECRET", "--", "db"],
]


@pytest.mark.posix
@pytest.mark.parametrize("words", ADDED)
def test_add_leaves_the_config_to_its_owner_alone(home, words):
    home.write(home.config, {"mcpServers": {}}).chmod(0o644)
    assert home.run("add", "db", "--no-check", *words).code == 0
    assert home.config.stat().st_mode & 0o777 == 0o600


def test_add_puts_no_secret_into_a_tracked_config_unasked(home):
    config = home.write(home.project / "ours.json", {"mcpServers": {}})
    home.track(config)
    add = ("add", "--no-check", "--config", config)
    for words in ADDED:
        assert "git tracks it" in home.run(*add, "db", *words).err
    assert home.run(*add, "a", "--env", "TOKEN=${TOKEN}", "--", "keycloak-mcp", "-v").code == 0
    assert "s3cret" not in config.read_text()
    assert home.run(*add, "b", "--tracked", *ADDED[0]).code == 0


@pytest.mark.posix
def test_uninstall_makes_a_file_private_only_when_it_brings_a_new_secret(home):
    path = home.give("cursor", {"db": KEYED})
    path.chmod(0o644)
    home.install("cursor")
    home.uninstall("cursor")
    assert path.stat().st_mode & 0o777 == 0o644
    home.install("cursor")
    rotated = Document.read(home.config).put(("mcpServers", "db", "env", "TOKEN"), "newer")
    home.write(home.config, rotated.text)
    home.uninstall("cursor")
    assert ("newer" in path.read_text(), path.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize(
    "command", [["uninstall"], ["install", "--keep-names", "--force", "db"]], ids=" ".join
)
def test_servers_do_not_go_back_into_a_file_that_git_has_come_to_track(home, command):
    path = home.give("claude-code", {"db": KEYED}, project=True)
    home.install("claude-code")
    home.track(path)
    before = home.files()
    result = home.run(*command, "claude-code", "--yes")
    assert (result.code, "git tracks it" in result.err, home.files()) == (1, True, before)
    assert home.run(*command, "claude-code", "--yes", "--tracked").code == 0
    assert "s3cret" in path.read_text()


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "npx", "args": ["-y", "@playwright/mcp@latest", "--token-file", "./a/token"]},
        {"command": "db-server", "env": {"LOG_LEVEL": "verbose", "TOKEN": "${DB_TOKEN:-}"}},
        {"command": "docker", "args": ["run", "-e", "DB_TOKEN", "db", "pg://me:${PW}@db.invalid"]},
        {"type": "http", "url": "https://db.invalid", "headers": {"Authorization": "Bearer ${T}"}},
    ],
)
def test_a_server_with_no_secret_goes_back_into_a_tracked_file(home, entry):
    path = home.give("claude-code", {"db": entry}, project=True)
    before = path.read_bytes()
    home.install("claude-code")
    assert path.read_bytes() != before
    home.track(path)
    assert home.run("uninstall", "claude-code", "--yes").code == 0
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("client", "entry"),
    [
        ("zed", {"command": {"path": "db-server", "env": KEYED["env"]}}),
        ("cline", {"transport": {"type": "stdio", **KEYED}}),
        ("cline", {"url": "https://db.invalid", "oauthClient": {"clientSecret": "s3cret"}}),
    ],
)
def test_a_secret_is_found_where_a_client_nests_it(home, client, entry):
    path = home.give(client, {"db": entry})
    home.install(client)
    assert "s3cret" not in path.read_text()
    home.project = path.parent
    home.track(path)
    assert "git tracks it" in home.run("uninstall", client, "--yes").err
    assert "s3cret" not in path.read_text()


def test_a_token_beside_the_url_is_a_secret_and_the_name_of_its_variable_is_not():
    entry = {"url": "https://db.invalid", "bearer_token_env_var": "DB_TOKEN"}
    assert not possible_secrets(entry)
    assert possible_secrets(entry | {"bearer_token": "s3cret"}) == {"s3cret"}
