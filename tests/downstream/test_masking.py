"""Secrets are masked in whatever form a config holds them, and ordinary words are not."""

import base64
import json
import shlex
import sys
from urllib.parse import quote, quote_plus

import pytest

from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.downstream.masking import Masker, config_masker

WEAK = "tulip77x"
"""Only its place in an argument shows that it is a secret."""
KEY = "q7Zp2LxV9mRt4KbW8cNd"
BASIC = base64.b64encode(f"ann:{WEAK}".encode()).decode()


def config_of(entries, variables=None, **settings):
    document = {"mcpServers": entries, "toolSearch": settings}
    return load_config(document, environment=Environment(variables=variables or {}))


def masker_for(*args):
    return Masker(config_of({"one": {"command": "npx", "args": list(args)}}).servers["one"])


@pytest.mark.parametrize(
    "line",
    [
        "--header 'X-API-Key: %s'",
        "--header 'X-Tenant:%s'",
        "'--header=Authorization: Token %s'",
        "-H 'Cookie: theme=dark; sid=%s'",
        "-HX-Api-Key:%s",
        "--headers X-Api-Key %s",
        '--headers \'{"X-Team": "%s"}\'',
        "--api-key %s",
        "--password=%s",
        "-p%s",
        "-u ann:%s",
        "-e TOKEN=%s image",
        "--env=ANYTHING=%s",
        "DB_PASS=%s server",
        "https://example.com/mcp?a=1&k=%s",
        "--url=https://example.com/mcp#access_token=%s",
        "https://%s@example.com/mcp",
        "postgresql://ann:%s@db:5432/shop",
        "redis://:%s@db",
        "'ann:%s@tcp(db:3306)/shop'",
        "ann/%s@db:1521/shop",
        "jdbc:oracle:thin:ann/%s@db:1521:shop",
        "'jdbc:sqlserver://db;user=ann;password=%s;encrypt=true'",
        "'Server=db;User Id=ann;Pwd=%s;'",
        "'host=db password=%s user=ann'",
        '--config \'{"db": [{"apiKey": "%s"}]}\'',
        '\'--config={"args": ["--token", "%s"]}\'',
        "-c 'export API_TOKEN=%s; exec server'",
        "-c 'cd /srv && server --token %s; echo done'",
        "-c 'server --header \"X-Team: %s\" | tee log'",
        "-c \"sh -c 'server --secret %s'\"",
    ],
)
def test_a_secret_is_masked_in_any_form_of_argument(line):
    args = shlex.split(line % WEAK)
    mask = masker_for(*args)
    assert mask(f"refused {WEAK}.") == "refused ***."
    for echo in (" ".join(args), json.dumps(args), quote(" ".join(args))):
        assert WEAK not in mask(echo)


@pytest.mark.parametrize("line", ["%s", "-k %s", "--licence=%s", "https://example.com/s/%s/mcp"])
@pytest.mark.parametrize("key", [KEY, "0b9e4c1a-77d2-4f0e-9a3b-5c6d7e8f9a0b", "sk-live-abcdef"])
def test_a_key_that_nothing_labels_is_masked(line, key):
    assert masker_for(*(line % key).split())(f"bad key {key}") == "bad key ***"


def test_basic_credentials_are_masked_encoded_and_decoded():
    for args in ([f"--header=Authorization: Basic {BASIC}"], [f"https://ann:{WEAK}@example.com"]):
        assert masker_for(*args)(f"{BASIC} {WEAK}") == "*** ***"


def test_an_escaped_echo_is_masked():
    secret = 'pä/ss "w&rd\\+😀1'
    echoes = [secret, quote(secret), quote_plus(secret), quote(quote(secret, safe=""))]
    echoes += [json.dumps(secret, ensure_ascii=flag)[1:-1] for flag in (True, False)]
    echoes += [json.dumps(echoes[-1])[1:-1], echoes[-1].replace("/", r"\/").replace("&", r"\u0026")]
    held = (["--token", secret], [f"db://ann:{quote(secret, safe='')}@db"])
    for args in (*held, [json.dumps({"password": secret})]):
        assert {masker_for(*args)(f"<{echo}>") for echo in echoes} == {"<***>"}


