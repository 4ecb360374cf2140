"""The pool's cost follows the servers that are in use, and it forgets those who have left."""

import asyncio
import gc
import time
import weakref

import pytest

from tests.harness.steps import counted_calls, lines_run
from tests.harness.waiting import PATIENCE, is_running
from toolsearch.config.load import load_config
from toolsearch.downstream.interfaces import ProxyCallbacks, ServerFailure
from toolsearch.downstream.pool import Pool

pytestmark = pytest.mark.anyio


@pytest.fixture
async def open_pool(shop):
    pools = []

    async def listed(*_):
        pass

    def make():
        pools.append(
            Pool(
                load_config([shop.config]), ProxyCallbacks(lambda *_: None, listed, lambda _: None)
            )
        )
        return pools[-1]

    yield make
    for pool in pools:
        await pool.close()


@pytest.fixture
def hours_pass(monkeypatch):
    """Moves the clock on, and has the pool tended after each hour."""
    clock, ahead = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock() + ahead[0])

    def wait(pool, hours):
        for _ in range(hours):
            ahead[0] += 3601
            pool.reap_idle()

    return wait


async def collected(references):
    async with asyncio.timeout(PATIENCE / 6):
        while any(reference() for reference in references):
            await asyncio.sleep(0.02)
            gc.collect()


async def test_servers_that_were_listed_and_stopped_add_nothing_to_a_lookup(shop, open_pool):
    shop.server("used")
    shop.entries |= {f"other{n}": {"command": "unused"} for n in range(1298)}
    shop.save()
    pool = open_pool()
    used = pool.connection("used").supervisor
    await used.ready(False)

    def look_up():
        assert pool.supervisors("used") == pool.supervisors("used", "") == [used]
        assert used in pool.supervisors(identity="")
        assert (pool.faults(), pool.processes) == ({}, 1)
        pool.reap_idle()

    async def costs():
        with counted_calls() as calls:
            await pool.refresh("", "tools")
        return lines_run(look_up), calls.total

    alone = await costs()
    for name in shop.entries:
        pool.connection(name)
    pool.reap_idle()
    assert all(now < 2 * then for now, then in zip(await costs(), alone, strict=True))


async def test_other_identities_add_nothing_to_the_lookups_of_one(shop, open_pool):
    shop.server("own")
    shop.server("common", entry={"shared": True})
    pool = open_pool()
    pool.connection("own", "")
    own, common = (pool.connection(name, "ann").supervisor for name in ("own", "common"))

    def look_up():
        assert pool.supervisors(identity="ann") == [own, common]
        assert pool.supervisors("own", "ann") == [own]
        assert pool.supervisors("common", "ann") == [common]

    alone = lines_run(look_up)
    for n in range(1000):
        pool.connection("own", f"user{n}")
    assert lines_run(look_up) < 2 * alone


async def test_identities_that_have_left_are_forgotten(shop, open_pool, hours_pass):
    shop.server("sound")
    shop.server("broken", at_start="exit")
    pool = open_pool()
    for identity in ("", "left"):
        with pytest.raises(ServerFailure):
            await pool.connection("broken", identity).supervisor.ready(False)
    for identity in ("stays", "left"):
        await pool.connection("sound", identity).supervisor.ready(False)
    gone = [weakref.ref(supervisor) for supervisor in pool.supervisors(identity="left")]
    pool.supervisors("sound", "left")[0].retire()
    pool.reap_idle()
    assert len(gone) == 2 and list(pool.faults("left")) == ["broken"]

    hours_pass(pool, 2)
    await collected(gone)
    assert list(pool.faults()) == ["broken"]
    assert pool.supervisors("sound", "stays")[0].running
    assert (await pool.connection("sound", "left").supervisor.ready(False)).alive


async def test_a_server_that_starts_from_rest_is_counted_kept_and_closed(
    shop, open_pool, hours_pass
):
    server, pool = shop.server(), open_pool()
    supervisor = pool.connection("one", "ann").supervisor
    pool.reap_idle()
    await supervisor.ready(False)
    hours_pass(pool, 2)
    assert pool.processes == 1 and pool.supervisors("one", "ann") == [supervisor]
    await pool.close()
    assert not any(map(is_running, server.pids()))


async def test_a_fault_in_one_era_stays_over_once_the_other_has_connected(
    shop, open_pool, hours_pass
):
    server, pool = shop.server(http=True, away=503, eras=["legacy", "modern"]), open_pool()
    with pytest.raises(ServerFailure):
        await pool.connection("one", modern=True).supervisor.ready(True)
    assert list(pool.faults()) == ["one"]
    server.change(away=None)
    await (sound := pool.connection("one").supervisor).ready(False)
    sound.retire()
    hours_pass(pool, 2)
    assert not sound.running and pool.faults() == {}
