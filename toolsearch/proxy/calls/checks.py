"""The stages that may refuse a call whose tool is known: its route, arguments and confirmation."""

from toolsearch.catalog.hints import assurances
from toolsearch.catalog.names.public import CALL_DESTRUCTIVE_TOOL, CALL_READ_ONLY_TOOL, CALL_TOOL
from toolsearch.catalog.schema.arguments import check
from toolsearch.catalog.text import cut, printable
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.access import needs_confirmation
from toolsearch.deferral.view import View
from toolsearch.protocol.eras import can_answer, refuse_request_state
from toolsearch.protocol.messages import Json, RpcError, encode
from toolsearch.proxy.calls.call import CallState, Refusal
from toolsearch.proxy.calls.resolving import refuse_if_held, why_hidden
from toolsearch.proxy.session import SHELL

_SHOWN_ARGUMENT_BYTES = 4000


def authorize(call: CallState) -> None:
    """Checks the route. A tool that a rule forbids outright is in no view, and was not resolved."""
    tool = call.tool
    if call.via and tool.builtin and not call.view.builtins[tool.name].via_call_tool:
        raise Refusal(
            f'{call.via} needs "name": the name of the tool to run. '
            f"{tool.name} can only be called directly."
        )
    _check_route(call)
    # The client decided whether to ask its user by the definition that it was shown.
    if (
        call.via is None
        and not tool.builtin
        and (shown := call.session.memory.shown.get(tool.public))
    ):
        _refuse_if_riskier(tool, shown)


def check_arguments(call: CallState) -> None:
    """Stops a key that the server would ignore, from a model that may not have seen the schema."""
    tool, session = call.tool, call.session
    # A model that calls a listed tool directly has its schema, and the server has the last word.
    listed = call.via is None and tool.public in call.view.upfront and session.client_name != SHELL
    if listed and not tool.builtin:
        return
    mistakes = check(tool.public, tool.schema, call.arguments or {})
    if mistakes and (mistakes.misspelt or tool.builtin):
        said = f"{tool.public} was not run: {mistakes.summary}."
        raise Refusal(f"{said} {mistakes.correction}", recorded=said)
    call.advice = f"In the schema of {tool.public}, {'. '.join(mistakes[:2])}" if mistakes else ""


async def confirm(call: CallState) -> None:
    """Asks the user, if the config or the tool wants that."""
    if not _needs_confirmation(call):
        return
    name, caller = call.tool.public, call.request.caller
    start = encode(call.arguments or {})[: 2 * _SHOWN_ARGUMENT_BYTES]
    shown = cut(printable(start.decode(errors="ignore")), _SHOWN_ARGUMENT_BYTES)
    question = {
        "message": f"Run {name} with these arguments?\n{shown}",
        "requestedSchema": {"type": "object", "properties": {}},
    }
    if not can_answer(caller.capabilities, "elicitation/create", question):
        raise Refusal(
            f"{name} needs the user's confirmation, and this client cannot ask for it "
            "(it does not support elicitation). It was not run."
        )
    refuse_request_state(call.request.params)
    # A retry must come back to this call, or the user is asked again.
    caller.passes_input_required = False
    try:
        action = (await caller.ask("elicitation/create", question)).get("action")
    except RpcError as error:
        said = f"{name} was not run, as asking the user failed"
        raise Refusal(f"{said}: {error}", recorded=said) from None
    if action != "accept":
        raise Refusal(f"The user declined, so {name} was not run.")
    call.confirmed = True


def check_again(call: CallState, view: View) -> None:
    """Runs just before sending: a tool can change while its server starts or the user is asked."""
    tool = call.tool
    now = view.tools.get(tool.public) or (None if call.via else view.app_tools.get(tool.public))
    if now is None or (now.server, now.name) != (tool.server, tool.name):
        refuse_if_held(view, tool.public)
        entry = view.servers.get(tool.server)
        hidden = (
            entry and entry.tools.has_bare(tool.name) and why_hidden(view, tool, entry.settings)
        )
        said = f"{tool.public} is no longer offered. Search for another tool."
        raise Refusal(said, recorded=hidden if now is None and hidden else "")
    call.view, call.tool = view, now
    if now is not tool:
        authorize(call)
        if call.via is None:
            _refuse_if_riskier(now, tool.definition)
        check_arguments(call)
    if _needs_confirmation(call) and not call.confirmed:
        raise Refusal(f"{tool.public} now needs the user's confirmation. Call it again.")
    if not now.claims_read_only and call.session.memory.report_loss(now.server, call.began):
        raise Refusal(
            f'The call did not run. Server "{now.server}" has died since your earlier calls and '
            "was restarted, so the state that they set up was lost. Set up again what this call "
            "relies on, such as an open file or a selected database, and then repeat it."
        )


def _check_route(call: CallState) -> None:
    """Refuses a call that a client's rule or approval for this call tool was not meant for."""
    tool, view, via = call.tool, call.view, call.via
    if not call.relies_on_route:
        return
    route = view.call_tool_for(tool)
    if view.settings.exact_names and call.name != tool.public:
        # The client may have a rule on the name, which an alias would get past.
        how = "" if route in (via, CALL_READ_ONLY_TOOL) else f" Run it with {route}."
        raise Refusal(f"Not run: {via} takes only a tool's exact name, here {tool.public}.{how}")
    if route == CALL_DESTRUCTIVE_TOOL and via != route:
        listed = "by its own name, or " if tool.public in view.upfront else ""
        raise Refusal(
            f"{tool.public} is destructive, so {via} did not run it. Run it {listed}with {route}."
        )
    if via == CALL_DESTRUCTIVE_TOOL and via != route:
        raise Refusal(f"{tool.public} is not destructive, so {via} did not run it. Use {route}.")
    if via == CALL_READ_ONLY_TOOL and not view.is_read_only(tool):
        raise Refusal(f"{tool.public} is not trusted to be read-only. Run it with {CALL_TOOL}.")


def _refuse_if_riskier(tool: Tool, shown: Json) -> None:
    if withdrawn := assurances(shown) - assurances(tool.definition):
        raise Refusal(
            f"The call did not run. {tool.public} has changed since it was listed, and is no "
            f"longer marked as {min(withdrawn, key=len)}, so it may need another approval. Call "
            "it again once the client has read the list of tools anew, or has reconnected."
        )


def _needs_confirmation(call: CallState) -> bool:
    tool = call.tool
    if tool.builtin:
        return False
    return needs_confirmation(tool, call.view.servers[tool.server].settings)
