"""Which of the proxy's variables a server's process gets."""

import json

import pytest

from tests.harness.clients import text_of
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config

OWNER = {"command": "x", "env": {"KEY": "${HUB_TOKEN}"}}


def gets_it(entry):
    document = {"mcpServers": {"owner": OWNER, "s": {"command": "docker", **entry}}}
    config = load_config(document, environment=Environment(variables={"HUB_TOKEN": "secret"}))
    return config.servers["s"].inherits("HUB_TOKEN")


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["run", "-e", "HUB_TOKEN", "image"]},
        {"args": ["--env=HUB_TOKEN"]},
        {"args": ["-eHUB_TOKEN"]},
        {"args": ["-ieHUB_TOKEN"]},
        {"args": ["-c", "docker run -e HUB_TOKEN image"]},
        {"args": ["-c", 'serve --token="$HUB_TOKEN"']},
        {"args": ["-c", "HUB_TOKEN=$${HUB_TOKEN:?} serve"]},
        {"args": ["-c", "serve https://host/$HUB_TOKEN/mcp"]},
        {"args": ["/c", "serve %HUB_TOKEN%"]},
        {"args": ["-Command", "serve $env:HUB_TOKEN"]},
        {"args": ["--pass", "OTHER,HUB_TOKEN"]},
        {"env": {"TOKEN_VARIABLE": "HUB_TOKEN"}},
        {"env_vars": ["HUB_TOKEN"]},
        {"env_keys": ["HUB_TOKEN"]},
    ],
    ids=json.dumps,
)
def test_an_entry_that_names_a_variable_gets_it(entry):
    assert gets_it(entry)


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["-e", "HUB_TOKEN=its-own"]},
        {"args": ["-eHUB_TOKEN=its-own"]},
        {"args": ["-e", "GITHUB_TOKEN", "-e", "HUB_TOKEN_2"]},
        {"args": ["/run/secrets/HUB_TOKEN"]},
        {"description": "Needs no HUB_TOKEN"},
        {"args": ["-e", "HUB_TOKEN"], "env": {"HUB_TOKEN": None}},
    ],
    ids=json.dumps,
)
def test_an_entry_that_only_comes_near_the_name_does_not(entry):
    assert not gets_it(entry)


def environment_of(client, server):
    return json.loads(text_of(client.call(f"{server}__work", do="introspect")))["env"]


def test_the_process_that_names_it_has_it_and_the_next_does_not(shop):
    shop.env["HUB_TOKEN"] = "secret"
    shop.server("owner", entry={"env": OWNER["env"]})
    shop.server("plain")
    shop.server("docker")
    shop.entries["docker"]["args"] += ["-e", "HUB_TOKEN"]
    shop.save(mode="true")
    client = shop.connect()
    seen = [environment_of(client, name).get("HUB_TOKEN") for name in ("docker", "plain")]
    assert seen == ["secret", None]


@pytest.mark.parametrize("client_name", ["codex", "gemini"])
def test_what_a_client_passes_on_for_one_entry_reaches_no_other(shop, client_name):
    secrets = {
        "OF_OFF": "off",
        "OF_OTHER_CLIENT": "other",
        "REMOVED_TOKEN": "removed",
        "HTTPS_PROXY": "http://me:password@proxy.invalid",
    }
    shop.env |= {**secrets, "TZ": "UTC"}
    shop.server("off", entry={"disabled": True, "env": {"K": "${OF_OFF}"}})
    shop.server("other", entry={"clients": ["cursor"], "env": {"K": "${OF_OTHER_CLIENT}"}})
    shop.server("plain")
    shop.server("naming", entry={"env": {"HTTPS_PROXY": "${HTTPS_PROXY}"}})
    shop.save(mode="true")
    client = shop.connect("--client", client_name)
    seen = environment_of(client, "plain")
    assert (secrets.keys() & seen.keys(), seen["TZ"]) == (set(), "UTC")
    assert environment_of(client, "naming")["HTTPS_PROXY"] == secrets["HTTPS_PROXY"]
