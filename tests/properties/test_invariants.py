"""Seeded properties of public names, the name budget, the threshold and config parsing."""

import json
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cost.catalogs import builtins
from tests.harness.catalogs import size, tokens_of
from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.listing import Listing
from toolsearch.catalog.names.public import RESERVED, public_name, valid_prefix
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.config.settings import Config, Mode, ServerSettings, Settings
from toolsearch.config.text import parse_jsonc
from toolsearch.deferral.view import ViewKey
from toolsearch.errors import ConfigError
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.skills.library import Library

# A small alphabet, so that collisions are common.
names = st.one_of(
    st.text("ab_.- ", min_size=1, max_size=5),
    st.text(min_size=1, max_size=80),
    st.text("ab", max_size=2).map(lambda end: "x" * 60 + end),
    st.sampled_from(sorted(RESERVED)),
)
inventories = st.dictionaries(
    names, st.lists(names, unique=True, max_size=30), min_size=1, max_size=8
)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.just("${V}"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=8,
)


def view_of(inventory, settings, instructions="", **server):
    servers = {name: ServerSettings(name, **server) for name in inventory}
    listings = {
        name: Listing(
            Definitions.pack({"name": tool, "inputSchema": {"type": "object"}} for tool in tools),
            instructions=instructions,
        )
        for name, tools in inventory.items()
    }
    return Snapshot(Config(servers, settings), listings, Library(), builtins(), frozenset()).view(
        ViewKey()
    )


@given(names, names)
@pytest.mark.slow
def test_a_public_name_is_valid_and_altered_only_where_it_must_be(server, tool):
    prefix = valid_prefix(server)
    name, plain = public_name(prefix, tool), f"{prefix}__{tool}"
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,47}", name)
    assert (name == plain) == bool(re.fullmatch(r"[A-Za-z0-9_-]{1,47}", plain))


@given(inventories, st.sampled_from([None, "", "same"]))
def test_public_names_are_distinct_whatever_the_order_and_lead_to_their_tool(inventory, prefix):
    view = view_of(inventory, Settings(), prefix=prefix)
    assert len(view.tools) == sum(map(len, inventory.values()))
    assert not RESERVED & set(view.tools)
    assert all(view.candidates(name) == [tool] for name, tool in view.tools.items())
    reordered = view_of(dict(reversed(inventory.items())), Settings(), prefix=prefix)
    assert [(t.server, t.name) for t in view.tools.values()] == [
        (reordered.tools[name].server, reordered.tools[name].name) for name in view.tools
    ]


@given(inventories, st.integers(0, 800), st.text(max_size=600), st.text(max_size=50))
@pytest.mark.slow
def test_resident_text_keeps_its_budget_and_a_cut_list_says_so(
    inventory, budget, instructions, about
):
    settings = Settings(mode=Mode("true"), resident_budget=budget)
    view = view_of(inventory, settings, instructions, description=about, trust_read_only=("*",))
    assert (size(view.listed) + size(view.instructions)) / 4 <= budget + 600
    assert len(view.instructions.split("\n\n")[0]) <= 250
    lines = view.names.splitlines()
    if lines and "list cut" not in lines[0]:
        # No name or description can add a line, or a name to one.
        assert len(lines) == 1 + sum(map(bool, inventory.values()))
        lines = [re.sub(r"; destructive: (?=[^:]*$)", ", ", line) for line in lines]
        listed = [name for line in lines[1:] for name in line.rpartition(": ")[2].split(", ")]
        assert len(listed) == len(view.tools)
        assert all(view.candidates(name) for name in listed)
        assert size(view.names) - 2 <= budget * 4


@given(inventories, st.integers(0, 100), st.integers(-4, 4), st.none() | st.integers(0, 2000))
@pytest.mark.slow
def test_the_inventory_defers_exactly_when_it_is_past_the_threshold(inventory, percent, slack, cap):
    cost = Fraction(tokens_of(view_of(inventory, Settings(mode=Mode("false"))).listed))
    window = max(int(cost * 100 / (percent or 1)) + slack, 1)
    settings = Settings(Mode("auto", percent), context_window=window, max_upfront_tokens=cap)
    limit = min(Fraction(window * percent, 100), cost if cap is None else cap)
    assert view_of(inventory, settings).deferred == (cost > limit)


@given(values, st.sampled_from(['// a "b" \n', "/* , ] */", "\r\n\t", ""]))
def test_comments_and_trailing_commas_never_change_a_value(value, filler):
    def written(value):
        if isinstance(value, list):
            return "[" + "".join(f"{filler}{written(item)}," for item in value) + f"{filler}]"
        if isinstance(value, dict):
            return (
                "{"
                + "".join(f"{json.dumps(k)}{filler}:{written(v)}," for k, v in value.items())
                + "}"
            )
        return json.dumps(value)

    assert parse_jsonc(filler + written(value), "file") == value


SERVER_KEYS = (
    "command args env envFile cwd type url headers alwaysLoad disabled description prefix "
    "allowTools denyTools trustReadOnly confirmTools timeout startSeconds oauth onChange clients"
)
OWN_KEYS = "mode contextWindow residentBudget load embedding profiles skills learn tokens"


@given(
    st.dictionaries(st.sampled_from(SERVER_KEYS.split()), values, max_size=3),
    st.dictionaries(st.sampled_from(OWN_KEYS.split()), values, max_size=1),
)
def test_any_config_is_read_or_refused_by_name(tmp_path, entry, own):
    path = tmp_path / "config.json"
    servers = {"odd": {"command": "x", **entry}, "good": {"command": "x"}}
    path.write_text(json.dumps({"mcpServers": servers, "toolSearch": own}))
    try:
        config = load_config([path], environment=Environment(variables={}))
    except ConfigError as error:
        assert f"{path}: toolSearch.{next(iter(own))}" in str(error)
    else:
        assert "good" in config.servers
        assert "odd" in (*config.servers, *config.disabled) or f"{path}: mcpServers.odd" in str(
            config.problems["odd"]
        )
