"""Where `${identity}` and `${header:NAME}` may stand, and what their values may be there."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.config.templates import UnfitValue, fill, path_name
from toolsearch.install.dialect import Dialect

KEY = "${header:X-Key}"


def load(entry, **variables):
    document = {"mcpServers": {"one": entry}, "toolSearch": {"secrets": {"VAULT": ["get"]}}}
    return load_config(document, environment=Environment(variables=variables))


def filled(field, written, value):
    entry = {"command": "run", field: written} if field != "url" else {"url": written}
    return fill(load(entry).servers["one"].templates, "", {"X-Key": value}, {"VAULT": "v"})[field]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "run", "env": {"A": "${header:authorization}"}}, "never goes to a server"),
        ({"command": "run", "args": ["${header:Authorization:-x}"]}, "never goes to a server"),
        ({"command": "run", "args": ["${header:two words}"]}, "not the name of a header"),
        ({"command": "run", "args": ["${header:A:-${VAULT}}"]}, "only plain variables"),
        ({"command": KEY}, "can stand only in"),
        ({"command": "run", "envFile": "${identity}.env"}, "can stand only in"),
        ({"url": KEY}, "may not choose the host"),
        ({"url": f"https://example.com{KEY}/mcp"}, "may not choose the host"),
        ({"url": f"https://example.com:{KEY}/mcp"}, "may not choose the host"),
        ({"url": "${VAULT}" + KEY}, "may not choose the host"),
        ({"url": "https://example.com", "oauth": {"clientSecret": KEY}}, "can stand only in"),
        ({"url": "https://example.com", "oauth": {"clientId": "${VAULT}"}}, "only clientSecret"),
    ],
)
def test_an_entry_that_would_give_a_caller_too_much_is_left_out(entry, cause):
    assert cause in load(entry).problems["one"].cause


@pytest.mark.parametrize(
    ("field", "written", "value"),
    [
        ("cwd", f"/data/{KEY}", "a/b"),
        ("cwd", KEY, "~root"),
        ("cwd", KEY, "C:"),
        ("args", [KEY], "../up"),
        ("args", [f"--file=/data/{KEY}.json"], "a\\b"),
        ("args", ["-c", f"serve {KEY}"], "a; touch b"),
        ("args", ["-c", f"serve {KEY}"], "$(id)"),
        ("args", ["-c", f"serve {KEY}"], "--all"),
        ("env", {"H": f'{{"X-Key": "{KEY}"}}'}, 'a", "X-Admin": "1'),
        ("env", {"DSN": f"Password={KEY};Database=a"}, "a;Database=b"),
        ("env", {"JAVA_OPTS": f"-Dkey={KEY}"}, "a -Dadmin=1"),
        ("env", {"FLAGS": f"--user {KEY}"}, "--all"),
        ("env", {"A": KEY}, "a\nb"),
        ("headers", {"X-Key": KEY}, "a\r\nX-Admin: 1"),
        ("url", f"https://example.com/{KEY}/mcp", "."),
    ],
)
def test_a_value_that_would_be_more_than_one_is_refused(field, written, value):
    with pytest.raises(UnfitValue, match="the header X-Key"):
        filled(field, written, value)


@pytest.mark.parametrize(
    ("field", "written", "value", "expected"),
    [
        ("env", {"A": KEY}, "/b64+key==", {"A": "/b64+key=="}),
        ("env", {"A": f"db://u:{KEY}@host/a"}, "p@other/", {"A": "db://u:p%40other%2F@host/a"}),
        ("args", [f"--key={KEY}", f"${KEY}"], "-k", ("--key=-k", KEY)),
        ("args", [f"X-Key: {KEY}", "${header:Absent:-no}"], "a/b=", ("X-Key: a/b=", "no")),
        ("headers", {"A": f"Bearer {KEY}"}, "${VAULT}", {"A": "Bearer ${VAULT}"}),
    ],
)
def test_a_value_that_fits_arrives_whole(field, written, value, expected):
    assert filled(field, written, value) == expected


def test_a_variables_value_is_not_taken_for_a_slot():
    server = load({"command": "run", "args": ["${A}"]}, A=f"{KEY} ${{VAULT}}").servers["one"]
    assert (server.args, server.templates) == ((f"{KEY} ${{VAULT}}",), {})


def test_text_that_a_client_passed_on_as_it_was_is_no_slot_after_a_move():
    words = [KEY, "${identity}"]
    server = load({"command": "run", "args": Dialect().read(words)}).servers["one"]
    assert (server.args, server.templates) == (tuple(words), {})


NAMES = st.text("aA.-_/\\ é#", max_size=5) | st.sampled_from(["local", "con", "nul.x", "a" * 300])


@given(st.sets(NAMES, max_size=40))
def test_no_two_identities_have_one_name_in_a_path(names):
    kinds = ("token:", "oidc:https://a.example#", "oidc:https://b.example#")
    identities = {"", *(kind + name for kind in kinds for name in names)}
    identities |= {f"token:{path_name(identity)}" for identity in identities}
    given_names = {path_name(identity) for identity in identities}
    assert len(given_names) == len(identities)
    for name in given_names:
        assert re.fullmatch(r"[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?", name)
        assert name.partition(".")[0] not in ("con", "nul")
