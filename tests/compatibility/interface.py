"""Lists what users rely on, one `subject: fact` a line, from whichever toolsearch is imported.

A fact that begins with "requires" is a demand on the user. Every other fact is a promise.
"""

import inspect

import click
import httpx

import toolsearch
from tests.harness.workshop import tool
from toolsearch.cli.main import program

_METADATA = "/.well-known/oauth-protected-resource"
_PAGES = ("/healthz", "/readyz", "/metrics", _METADATA, f"{_METADATA}/mcp")


def commands():
    context = click.Context(program, **program.context_settings)
    named = {
        f"command {n}": program.get_command(context, n) for n in program.list_commands(context)
    }
    for subject, command in {"command toolsearch": program, **named}.items():
        parameters = command.get_params(click.Context(command, parent=context))
        arguments = [each for each in parameters if isinstance(each, click.Argument)]
        for parameter in parameters:
            if parameter in arguments:
                names = [f"argument {arguments.index(parameter) + 1}"]
            else:
                value = "" if parameter.is_flag else " VALUE"
                names = [flag + value for flag in (*parameter.opts, *parameter.secondary_opts)]
            for name in names:
                yield f"{subject}: takes {name}"
                if parameter.required:
                    yield f"{subject}: requires {name}"
                if parameter.multiple or parameter.nargs == -1:
                    yield f"{subject}: takes {name} many times"
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"{subject}: takes {name} = {choice}"


def exports():
    for name in toolsearch.__all__:
        exported = getattr(toolsearch, name)
        yield f"export {name}: exists"
        if isinstance(exported, type) and issubclass(exported, Exception):
            yield f"export {name}: is an exception"
            continue
        # Its docstring sends users to `build`, and its constructor takes private types.
        if name != "ToolIndex":
            yield from _signature(f"export {name}()", exported)
        for member in sorted({*dir(exported), *getattr(exported, "__annotations__", ())}):
            if not member.startswith("_") or member == "__len__":
                yield f"export {name}: has {member}"
                if inspect.isroutine(method := getattr(exported, member, None)):
                    yield from _signature(f"export {name}.{member}()", method)


def _signature(subject, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters, 1):
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{subject}: takes {parameter.name} by name"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{subject}: takes {parameter.name} in position {position}"
        if parameter.default is parameter.empty:
            yield f"{subject}: requires {parameter.name}"
        elif isinstance(parameter.default, str | int | None):
            yield f"{subject}: takes {parameter.name} = {parameter.default!r} by default"


def tools_and_routes(shop, issuer):
    """From one running service, with everything switched on that adds a tool or a page."""
    skill = shop.folder / "skills" / "recap" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Sum up the day.\n---\nBe brief.", encoding="utf-8")
    reader = tool("get", annotations={"readOnlyHint": True})
    shop.server(tools=[reader], entry={"trustReadOnly": True})
    shop.save(
        mode=True, maxResultTokens=1000, skills=["skills"], scripts=True, oidc=issuer.settings()
    )
    service = shop.serve_http()
    client = service.connect(headers={"authorization": f"Bearer {issuer.token()}"})

    tools = client.tools()
    for name in {"read_result", "skills__recap", "one__get"} - tools.keys():
        tools |= {hit["name"]: hit for hit in client.search(f"select:{name}")["tools"]}
    for name, definition in sorted(tools.items()):
        yield f"tool {name}: exists"
        schema = definition["inputSchema"]
        for argument, about in schema.get("properties", {}).items():
            yield f"tool {name}: takes {argument} as {about.get('type')}"
        yield from (f"tool {name}: requires {argument}" for argument in schema.get("required", ()))

    origin = service.url.removesuffix("/mcp")
    for path in _PAGES:
        for method in ("GET", "HEAD"):
            status = httpx.request(method, origin + path, trust_env=False).status_code
            yield f"route {path}: answers {method} with {status}"
    # The client has its stream open, so a second GET is a conflict.
    ping = {"jsonrpc": "2.0", "id": "ping", "method": "ping"}
    for method, body in (("POST", ping), ("GET", None), ("DELETE", None)):
        with client.http.stream(method, service.url, json=body) as response:
            yield f"route /mcp: answers {method} with {response.status_code}"


def broken(released, today):
    """The promises that are gone, and the new demands on something that was released."""
    subjects = {line.partition(": ")[0] for line in released}
    gone = [line for line in released if line not in today and ": requires " not in line]
    demands = [
        line
        for line in today
        if ": requires " in line and line not in released and line.partition(": ")[0] in subjects
    ]
    return gone + demands


def config_keys(value, path=()):
    """The path of each key in a config, without the entries of `env` and `headers`."""
    if isinstance(value, dict) and path[-1:] not in (("env",), ("headers",)):
        for key, inner in value.items():
            yield (*path, key)
            yield from config_keys(inner, (*path, key))
