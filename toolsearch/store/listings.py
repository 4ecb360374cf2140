"""The saved listings. Tools are kept in blocks, so a change reads and writes only its own."""

import contextlib
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toolsearch.catalog.blocks import Block, Definitions
from toolsearch.catalog.listing import Listing
from toolsearch.protocol.messages import Json, decode, encode
from toolsearch.store.database import Database, StoreError, Transaction
from toolsearch.store.queries import Queries, batches, revise, storable
from toolsearch.store.records import ListingKey, SavedListing

MAX_LISTINGS_A_SERVER = 32
LISTINGS = "listings"
"""A topic of `revisions`."""
_OWNED = "\x1f"
_COLUMNS = "server, launch, folder, capabilities, saved_at"
_OFFERED = ("blocks", "prompts", "resources", "templates", "instructions")
_SAVE_BLOCK = (
    "INSERT INTO blocks VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
    "checksum = excluded.checksum, outline = excluded.outline, body = excluded.body"
)


class _Row(NamedTuple):
    """A row of `listings`, without its body."""

    server: str
    launch: str
    folder: str
    capabilities: str
    saved_at: float


def personal_name(server: str, owner: str) -> str:
    """The name under which one identity's listings of a server are saved. `owner` is a hash."""
    return f"{owner}{_OWNED}{server}"


