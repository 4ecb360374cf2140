"""`install`, `bench` and `audit` give one figure, which the real-client tests hold to requests."""

import re

import pytest

from tests.install.inventories import sized_server
from toolsearch.install.clients import CLIENTS


@pytest.mark.parametrize(
    ("url", "defers"),
    [
        ("", True),
        ("https://api.anthropic.com", True),
        ("http://127.0.0.1:4000", True),
        ("http://localhost:4000/v1", True),
        ("https://localhost.example.com", False),
    ],
)
def test_claude_code_s_own_search_stays_on_behind_loopback(home, monkeypatch, url, defers):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    assert CLIENTS["claude-code"].loading(home.places).defers.kind == str(defers).lower()


@pytest.mark.slow
def test_bench_repeats_install_s_saving_and_gives_each_figure_its_assumption(home):
    home.give("cursor", {"big": sized_server(home, "big", 30, 1000, "i" * 400)})
    installed = home.run("install", "cursor", "--yes", "--verbose").out
    [saving] = re.findall(r"Tokens in every request: .*", installed)
    benched = " ".join(home.run("bench", "--client", "cursor").out.split())
    basis = "Cursor is reported to defer tools by itself, keeping names."
    assert basis in installed
    assert f"searches included. {basis} {saving}" in benched
    assert "searches included. That is for a client that sends every definition upfront" in benched


@pytest.mark.parametrize("own_search", ["true", "false"])
@pytest.mark.slow(but="false")
def test_audit_counts_what_install_shows_before_and_after(home, monkeypatch, own_search):
    monkeypatch.setenv("ENABLE_TOOL_SEARCH", own_search)
    home.give("claude-code", {"big": sized_server(home, "big", 30, 1000, "i" * 400)})
    before = home.run("audit", "--json").json["total"]["resident"]
    shown = home.run("install", "claude-code", "--yes", "--json").json["tokens"]
    after = home.run("audit", "--json").json["total"]["resident"]
    assert (shown["today"], shown["after"]) == (before, after)