@pytest.mark.parametrize(
    "line",
    [
        "-y @modelcontextprotocol/server-filesystem@2025.8.21 /home/ann/3f9a8c7d6e1b/notes",
        "--no-auth mcp-neo4j-cypher --oauth @auth0/auth0-mcp-server awslabs.s3tables-mcp-server",
        "--token-file /run/secrets/token --key ~/.ssh/id_ed25519 --auth-mode browser",
        "--from git+https://example.com/ann/oauth2-server@3f9a8c7d6e1b#subdirectory=servers run",
        "https://example.com/mcp-server-kubernetes-1.12.3.tgz --max-tokens 100000",
        "run -e GITHUB_TOKEN ghcr.io/github/github-mcp-server -p 8080:8080 -u 1000:1000",
        "mcp/postgres@sha256:3f9a8c7d6e1b dist/index.3f9a8c7d.js --keyword invoices",
        "-c 'cd /srv/token-service && exec python3.12 -m secret_santa.server'",
    ],
)
def test_paths_and_packages_are_left(line):
    assert masker_for(*shlex.split(line))(line) == line


def test_a_password_that_is_a_word_is_left_inside_a_name():
    mask = masker_for("@example/server-postgres", "postgresql://ann:postgres@db")
    said = "@example/server-postgres: postgresql refused the password "
    assert mask(f"{said}postgres") == f"{said}***"
    assert mask("GET /keys/postgres/mcp") == "GET /keys/***/mcp"
    assert masker_for("-e", "STAGE=production")("/srv/production/a") == "/srv/production/a"


def test_a_failing_server_that_prints_its_arguments_shows_no_key(shop):
    failing = "import sys; sys.exit(f'cannot start with {sys.argv[1:]}')"
    args = ["-c", failing, "--header", f"X-API-Key: {WEAK}", f"https://example.com/mcp?k={KEY}"]
    shop.entries["one"] = {"command": sys.executable, "args": args}
    shop.save(mode="true")
    said = json.dumps(shop.connect().call("one__work")) + shop.run("status", "one").stdout
    assert "'X-API-Key: ***', 'https://example.com/mcp?k=***'" in said
    assert [secret for secret in (WEAK, KEY) if secret in said] == []


def test_a_query_loses_every_secret_of_the_config_and_no_harmless_value():
    harmless = ["production", "ap-southeast-2", "acme-shop-482913", "MyProject2024", "gpt-4o-mini"]
    harmless += ["Europe/Berlin", "ann@example.com", "https://example.com/api", "/srv/data"]
    keys = [KEY, "3f9a8c7d6e1b4a20", "Tr0ub4dor&3", "my-secret-value", "/k3JHd8aQZ/p0" * 3]
    env = {f"SETTING_{number}": value for number, value in enumerate(harmless + keys)}
    entries = {
        "one": {"command": "a", "env": {**env, "AUTH_REALM": "employees", "PASSWORD": "tulip-1"}},
        "two": {"url": "https://example.com/?team=platform", "headers": {"X-Key": "tulip-2"}},
        "three": {"command": "a", "args": ["--token", "tulip-3"], "disabled": True},
        "four": {"command": "a", "env": {"DATABASE": "db://ann:tulip-4@db", "A": "${UNSET}"}},
    }
    settings = {"tokens": {"ci": {"token": "tulip-5"}}, "embedding": {"apiKey": "tulip-6"}}
    variables = {"HUB_TOKEN": "tulip-7", "HTTPS_PROXY": "http://ann:tulip-8@proxy"}
    mask = config_masker(config_of(entries, variables, **settings))
    secrets = keys + [f"tulip-{number}" for number in range(1, 9)]
    assert [secret for secret in secrets if mask(f"use {secret} now") != "use *** now"] == []
    query = " ".join([*harmless, "employees", "platform"])
    assert mask(query) == query
