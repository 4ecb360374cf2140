"""Logins in the index: who can read them, and what they outlast."""

import shutil

import pytest

from toolsearch.errors import DamagedLogin, SecretKeyError
from toolsearch.history.tables import clear, drop_expired
from toolsearch.store.database import StoreError
from toolsearch.store.logins import LOGINS, LoginQueries, Row

KEY, OTHER_KEY = "a1" * 16, "b2" * 16
ANN = Row("token:ann", "notes", "settings", "tokens")
BOB = ANN._replace(identity="token:bob")


def with_a_login(store):
    logins = LoginQueries(store.database, KEY)
    assert logins.compare_and_set(ANN, None, "ann's token", None)
    return logins


def rows(store):
    with store.database.transaction(write=False) as db:
        return db.run("SELECT * FROM logins")


def test_a_value_changes_only_from_what_its_writer_saw(store, other):
    ours, theirs = with_a_login(store), LoginQueries(other.database, KEY)
    assert theirs.compare_and_set(ANN, "ann's token", "refreshed", None)
    assert not ours.compare_and_set(ANN, "ann's token", "refreshed again", None)
    assert (ours.get(ANN), ours.get(BOB)) == ("refreshed", None)
    assert b"refreshed" not in rows(store)[0][-1]
    assert ours.compare_and_set(BOB, None, "a step that has expired", -1)
    assert theirs.get(BOB) is None


def test_a_logout_removes_one_identitys_login_and_is_announced(store, other):
    logins = with_a_login(store)
    for row in (ANN, BOB):
        logins.stamp(*row[:3])
    stamps, revision = logins.stamps(), other.revisions()[LOGINS]
    assert logins.erase(*ANN[:2])
    assert not logins.erase(*ANN[:2])
    assert (logins.get(ANN), logins.stamps()) == (None, {BOB[:2]: stamps[BOB[:2]]})
    assert other.revisions()[LOGINS] > revision


@pytest.mark.parametrize(
    ("key", "cause"), [("", "is not set"), ("short", "under 16"), (OTHER_KEY, "is not the key")]
)
def test_without_the_right_key_nothing_is_read_written_or_erased(opened, tmp_path, key, cause):
    with_a_login(store := opened(tmp_path))
    locked, before = LoginQueries(store.database, key), rows(store)
    for attempt in (
        lambda: locked.get(ANN),
        lambda: locked.compare_and_set(ANN, None, "over it", None),
        lambda: locked.compare_and_set(BOB, None, "beside it", None),
        lambda: locked.erase(*ANN[:2]),
    ):
        with pytest.raises(SecretKeyError, match=f"TOOLSEARCH_SECRET_KEY.*{cause}"):
            attempt()
    assert rows(store) == before


@pytest.mark.parametrize("part", Row._fields)
def test_a_row_is_of_no_use_under_another_name(opened, tmp_path, part):
    logins = with_a_login(store := opened(tmp_path))
    with store.database.transaction(write=True) as db:
        db.run(f"UPDATE logins SET {part} = 'another'")
    with pytest.raises(DamagedLogin):
        logins.get(moved := ANN._replace(**{part: "another"}))
    assert logins.erase(*moved[:2])


def test_a_login_outlasts_every_clean_up_and_the_loss_of_the_file(shop, opened):
    with_a_login(store := opened(shop.index))
    store.forget()
    clear(store)
    drop_expired(store)
    shutil.rmtree(shop.index)
    store.close()
    assert LoginQueries(opened(shop.index).database, KEY).get(ANN) == "ann's token"


def test_a_login_is_taken_out_of_a_damaged_file(opened, tmp_path):
    with_a_login(store := opened(tmp_path))
    with store.database.transaction(write=False) as db:
        [(page,)] = db.run("SELECT rootpage FROM sqlite_master WHERE name = 'usage'")
        [(size,)] = db.run("PRAGMA page_size")
    store.close()
    with (tmp_path / "index.sqlite").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"damage" * 100)
    with pytest.raises(StoreError, match="was damaged"):
        (store := opened(tmp_path)).add_usage({("notes", "add", ""): 1})
    assert LoginQueries(store.database, KEY).get(ANN) == "ann's token"


def test_an_index_that_is_served_from_memory_takes_no_login(opened, tmp_path):
    with opened(tmp_path).database.transaction(write=True) as db:
        db.run("UPDATE meta SET value = '99' WHERE key = 'format'")
    with pytest.raises(StoreError, match="Upgrade toolsearch"):
        with_a_login(opened(tmp_path))
