"""`toolsearch search`."""

import json
from pathlib import Path

import click

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.catalog.text import summary
from toolsearch.cli import options
from toolsearch.cli.common import log_to_stderr, say, say_json, view_key_of
from toolsearch.cli.here import config_here
from toolsearch.cli.shell_client import call_through_proxy
from toolsearch.errors import ConfigError
from toolsearch.index.query import parse_query
from toolsearch.protocol.messages import Json


@click.command()
@click.argument("words", metavar="QUERY", nargs=-1)
@click.option(
    "--limit", type=click.IntRange(1), help="How many hits. By default, those close to the best."
)
@click.option("--server", metavar="NAME", help="Only this server. With no query, list its tools.")
@options.config_option
@options.index_option
@options.profile_option
@options.whose_option
@options.json_option
def search_command(
    words: tuple[str, ...],
    limit: int | None,
    server: str | None,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    """Search for tools, as the model does."""
    if not words and not server:
        raise click.UsageError("Give a QUERY, or --server to list one server's tools.")
    log_to_stderr()
    config, index = config_here(files, index, client=client)
    query = " ".join(words)
    result = call_through_proxy(
        config,
        index,
        view_key_of(config, profile),
        SEARCH_TOOLS,
        {"query": query, "limit": limit, "server": server},
        needs_vectors=bool(parse_query(query).text),
    )
    text = result["content"][0]["text"]
    if result.get("isError"):
        raise ConfigError(text)
    (say_json if as_json else show_answer)(json.loads(text))


def show_answer(answer: Json) -> None:
    rows = []
    for hit in (*answer["tools"], *answer["more"]):
        rows.append(
            (hit["name"], hit["summary"] if "summary" in hit else summary(hit["description"]))
        )
        rows += [(copy, "The same, on another server") for copy in hit.get("also", ())]
    width = max((len(name) for name, _ in rows), default=0)
    for name, about in rows:
        say(f"  {name:<{width}}  {about}".rstrip())
    if "note" in answer:
        say(answer["note"])
