"""The rows that a store takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple

from toolsearch.catalog.listing import Listing


class ListingKey(NamedTuple):
    """A listing depends on all four. The last three are salted hashes."""

    server: str
    launch: str
    folder: str
    capabilities: str


@dataclass(frozen=True)
class SavedListing:
    listing: Listing
    saved_at: float
    exact: bool
    """False if it was listed in another folder, or with other capabilities."""


class Usage(NamedTuple):
    server: str
    tool: str
    calls: int
    first_used: float
    last_used: float


class LearnedQuery(NamedTuple):
    query: str
    server: str
    tool: str
    vector: bytes


class StoredResult(NamedTuple):
    server: str
    tool: str
    body: bytes
