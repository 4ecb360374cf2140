"""The rows that a store takes and gives."""

from typing import NamedTuple

from msgspec import Struct

from toolsearch.catalog.listing import Listing


class ListingKey(NamedTuple):
    """What a server's listing depends on. The last three are salted hashes."""

    server: str
    launch: str
    folder: str
    capabilities: str


class SavedListing(Struct, frozen=True):
    """A server's listing, as it was read from the store."""

    listing: Listing
    saved_at: float
    exact: bool
    """False if it was listed in another folder, or with other capabilities."""
    borrowed: bool = False
    """It was listed in another folder."""
    other_capabilities: bool = False
    """It was listed for another kind of client."""


class Health(NamedTuple):
    """How a server was when a proxy last had to do with it."""

    at: float
    fault: str = ""
    """In the proxy's own words. It is empty if the server answered."""


class Usage(NamedTuple):
    """How often a tool was called with success, and when."""

    server: str
    tool: str
    calls: int
    first_used: float
    last_used: float


class LearnedQuery(NamedTuple):
    """A query that led to a call of this tool, with the query's vector."""

    query: str
    server: str
    tool: str
    vector: bytes
    tentative: bool = False
    """It rests on one call, which may have been a stray one."""


class LearnedPair(NamedTuple):
    """A query and a tool as a user sees them, however often they were learned."""

    id: str
    identity: str
    query: str
    server: str
    tool: str
    times: int
    learned_at: float


class StoredResult(NamedTuple):
    """A whole result that was cut, kept for `read_result`."""

    server: str
    tool: str
    body: bytes | bytearray
    """Its text."""
    rest: bytes | bytearray = b""
    """What a script needs beside the text."""
