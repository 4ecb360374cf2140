"""What only a database across a network can do: be away, hang, and need a password."""

import contextlib
import sys
import threading
import time

import pytest

from tests.harness.waiting import PATIENCE, until
from tests.store.programs import PASSWORD
from toolsearch.errors import ConfigError
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError

pytestmark = pytest.mark.heavy


def answers(store):
    with contextlib.suppress(StoreError):
        return store.revisions() is not None
    return False


def seconds_to_fail(work, match):
    start = time.monotonic()
    with pytest.raises(StoreError, match=match):
        work()
    return time.monotonic() - start


def test_a_store_opened_in_an_outage_joins_the_others_afterwards(postgres, opened):
    url = postgres.new_index()
    digest = opened(url).digest("launch")
    postgres.stop()
    late = opened(url)
    assert not answers(late)
    with pytest.raises(StoreError, match=r"PostgreSQL at 127\.0\.0\.1:\d+/postgres.*refused"):
        opened(url, must_write=True)
    postgres.start()
    until(lambda: answers(late))
    assert late.digest("launch") == digest


def test_a_restart_between_two_uses_fails_neither(postgres, opened):
    store = opened(postgres.new_index())
    store.save_slow_start("launch")
    postgres.stop()
    postgres.start()
    assert store.slow_starts() == {"launch"}


def test_vectors_made_in_an_outage_are_at_hand_and_are_saved_after_it(postgres, opened):
    url = postgres.new_index()
    store = opened(url)
    postgres.stop()
    with store.database.embedding_lock(), pytest.raises(StoreError):
        store.save_vectors("mini", {"new": b"2"})
    assert Storage(store).get_vectors("mini", ["new", "absent"]) == {"new": b"2"}
    postgres.start()
    until(lambda: answers(store))
    assert opened(url).vectors("mini", ["new"]) == {"new": b"2"}


def test_a_server_that_hangs_is_waited_for_once_and_briefly(postgres, opened, monkeypatch):
    monkeypatch.setattr("toolsearch.store.postgres.ANSWER_SECONDS", 1)
    store = opened(postgres.new_index())
    store.approve("git", {})
    before = store.revisions()
    with postgres.frozen():
        assert 1 <= seconds_to_fail(store.revisions, "no answer within 1 s") < 5
        assert seconds_to_fail(store.revisions, "PostgreSQL") < 0.9
    until(lambda: answers(store))
    assert store.revisions()["approvals"] > before["approvals"], "a read may have been lost"


def test_a_writer_that_freezes_in_its_turn_does_not_stop_the_others(postgres, opened):
    url = postgres.new_index()
    frozen, other = opened(url), opened(url)
    with pytest.raises(StoreError), frozen.database.transaction(write=True) as db:
        db.run("INSERT INTO slow_starts VALUES ('lost')")
        other.save_slow_start("saved")
    assert other.slow_starts() == {"saved"}


def test_the_embedding_lock_is_waited_for_past_one_try(postgres, opened):
    url, entered = postgres.new_index(), threading.Event()
    holder, waiter = opened(url), opened(url)

    def follow():
        with waiter.database.embedding_lock():
            entered.set()

    with holder.database.embedding_lock():
        threading.Thread(target=follow, daemon=True).start()
        assert not entered.wait(3.5)
    assert entered.wait(PATIENCE)


def test_a_database_that_was_emptied_is_set_up_again(postgres, opened):
    store = opened(url := postgres.new_index())
    [(schema,)] = postgres.query(url, "SHOW search_path")
    postgres.query(url, f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
    until(lambda: answers(store))
    assert store.digest("launch") == opened(url).digest("launch")


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("hush-hush", "password authentication failed"),
        ("hush@hush", "malformed"),
        ("hush/hush", "malformed"),
        ("12/hush", "malformed"),
        ("hush%zzhush", "malformed"),
    ],
)
def test_no_error_shows_the_password(postgres, shop, password, cause):
    shop.server()
    shop.index = postgres.url.replace(PASSWORD, password)
    done = shop.run("forget", status=2 if cause == "malformed" else 1)
    assert cause in done.stderr
    assert "hush" not in done.stdout + done.stderr


def test_a_url_of_another_kind_is_not_taken_for_a_folder(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=r"^--index: mysql:// is not supported[^@]*$"):
        opened("mysql://owner:hush@127.0.0.1/index")
    assert not list(tmp_path.iterdir())


def test_without_psycopg_a_folder_opens_and_a_url_names_the_extra(opened, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert opened(tmp_path).revisions() == {}
    with pytest.raises(ConfigError, match="`postgres` extra"):
        opened("postgresql:///index")
