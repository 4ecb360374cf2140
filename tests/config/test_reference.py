"""The generated pages of the manual say what the code does."""

import re
from collections import defaultdict

import pytest

from docs.reference import generate
from toolsearch.config.load import load_config
from toolsearch.config.reader import ConfigObject
from toolsearch.config.record import Record
from toolsearch.config.settings import Key

EVERY_OBJECT = {
    "mcpServers": {"NAME": {"url": "https://example.com/mcp", "oauth": {}}},
    "toolSearch": {
        "embedding": {},
        "scripts": {},
        "profiles": {"NAME": {}},
        "tokens": {"NAME": {"token": "secret"}},
        "oidc": {"issuer": "https://example.com", "audience": "https://example.com/mcp"},
    },
}


def test_the_generated_pages_are_fresh():
    for path, page in generate.pages().items():
        assert path.read_text(encoding="utf-8") == page, "Run: python docs/reference/generate.py"


def test_the_keys_that_are_described_are_those_that_are_read(monkeypatch):
    objects, check = [], ConfigObject.reject_misspelt
    monkeypatch.setattr(
        ConfigObject, "reject_misspelt", lambda *a, **k: objects.append(a[0]) or check(*a, **k)
    )
    assert not load_config(EVERY_OBJECT).problems
    read = defaultdict(set)
    for each in objects:
        read[each._path] |= each._known
    assert read.keys() - {""} == generate.OBJECTS.keys()

    # Other clients have their own spellings, which config-files.md lists.
    foreign = re.compile(
        r"\w+_tools|(allowed|include|enabled|available|exclude|disabled)Tools|tools"
        r"|default_tools_approval_mode|httpUrl|serverUrl|enabled|transport"
    )
    for path, holder in generate.OBJECTS.items():
        ours = {key for key in read[path] if not foreign.fullmatch(key)}
        assert {key.name for key in generate.keys_of(holder)} == ours, path


class Undescribed(Record, frozen=True):
    """A class of settings."""

    new_limit: Key[int] = 1


def test_a_key_without_a_description_stops_the_generator():
    with pytest.raises(ValueError, match=r"Undescribed\.new_limit"):
        list(generate.keys_of(Undescribed))
