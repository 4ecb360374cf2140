"""Finds the tool that an App means. It knows only its own server, and uses that one's names.

A host confines an App to one connection. Behind the proxy all servers share one, and a call does
not say which App made it. So a bare name runs only where it can be from one App alone.
"""

from toolsearch.catalog.apps import is_open_to_apps
from toolsearch.catalog.text import name_alone, one_line
from toolsearch.catalog.tool import Tool
from toolsearch.proxy.calls.call import CallState, Refusal
from toolsearch.proxy.servers.registry import Registry


async def tool_of_an_app(registry: Registry, call: CallState) -> Tool | None:
    """For a direct call. None if the name is not an App's. The tool may be one that is held."""
    view, name = call.view, call.name
    if call.via is not None or name in view.builtins:
        return None
    public = view.app_tools.get(name) or view.tools.get(name)
    snapshot = registry.snapshot.of(call.session.identity)
    # Of all servers: an App whose own tool is denied must not get another server's in its place.
    meant = snapshot.tools_of_apps.get(name, []) if view.limits.apps else []
    if not meant or (public and [public] == meant):
        return view.app_tools.get(name)
    tool = meant[0]
    # The App of a server that is now down may still be on the screen.
    if (
        public
        or len(meant) > 1
        or await registry.absent_server_may_have(call.session, name, if_never_listed=False)
    ):
        raise _refusal('Not run: several servers have a tool "{}", and any may be meant.', name)
    allowed = (view.tools, view.app_tools, view.held)
    if not (is_open_to_apps(tool.raw) and any(tool.public in each for each in allowed)):
        raise _refusal('There is no tool "{}" that an App may call.', name)
    return tool


def refuse_if_led_astray(registry: Registry, call: CallState, tool: Tool) -> None:
    """For a tool that was found by a bare name which no App's server has."""
    snapshot = registry.snapshot.of(call.session.identity)
    if call.via is None and call.view.limits.apps and snapshot.tools_of_apps:
        said = f'Not run: no App has a tool "{{}}". If you mean {tool.public}, write that name.'
        raise _refusal(said, call.name)


def _refusal(said: str, name: str) -> Refusal:
    return Refusal(said.format(one_line(name)), recorded=said.format(name_alone(name)))