class ListingQueries(Queries):
    """Saves and reads listings, and notes which servers are slow to give one."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._damaged: set[str] = set()
        """Blocks that the next save replaces."""

    def listings(
        self, known: Mapping[ListingKey, SavedListing | None]
    ) -> dict[ListingKey, SavedListing]:
        """Each key's listing, or else the nearest that can stand in for it.

        It gives only those that are newer than the `known` ones, and reads no block of those.
        """
        chosen = {
            key: row
            for key, row in self._nearest_rows([*known]).items()
            if row.saved_at > (saved.saved_at if (saved := known[key]) else 0)
        }
        at_hand = {
            _block_id(row.server, block.key): block
            for key, row in chosen.items()
            if (saved := known[key])
            for block in saved.listing.tools.blocks
        }
        found = self._listings_of([*chosen.values()], at_hand)
        return {
            key: SavedListing(
                found[row],
                row.saved_at,
                exact=row[2:4] == key[2:],
                borrowed=row.folder != key.folder,
                other_capabilities=row.capabilities != key.capabilities,
            )
            for key, row in chosen.items()
            if row in found
        }

    def all_listings(self, server: str, launch: str, *, personal: bool = False) -> list[Listing]:
        """From every folder, and for every set of capabilities; the newest last.

        With `personal`, also those of every identity.
        """
        rows = self._rows([storable(server)]).get((storable(server), launch), [])
        if personal:
            same = self._read(f"SELECT {_COLUMNS} FROM listings WHERE launch = ?", (launch,))
            rows += [_Row(*r) for r in same if r[0].partition(_OWNED)[2] == storable(server)]
        found = self._listings_of(rows, {})
        return [found[row] for row in sorted(found, key=lambda row: row.saved_at)]

    def saved_tool_names(self, servers: Sequence[str]) -> dict[str, set[str]]:
        """By server, the tools that any of its listings has. One with no listing is left out."""
        rows = [row for some in self._rows([*map(storable, servers)]).values() for row in some]
        names: defaultdict[str, set[str]] = defaultdict(set)
        for row, listing in self._listings_of(rows, {}).items():
            names[row.server].update(listing.tools.names())
        return dict(names)

    def save_listing(self, key: ListingKey, listing: Listing, saved_at: float) -> None:
        server = storable(key.server)
        with self.database.transaction(write=True) as db:
            before = _blocks_in_use(db, server)
            db.run(
                "INSERT INTO listings VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (server, launch, folder, capabilities) "
                "DO UPDATE SET saved_at = excluded.saved_at, body = excluded.body",
                (server, *key[1:], saved_at, _body(listing)),
            )
            db.run(
                "DELETE FROM listings WHERE server = ? AND saved_at < (SELECT saved_at FROM "
                "listings WHERE server = ? ORDER BY saved_at DESC LIMIT 1 OFFSET ?)",
                (server, server, MAX_LISTINGS_A_SERVER - 1),
            )
            written = self._write_blocks(db, server, listing.tools)
            unused = (before | written) - _blocks_in_use(db, server)
            db.run_many("DELETE FROM blocks WHERE id = ?", [(each,) for each in sorted(unused)])
            db.run("DELETE FROM slow_starts WHERE launch = ?", (key.launch,))
            revise(db, LISTINGS)
        self._damaged -= written

    def drop_listings(self, server: str) -> None:
        with self.database.transaction(write=True) as db:
            unused = sorted(_blocks_in_use(db, storable(server)))
            db.run("DELETE FROM listings WHERE server = ?", (storable(server),))
            db.run_many("DELETE FROM blocks WHERE id = ?", [(each,) for each in unused])

    def slow_starts(self) -> set[str]:
        """The launches that have kept a client waiting in vain."""
        return {launch for (launch,) in self._read("SELECT launch FROM slow_starts")}

    def save_slow_start(self, launch: str) -> None:
        with self.database.transaction(write=True) as db:
            db.run("INSERT INTO slow_starts VALUES (?) ON CONFLICT DO NOTHING", (launch,))

    def _nearest_rows(self, keys: Sequence[ListingKey]) -> dict[ListingKey, _Row]:
        rows = self._rows([storable(key.server) for key in keys])
        found = ((k, self._nearest(k, rows.get((storable(k.server), k.launch), []))) for k in keys)
        return {key: row for key, row in found if row}

    def _nearest(self, key: ListingKey, rows: Sequence[_Row]) -> _Row | None:
        """One command line may be another program in each project, with names that are private.

        So other folders' listings count only if two are portable, and all are the same.
        """
        ranked = sorted(rows, key=lambda row: (row.capabilities == key.capabilities, row.saved_at))
        by_folder = {row.folder: row for row in ranked}
        if key.folder in by_folder or len(by_folder) < 2:
            return by_folder.get(key.folder)
        with self.database.transaction(write=False) as db:
            bodies = [_parsed(body) or {} for body in _bodies(db, [*by_folder.values()]).values()]
        offers = [[body.get(part) for part in _OFFERED] for body in bodies]
        portable = sum(body.get("portable", False) for body in bodies)
        return ranked[-1] if portable >= 2 and all(each == offers[0] for each in offers) else None

    def _rows(self, servers: Sequence[str]) -> dict[tuple[str, str], list[_Row]]:
        """By server and launch."""
        rows = defaultdict(list)
        for marks, some in batches(servers):
            for row in self._read(f"SELECT {_COLUMNS} FROM listings WHERE server IN {marks}", some):
                rows[row[:2]].append(_Row(*row))
        return rows

    def _listings_of(
        self, rows: Sequence[_Row], at_hand: Mapping[str, Block]
    ) -> dict[_Row, Listing]:
        """One that is damaged is left out, and its server will be listed again."""
        blocks = dict(at_hand)
        if not rows:
            return {}
        with self.database.transaction(write=False) as db:
            parsed = ((row, _parsed(body)) for row, body in _bodies(db, rows).items())
            bodies = {row: data for row, data in parsed if data is not None}
            ids = {row: _block_ids(row.server, data) for row, data in bodies.items()}
            missing = {each for own in ids.values() for each in own} - blocks.keys()
            read = self._read_blocks(db, sorted(missing))
        blocks |= self._with_all_marks(read)
        found = {}
        for row, data in bodies.items():
            if "blocks" not in data:
                with contextlib.suppress(TypeError, KeyError, AttributeError):
                    found[row] = self._repacked(row, data)
            elif all(each in blocks for each in ids[row]):
                found[row] = Listing.from_json(data, Definitions([blocks[b] for b in ids[row]]))
        return found

    def _repacked(self, row: _Row, data: Json) -> Listing:
        """Formats 1 and 2 have the tools in the body. They are put in blocks when first read."""
        listing = Listing.from_json(data, Definitions.pack(data.get("tools", ())))
        with contextlib.suppress(StoreError), self.database.transaction(write=True) as db:
            if db.run(f"SELECT 1 FROM listings WHERE ({_COLUMNS}) = (?, ?, ?, ?, ?)", row):
                update = f"UPDATE listings SET body = ? WHERE ({_COLUMNS}) = (?, ?, ?, ?, ?)"
                db.run(update, (_body(listing), *row))
                self._write_blocks(db, row.server, listing.tools)
        return listing

    def _with_all_marks(self, read: Mapping[str, Block]) -> dict[str, Block]:
        """Saves the marks that an earlier release did not know, so that they are found once."""
        blocks = {each: block.with_all_marks() for each, block in read.items()}
        if rows := [_block_row(each, b) for each, b in blocks.items() if b is not read[each]]:
            with contextlib.suppress(StoreError), self.database.transaction(write=True) as db:
                db.run_many(_SAVE_BLOCK, rows)
        return blocks

    def _read_blocks(self, db: Transaction, ids: Sequence[str]) -> dict[str, Block]:
        blocks = {}
        for marks, some in batches(ids):
            query = f"SELECT id, checksum, outline, body FROM blocks WHERE id IN {marks}"
            for block_id, checksum, outline, body in db.run(query, some):
                if checksum == _checksum(outline, body):
                    names, marked = decode(outline)[0]
                    blocks[block_id] = Block(block_id.partition(":")[2], names, marked, body)
                else:
                    self._damaged.add(block_id)
        return blocks

    def _write_blocks(self, db: Transaction, server: str, tools: Definitions) -> set[str]:
        """Those that are not there yet. Returns their IDs."""
        blocks = {_block_id(server, block.key): block for block in tools.blocks}
        for marks, some in batches(sorted(blocks.keys() - self._damaged)):
            for (saved,) in db.run(f"SELECT id FROM blocks WHERE id IN {marks}", some):
                del blocks[saved]
        db.run_many(_SAVE_BLOCK, [_block_row(each, block) for each, block in blocks.items()])
        return set(blocks)


def _bodies(db: Transaction, rows: Sequence[_Row]) -> dict[_Row, bytes]:
    wanted, bodies = set(rows), {}
    for marks, some in batches(rows):
        for *row, body in db.run(
            f"SELECT {_COLUMNS}, body FROM listings "
            f"WHERE server IN {marks} AND saved_at IN {marks}",
            [*(row.server for row in some), *(row.saved_at for row in some)],
        ):
            if tuple(row) in wanted:
                bodies[_Row(*row)] = body
    return bodies


def _body(listing: Listing) -> bytes:
    """Compressed, which also keeps an earlier release that still runs from seeing no tools."""
    return zlib.compress(encode({**listing.to_json(), "blocks": listing.tools.keys}))


def _is_of_earlier_format(body: bytes) -> bool:
    return body.startswith(b"{")


def _parsed(body: bytes) -> Json | None:
    try:
        return dict(decode(body if _is_of_earlier_format(body) else zlib.decompress(body))[0])
    except (ValueError, TypeError, AttributeError, zlib.error):
        return None


def _blocks_in_use(db: Transaction, server: str) -> set[str]:
    bodies = [body for (body,) in db.run("SELECT body FROM listings WHERE server = ?", (server,))]
    found = (_parsed(body) or {} for body in bodies if not _is_of_earlier_format(body))
    return {each for data in found for each in _block_ids(server, data)}


def _block_ids(server: str, data: Json) -> list[str]:
    return [_block_id(server, key) for key in data.get("blocks", ())]


def _block_id(server: str, key: str) -> str:
    """Servers share no block, so one server's listings tell whether a block is still in use."""
    return f"{hashlib.sha256(server.encode()).hexdigest()[:16]}:{key}"


def _block_row(block_id: str, block: Block) -> tuple[str, int, bytes, bytes]:
    outline = encode([block.names, block.marks])
    return block_id, _checksum(outline, block.body), outline, block.body


def _checksum(outline: bytes, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(outline))
