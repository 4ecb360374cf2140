"""A client inside this process: the command line, the page or a Python program."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from toolsearch.downstream.interfaces import Headers, no_headers
from toolsearch.protocol.eras import can_answer, result_for, server_request_for, tool_for
from toolsearch.protocol.messages import INTERNAL_ERROR, METHOD_NOT_FOUND, Json, RpcError
from toolsearch.proxy.calls.call import ToolCall
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.session import Session

Elicit = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]
"""Takes the parameters of `elicitation/create`, and returns its result."""
_log = logging.getLogger(__name__)


class LocalCaller:
    """It takes results in the form of the legacy era, and can answer only elicitation."""

    modern = passes_input_required = False
    log_level = None

    def __init__(self, core: ProxyCore, session: Session, elicit: Elicit | None = None) -> None:
        self.core, self._registry, self._pipeline = core, core.registry, core.pipeline
        self.client, self.identity, self._elicit = session, session.identity, elicit
        self.headers: Headers = no_headers
        self.capabilities: Json = {"elicitation": {}} if elicit else {}

    def instructions(self) -> str:
        return self.client.give_instructions(self._registry.view_of(self.client))

    async def list_tools(self) -> list[Json]:
        await self._registry.relisting.running(self.identity, "tools")
        tools = self.client.list_tools(self._registry.view_of(self.client))
        return [tool_for(self.modern, tool) for tool in tools]

    async def call(self, name: str, arguments: Json | None) -> Json:
        result = await self._pipeline.run(self.client, ToolCall(name, arguments, self))
        return result_for(self.modern, "tools/call", result)

    def notify(self, method: str, params: Json) -> None:
        """Progress and log messages have nowhere to go."""

    async def ask(self, method: str, params: Json) -> Json:
        if self._elicit is None or not can_answer(self.capabilities, method, params):
            raise RpcError(METHOD_NOT_FOUND, f"The client does not support this kind of {method}.")
        try:
            answer = await self._elicit(server_request_for(self.modern, method, params))
            if not isinstance(answer, dict):
                raise TypeError(f'elicit returned {answer!r}, not a dict with an "action"')
        except Exception as error:  # The same for a confirmation and a server's form, in any era.
            _log.exception("The user could not be asked.")
            raise RpcError(INTERNAL_ERROR, f"The client failed: {type(error).__name__}.") from None
        return answer
