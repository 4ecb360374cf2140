"""Seeded: whatever is updated step by step equals what is made whole."""

import functools
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cost.catalogs import NOUNS, VERBS, builtins, listing_of, made_up
from tests.harness.workshop import tool
from tests.index.catalog import DictCache
from tests.properties.test_invariants import inventories, names
from toolsearch.catalog.catalog import build_catalog
from toolsearch.catalog.names.public import RESERVED, NameAllocator, prefixes
from toolsearch.config.settings import Config, EmbeddingSettings, ServerSettings, Settings
from toolsearch.deferral.access import covered, covers
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker
from toolsearch.proxy.search.sections import documents_of
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.skills.library import Library

some_prefixes = st.lists(st.sampled_from([None, "", "same", "same__a", "a" * 30]), min_size=1)


def catalog_of(inventory, chosen, earlier=None):
    pairs = zip(sorted(inventory), itertools.cycle(chosen))
    servers = {name: ServerSettings(name, prefix=prefix) for name, prefix in pairs}
    listings = {name: listing_of(map(tool, own)) for name, own in inventory.items()}
    return build_catalog(servers, listings, RESERVED, earlier=earlier)


@given(inventories, inventories, some_prefixes)
def test_names_are_those_that_claiming_one_after_another_gives(first, more, chosen):
    catalog = catalog_of(first | more, chosen, earlier=catalog_of(first, chosen))
    prefix_of = prefixes([server.settings for server in catalog.values()])
    allocator = NameAllocator(RESERVED.__contains__)
    for name, server in catalog.items():
        claimed = [allocator.claim_for_tool(name, prefix_of[name], t.name) for t in server.tools]
        assert [(t.public, t.former) for t in server.tools] == claimed
        assert server.tools.tokens == sum(t.tokens for t in server.tools)


@given(inventories, some_prefixes, st.lists(names | st.text("ab_*?[]", max_size=6)), st.randoms())
def test_a_rule_covers_the_same_tools_of_a_server_as_it_does_one_by_one(
    inventory, chosen, globs, chance
):
    for server in catalog_of(inventory, chosen).values():
        spelled = [n for t in server.tools for n in (t.public, t.former, f"{t.server}__{t.name}")]
        rule = (*globs, *chance.sample(spelled, min(len(spelled), 2)))
        expected = {at for at, each in enumerate(server.tools) if covers(rule, each)}
        assert covered(rule, server.tools) == expected


@functools.cache
def model():
    return load_embedder(EmbeddingSettings())


def edit(servers, settings, chance, step):
    name = chance.choice(sorted(servers))
    tools, at = list(servers[name]), chance.randrange(len(servers[name]))
    kind = chance.choice(["describe", "add", "drop", "deprecate", "join", "leave", "deny", "about"])
    if kind == "describe":
        tools[at] = {**tools[at], "description": " ".join(chance.sample(VERBS + NOUNS, 5))}
    elif kind == "add":
        tools.insert(at, tool(f"{chance.choice(VERBS)}_new{step}", f"A {chance.choice(NOUNS)}."))
    elif kind == "drop" and len(tools) > 1:
        del tools[at]
    elif kind == "deprecate":
        tools[at] = {**tools[at], "description": f"Deprecated: use {chance.choice(tools)['name']}."}
    elif kind == "join":
        name, tools = f"{chance.choice(NOUNS)}-{step}", made_up(chance.randint(1, 30), step)
    elif kind == "deny":
        settings[name] = {"deny_tools": (f"{chance.choice(VERBS)}_*",)}
    elif kind == "about":
        settings[name] = {"description": f"All about each {chance.choice(NOUNS)}."}
    servers[name] = tools
    if kind == "leave" and name != "big":
        del servers[name]


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 8), *(pytest.param(n, 40, marks=pytest.mark.slow) for n in (1, 2, 3))]
)
def test_an_index_updated_step_by_step_ranks_as_one_built_whole(tmp_path, seed, steps):
    chance, cache, settings = random.Random(seed), DictCache(), {}
    servers = {"big": made_up(8 * steps, seed), "invoice-desk": made_up(12, 99)}
    snapshot = stepwise = None
    segments = set()
    for step in range(steps):
        edit(servers, settings, chance, step)
        entries = {name: ServerSettings(name, **settings.get(name, {})) for name in servers}
        listings = {name: listing_of(tools) for name, tools in servers.items()}
        snapshot = Snapshot(
            Config(entries, Settings()), listings, Library(), builtins(), frozenset(), like=snapshot
        )
        if chance.random() < 0.15:
            stepwise = None  # A new process, which has only the files.
        on_top = stepwise is not None and chance.random() < 0.2
        options = {"folder": tmp_path, "earlier": stepwise, "on_top": on_top}
        documents = documents_of(snapshot.indexed)
        updated = Ranker.build(documents, **options).with_vectors(model(), cache, **options)
        whole = Ranker.build(list(documents)).with_vectors(model(), cache)
        stepwise = stepwise if on_top else updated
        segments.add(len(updated._lexical.stack.segments))

        assert [(d.server, d.name) for d in documents] == [
            (each.server, each.name) for each in snapshot.indexed.ordered
        ]
        verb, noun, other = chance.choice(VERBS), *chance.sample(NOUNS, 2)
        some = sorted(chance.sample(range(len(documents)), len(documents) // 3))
        for query in (
            f"{verb} {noun}",
            f"{verb} the {noun} of today, then list each {other} there",
        ):
            for among in (None, some):
                assert updated.search(query, 20, among=among) == whole.search(
                    query, 20, among=among
                )
    assert 1 < max(segments) < 8
