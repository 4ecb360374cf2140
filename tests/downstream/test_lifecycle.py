import asyncio

import pytest

from tests.harness.waiting import is_running
from toolsearch.config.load import load_config
from toolsearch.downstream.interfaces import ProxyCallbacks, ServerFailure
from toolsearch.downstream.lifecycle import TRANSITIONS, Event, State
from toolsearch.downstream.pool import Pool


def test_a_server_starts_only_where_it_has_no_process_and_nothing_follows_closing():
    may_start = {state for state, event in TRANSITIONS if event is Event.START}
    assert may_start == {State.STOPPED, State.FAILED}
    assert {to for (state, _), to in TRANSITIONS.items() if state is State.CLOSED} == {State.CLOSED}


def test_a_real_server_goes_through_every_state(shop):
    server = shop.server(at_start="exit")

    async def listed(*_):
        pass

    async def live():
        pool = Pool(
            load_config([shop.config]), ProxyCallbacks(lambda *_: None, listed, lambda _: None)
        )
        supervisor = pool.connection("one").supervisor
        assert supervisor.state is State.STOPPED
        with pytest.raises(ServerFailure, match="no licence key"):
            await supervisor.ready(False)
        assert supervisor.state is State.FAILED
        server.change(at_start=None)
        starting = asyncio.create_task(supervisor.ready(False))
        await asyncio.sleep(0)
        assert supervisor.state is State.STARTING
        await starting
        assert supervisor.state is State.RUNNING
        supervisor.retire()
        assert supervisor.state is State.STOPPED
        await supervisor.ready(False)
        await pool.close()
        with pytest.raises(ServerFailure, match="stopped for good"):
            await supervisor.ready(False)
        assert supervisor.state is State.CLOSED

    asyncio.run(live())
    assert len(server.pids()) == 3 and not any(map(is_running, server.pids()))
