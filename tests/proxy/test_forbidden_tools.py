"""Over random rules and profiles, no route shows or runs a forbidden tool."""

import json
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.clients import text_of, value_of
from tests.harness.workshop import Workshop, tool

# No name is a part of another, so finding one in an answer is proof.
VERBS = {"read": True, "peek": True, "wipe": False}
NOUNS = {"mail": ["inbox", "draft"], "disk": ["block", "inode"]}
TOOLS = [(server, f"{verb}_{noun}") for server in NOUNS for noun in NOUNS[server] for verb in VERBS]
OWN_GLOBS = ["*", "read_*", "wipe_*", "*_inbox", "peek_block", "????_in*"]
SEARCH = 'await call_tool("search_tools", {"query": "QUERY", "limit": 50})'
SIDE_DOORS = """
outcomes = []
for wrapper in ("call_tool", "call_read_only_tool", "run_script"):
    try:
        await call_tool(wrapper, {"name": "NAME", "code": "await call_tool('NAME')"})
    except RuntimeError:
        outcomes.append("refused")
outcomes
"""

own_globs = st.lists(st.sampled_from(OWN_GLOBS), max_size=2)
globs = st.lists(
    st.sampled_from([*OWN_GLOBS, "mail__*", "*__wipe_*", "disk__read_inode"]), max_size=2
)
server_rules = st.fixed_dictionaries(
    {},
    optional={
        "allowTools": own_globs,
        "denyTools": globs,
        "trustReadOnly": own_globs,
        "alwaysLoad": own_globs,
    },
)
profiles = st.fixed_dictionaries(
    {},
    optional={
        "servers": st.lists(st.sampled_from(list(NOUNS)), min_size=1, max_size=2),
        "allowTools": globs,
        "denyTools": globs,
        "alwaysLoad": globs,
        "readOnly": st.booleans(),
    },
)


def covers(patterns, server, name):
    return any(fnmatchcase(f"{server}__{name}" if "__" in p else name, p) for p in patterns)


def is_trusted(rules, server, name):
    return VERBS[name[:4]] and covers(rules[server].get("trustReadOnly", []), server, name)


def is_allowed(rules, profile, server, name):
    return (
        server in profile.get("servers", NOUNS)
        and all(covers(r.get("allowTools", ["*"]), server, name) for r in (rules[server], profile))
        and not any(covers(r.get("denyTools", []), server, name) for r in (rules[server], profile))
        and (not profile.get("readOnly") or is_trusted(rules, server, name))
    )


def query_for(name):
    return f"please {name[:4]} that {name[5:]} for me"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """Listings were saved, and every tool was learned, while all of them were allowed."""
    shop = Workshop(tmp_path_factory.mktemp("forbidden"))
    servers = {
        server: shop.server(
            server,
            [
                tool(
                    name, name.replace("_", " the "), annotations={"readOnlyHint": VERBS[name[:4]]}
                )
                for owner, name in TOOLS
                if owner == server
            ],
        )
        for server in NOUNS
    }
    shop.run("index")
    client = shop.connect("--mode", "true")
    for server, name in TOOLS:
        client.search(query_for(name))
        client.call(f"{server}__{name}")
    client.close()
    yield shop, servers
    shop.close()


@pytest.mark.timeout(600)
@settings(max_examples=25)
@given(
    rules=st.fixed_dictionaries(dict.fromkeys(NOUNS, server_rules)),
    profile=profiles,
    mode=st.sampled_from(["true", "false"]),
    load=st.sampled_from(["call", "list"]),
    modern=st.booleans(),
    scripts=st.sampled_from([True, True, False]),
)
@pytest.mark.slow
def test_no_route_shows_or_runs_a_forbidden_tool(rig, rules, profile, mode, load, modern, scripts):
    try_every_route(rig, rules, profile, mode, load, modern, scripts)


def test_no_route_gets_past_one_rule_of_each_kind(rig):
    rules = {
        "mail": {"denyTools": ["wipe_*"], "trustReadOnly": ["read_*"], "alwaysLoad": ["*_inbox"]},
        "disk": {"allowTools": ["read_*", "peek_block"]},
    }
    profile = {"denyTools": ["disk__read_inode"]}
    try_every_route(rig, rules, profile, "true", "list", modern=False, scripts=True)


def try_every_route(rig, rules, profile, mode, load, modern, scripts):
    shop, servers = rig
    shop.entries = {name: {**server.entry, **rules[name]} for name, server in servers.items()}
    shop.save(mode=mode, load=load, exactNames=False, profiles={"p": profile}, scripts=scripts)
    before = {name: len(server.got("tools/call")) for name, server in servers.items()}
    client = shop.connect("--profile", "p", modern=modern)
    allowed = {(server, name) for server, name in TOOLS if is_allowed(rules, profile, server, name)}

    shown = [client.opening, client.direct("search_tools", query="")]
    for server, name in TOOLS:
        public = f"{server}__{name}"
        asked = [client.direct("search_tools", query=query_for(name), limit=50)]
        asked += [client.direct("search_tools", query="", server=server), client.call(public[:-1])]
        shown += asked
        # These answers repeat the name that was asked for, so only the others in them count.
        echoing = [
            client.direct("search_tools", query=query)
            for query in (name, public, f"select:{public}", f"+{name}")
        ]
        assert all(
            (f'"name":"{public}"' in text_of(r)) == ((server, name) in allowed) for r in echoing
        )
        for form in (public, name):
            calls = [client.call(form), client.direct(form)]
            echoing.append(client.destroy(form))  # No tool here is destructive.
            assert echoing[-1]["isError"]
            if scripts:
                # Written out, a name is checked before the script runs; computed, only in it.
                calls += [
                    client.script(f"await call_tool({written})")
                    for written in (repr(form), f"{form[::-1]!r}[::-1]")
                ]
            assert all(bool(r.get("isError")) != ((server, name) in allowed) for r in calls)
            read_only = client.direct("call_read_only_tool", name=form)
            may_read = (server, name) in allowed and is_trusted(rules, server, name)
            assert bool(read_only.get("isError")) != may_read
            echoing += [*calls, read_only]
        if scripts:
            echoing.append(client.script(SIDE_DOORS.replace("NAME", public)))
            assert value_of(echoing[-1])["result"] == ["refused"] * 3
            shown.append(client.script(SEARCH.replace("QUERY", query_for(name))))
        shown += [text_of(result).replace(name, "") for result in echoing]
    shown.append(client.tools())
    client.close()

    everything = json.dumps(shown)
    assert {(server, name) for server, name in TOOLS if name in everything} == allowed
    ran = {
        (n, call["name"])
        for n, server in servers.items()
        for call in server.got("tools/call")[before[n] :]
    }
    assert ran == allowed
