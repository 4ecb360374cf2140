"""Mistakes and changes that the commands must not pass over in silence."""

import sys
from pathlib import Path

import pytest

from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch.config.settings import Settings
from toolsearch.deferral.threshold import reason


@pytest.mark.slow
def test_a_rule_that_matches_nothing_is_named_with_the_nearest_name(shop):
    keys = ("denyTools", "alwaysLoad", "confirmTools", "trustReadOnly", "allowTools")
    rules = {key: ["write-file", "read_*", "files__read_file"] for key in keys}
    shop.server("files", ["read_file", "write_file"], rules)
    shop.server("down", entry={"denyTools": ["unknowable"]}, at_start="exit")
    slips = {"servers": ["files", "Fiels"], "denyTools": ["files__write"]}
    shop.save(profiles={"p": slips, "sound": {"denyTools": ["unknowable"]}})
    expected = {
        *(
            f'Server "files": "write-file" in {key} matches no tool; the nearest is "write_file".'
            for key in keys
        ),
        'Profile "p": "Fiels" in servers matches no server; the nearest is "files".',
        'Profile "p": "files__write" in denyTools matches no tool; the nearest is '
        '"files__write_file".',
    }
    for said in (shop.run("index", status=1).stderr, shop.run("status", "--saved").stdout):
        assert {line for line in said.splitlines() if "matches no" in line} == expected


@pytest.mark.slow
def test_add_tries_the_server_and_only_that_one(shop):
    other, sound = shop.server("other"), shop.server("sound")
    del shop.entries["sound"]
    shop.save()
    crash = (sys.executable, "-c", "raise SystemExit('No module named left_pad')")
    said = shop.run("add", "broken", "--", *crash, status=1).stderr
    assert "could not start" in said and "No module named left_pad" in said
    said = shop.run("add", "sound", "--", sound.entry["command"], *sound.entry["args"]).stdout
    assert "It works: 1 tool," in said
    assert not other.pids()


@pytest.mark.slow
def test_status_says_that_a_definition_has_changed_until_it_is_approved(shop):
    server = shop.server(tools=["work", "rest"])
    assert "changed" not in shop.run("status", "one").stdout
    server.change(tools=[tool("work", "Something else."), tool("rest")])
    assert "changed since it was approved: work." in shop.run("status").stdout
    shop.run("approve", "one")
    assert shop.report("status", "one")["servers"][0]["changed"] == []


def test_tokens_are_whole_and_never_more_than_their_equal():
    settings = Settings(max_upfront_tokens=300)
    assert reason(settings, 245.25).startswith("245 tokens of tools are within")
    assert reason(settings, 300.25).startswith("301 tokens of tools are more than")


@pytest.mark.slow
def test_a_log_has_a_stop_for_every_start(shop):
    shop.server(entry={"stopAfterIdleSeconds": 0.1})
    log = Path(shop.report("status", "one")["servers"][0]["log"])

    def events():
        return [line.split()[3].strip(",") for line in log.read_text().splitlines()]

    shop.connect().call("one__work")
    until(lambda: events() == ["started", "stopped"] * 2, "the stop of an idle server")
    del shop.entries["one"]["stopAfterIdleSeconds"]
    shop.save()
    proxy = shop.serve_http()
    proxy.connect().call("one__work")
    last = shop.connect()
    last.call("one__work")
    shop.close()
    assert sorted(events()) == ["started"] * 4 + ["stopped"] * 4
