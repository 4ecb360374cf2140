"""The proxy as a Python object, for an agent that needs no child process between."""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Self

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.load import find_profile, load_config
from toolsearch.config.loops import refuse_to_nest
from toolsearch.config.options import parse_mode
from toolsearch.deferral.view import ViewKey
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.protocol.messages import RpcError
from toolsearch.protocol.numbers import Number, write_number
from toolsearch.proxy.calls.call import text_result
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.local_caller import Elicit, LocalCaller
from toolsearch.proxy.session import Session
from toolsearch.proxy.status import status_of

_Path = str | os.PathLike[str]


class Proxy:
    """The proxy that `toolsearch serve` runs, under the same rules, inside your event loop.

    What its methods return is yours to change.
    """

    def __init__(self, caller: LocalCaller) -> None:
        """Use `Proxy.open`."""
        self._caller: LocalCaller | None = caller
        self._loop = asyncio.get_running_loop()

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls,
        config: _Path | Sequence[_Path] | Mapping[str, Any] | None = None,
        *,
        index: _Path | None = None,
        profile: str | None = None,
        mode: str | bool | None = None,
        cwd: _Path | None = None,
        env: Mapping[str, str] | None = None,
        elicit: Elicit | None = None,
    ) -> AsyncIterator[Self]:
        """Opens a proxy for an `async with` block, at whose end its servers are stopped.

        `config` is a file, several files, or what one holds. It, `index`, `profile` and `mode`
        mean what the flags of `serve` do. `cwd` replaces the process's folder and `env` adds to
        its variables, for this proxy alone. `elicit` answers confirmations and servers' questions;
        without it, a tool that needs confirmation is refused.

        Raises `ToolsearchError` for a config or an index that cannot be used.
        """
        environment = Environment(PROCESS.path(cwd or "")).with_variables(_copy(dict(env or {})))
        for name, value in environment.variables.items():
            if not isinstance(value, str):
                raise TypeError(f"env: {name} must be a string, not {type(value).__name__}.")
        if not environment.folder.is_dir():
            raise ConfigError(f"cwd: {environment.folder} is not a folder.")
        source = [config] if isinstance(config, str | os.PathLike) else config
        if isinstance(source, Sequence) and not source:  # It must not open the user's own config.
            raise ConfigError("config: the list of files is empty.")
        loaded = load_config(
            _copy(dict(source)) if isinstance(source, Mapping) else source or (),
            mode=None if mode is None else parse_mode(mode, "mode"),
            environment=environment,
        )
        refuse_to_nest(loaded)
        view_key = ViewKey(find_profile(loaded, profile).name)
        async with await asyncio.to_thread(ProxyCore, loaded, index, uses_host=False) as core:
            session = Session(view_key=view_key, client_name="python")
            caller = LocalCaller(core, session, elicit and _as_over_a_wire(elicit))
            core.registry.only_client = caller
            await core.registry.note_used_servers(session)
            await core.start(caller.capabilities, view_key)
            core.searcher.keep_indexed(lambda: [view_key])
            proxy = cls(caller)
            try:
                yield proxy
            finally:
                proxy._caller = None

    @property
    def instructions(self) -> str:
        """What a client would add to its system prompt."""
        return self._open().instructions()

    async def list_tools(self) -> list[dict[str, Any]]:
        """The definitions that a client would be shown."""
        return [_plain(tool) for tool in await self._open().list_tools()]

    async def search(
        self,
        query: str = "",
        limit: int | None = None,
        *,
        queries: Sequence[str] = (),
        server: str | None = None,
    ) -> dict[str, Any]:
        """The answer of `search_tools`. Raises `ToolsearchError` for a query that it refuses."""
        arguments = {"query": query, "queries": queries, "limit": limit, "server": server}
        result = await self.call(SEARCH_TOOLS, arguments)
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise ToolsearchError(text)
        return dict(json.loads(text))

    async def call(self, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Runs any tool, listed or deferred. A refusal or a failure is a result with `isError`."""
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {type(name).__name__}.")
        caller = self._open_in_this_loop()
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        try:
            return dict(_plain(await caller.call(name, _copy({} if given is None else given))))
        except RpcError as error:
            return text_result(error.describe(), is_error=True)
        except RuntimeError:
            self._open()  # The block may have ended meanwhile, which is the clearer cause.
            raise

    async def status(self, *, saved: bool = False) -> dict[str, Any]:
        """What `toolsearch status --json` gives. It tries every server, or none with `saved`."""
        # Few programs ask, and the rest need not load what reads the clients' settings.
        from toolsearch.install.discovery import Discovery
        from toolsearch.install.overview import Overview

        caller = self._open_in_this_loop()
        config = caller.core.config
        found = await status_of(caller.core, caller.client.view_key, "none" if saved else "all")

        def describe() -> dict[str, Any]:
            folder = config.environment.folder
            setup = Discovery(folder, config.files)()
            return Overview.of(found, setup, folder, config.environment).as_json(config.environment)

        return await asyncio.to_thread(describe)

    def _open_in_this_loop(self) -> LocalCaller:
        caller = self._open()
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError(
                "This Proxy belongs to the event loop that opened it. From another thread, use "
                "asyncio.run_coroutine_threadsafe."
            )
        return caller

    def _open(self) -> LocalCaller:
        if self._caller is None:
            raise RuntimeError("This Proxy is closed. Use it inside its `async with` block.")
        return self._caller


def _as_over_a_wire(elicit: Elicit) -> Elicit:
    async def ask(question: dict[str, Any]) -> Any:
        return _copy(await elicit(_plain(question)))

    return ask


def _plain(value: Any) -> Any:
    """A copy with a float for each number whose value a float has. Libraries refuse subclasses."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Number):
        with contextlib.suppress(ArithmeticError):  # An exponent too large even for a Decimal.
            if Decimal(value.text) == Decimal(repr(float(value))):
                return float(value)
    return value


def _copy(value: Any) -> Any:
    """As over a wire. A path becomes its text, and what JSON cannot hold is a `TypeError`."""
    if isinstance(value, dict):
        return {_key(key): _copy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy(item) for item in value]
    if value is None or type(value) in (str, int, float, bool, Number):
        return value
    if isinstance(value, Decimal) and value.is_finite():
        return Number(str(value))
    return str(value) if isinstance(value, os.PathLike) else json.loads(_as_json(value))


def _key(key: Any) -> str:
    return key if type(key) is str else next(iter(json.loads(_as_json({key: None}))))


def _as_json(value: Any) -> str:
    return json.dumps(value, default=write_number)
