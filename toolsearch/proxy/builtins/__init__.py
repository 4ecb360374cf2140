"""The tools that the proxy answers by itself. To add one, write its file and list it here."""

from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View
from toolsearch.proxy.builtins import (
    call_tool,
    read_result,
    rerank,
    run_script,
    search_tools,
    skills,
)
from toolsearch.proxy.calls.builtin import Handler

BUILTINS = {
    builtin.name: builtin
    for builtin in (
        search_tools.BUILTIN,
        call_tool.BUILTIN,
        call_tool.READ_ONLY_BUILTIN,
        call_tool.DESTRUCTIVE_BUILTIN,
        read_result.BUILTIN,
        run_script.BUILTIN,
        rerank.BUILTIN,
    )
}


def handler_for(view: View, tool: Tool) -> Handler | None:
    """What runs a tool inside the proxy; None for a server's tool."""
    if tool.builtin:
        return BUILTINS[tool.name].run
    return skills.run if view.is_skill(tool) else None
