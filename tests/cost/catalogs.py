"""Made-up catalogs of any size, and a proxy's core on one of them, with no server behind it."""

import asyncio
import contextlib
import functools
import random
import time

from tests.harness.workshop import tool
from toolsearch.catalog.blocks import Block, Definitions
from toolsearch.catalog.listing import Listing
from toolsearch.config.load import load_config
from toolsearch.proxy.core import ProxyCore

VERBS = ["get", "list", "create", "delete", "update", "search", "send", "export"]
NOUNS = ["issue", "invoice", "page", "user", "file", "event", "order", "report", "label", "branch"]


def made_up(count, seed=0):
    chance = random.Random(seed)
    tools = []
    for number in range(count):
        verb, noun, other = chance.choice(VERBS), *chance.sample(NOUNS, 2)
        schema = {"type": "object", "properties": {other: {"description": f"The {other}. " * 20}}}
        tools.append(
            tool(f"{verb}_{noun}_{number}", f"{verb} a {noun} of {other} {number}.", schema)
        )
    return tools


@functools.cache
def builtins():
    """The proxy's own tools, for a snapshot that a test makes by hand."""

    async def of_a_core():
        async with ProxyCore(load_config({})) as core:
            return [*core.builtins.values()]

    return asyncio.run(of_a_core())


def listing_of(tools):
    return Listing(Definitions.pack(tools))


@contextlib.asynccontextmanager
async def saved_core(index, servers, rules=(), **settings):
    """A core whose index has a listing for each of `servers`. It is not loaded yet."""
    entries = {name: {"command": name, **dict(rules)} for name in servers}
    async with ProxyCore(
        load_config({"mcpServers": entries, "toolSearch": settings}), index
    ) as core:
        for name, tools in servers.items():
            key = core.registry.listings.key(core.config.servers[name])
            core.storage.store.save_listing(key, listing_of(tools), time.time())
        yield core


def count_unpacked(monkeypatch):
    """A list that gets the name of each definition that is unpacked, on any thread."""
    names, unpack = [], Block._item

    def counting(block, position):
        names.append(block.names[position])
        return unpack(block, position)

    monkeypatch.setattr(Block, "_item", counting)
    return names
