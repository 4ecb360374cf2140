"""What the release offered is still offered. Additions pass."""

import json
from contextlib import suppress
from functools import reduce

import pytest

from tests.compatibility import interface
from tests.harness.workshop import write_json
from toolsearch import ToolsearchError
from toolsearch.config.load import load_config


def released(release, *kinds):
    lines = (release / "interface.txt").read_text(encoding="utf-8").splitlines()
    assert set(kinds) <= {line.split()[0] for line in lines}
    return [line for line in lines if line.split()[0] in kinds]


def test_every_command_flag_and_argument_is_kept(release):
    assert interface.broken(released(release, "command"), list(interface.commands())) == []


def test_every_exported_name_and_its_signature_is_kept(release):
    assert interface.broken(released(release, "export"), list(interface.exports())) == []


@pytest.mark.slow(but="0.1.0-0acc5cf")
def test_every_tool_argument_and_route_is_kept(shop, issuer, release):
    today = list(interface.tools_and_routes(shop, issuer))
    assert interface.broken(released(release, "tool", "route"), today) == []


def test_every_config_key_is_accepted_and_has_an_effect(tmp_path, release):
    def meaning(document):
        write_json(tmp_path / "config.json", document)
        config = load_config([tmp_path / "config.json"], client="codex")
        return config.problems, config.servers, config.disabled, config.settings

    (tmp_path / "keys.env").write_text("B=2", encoding="utf-8")
    text = (release / "every-key.json").read_text(encoding="utf-8")
    whole = meaning(json.loads(text))
    assert whole == meaning(json.loads(text))
    assert not whole[0]
    ignored = []
    for *parents, key in interface.config_keys(json.loads(text)):
        document = json.loads(text)
        del reduce(dict.get, parents, document)[key]
        with suppress(ToolsearchError):  # The key is required, so it is read.
            if meaning(document) == whole:
                ignored.append((*parents, key))
    # The sample switches this on, as is now the default. `test_destructive_tools` switches it off.
    assert set(ignored) <= {("toolSearch", "exactNames")}


@pytest.mark.parametrize(
    ("today", "faults"),
    [
        (["a: takes x", "a: requires x", "a: takes y", "b: requires z"], []),
        (["a: takes x"], []),
        (["a: requires x"], ["a: takes x"]),
        (["a: takes x", "a: requires y"], ["a: requires y"]),
    ],
)
def test_only_a_lost_promise_or_a_new_demand_is_a_break(today, faults):
    assert interface.broken(["a: takes x", "a: requires x"], today) == faults
