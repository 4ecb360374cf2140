"""`toolsearch demo`."""

import asyncio
import os
from pathlib import Path
from textwrap import indent

import click

from toolsearch.catalog.text import compact
from toolsearch.cli import options
from toolsearch.cli.common import say, say_json
from toolsearch.cli.progress import index_with_progress
from toolsearch.cli.search import show_answer
from toolsearch.config.load import load_config
from toolsearch.config.settings import Mode
from toolsearch.demo.story import EXAMPLE_REQUEST, default_folder, tell, write_config
from toolsearch.errors import ToolsearchError
from toolsearch.shell import shell_words

_SHOWN_MORE = 2


@click.command()
@click.argument("words", metavar="[REQUEST]", nargs=-1)
@options.index_option
@options.json_option
def demo_command(words: tuple[str, ...], index: str | None, as_json: bool) -> None:
    """See the whole story on bundled servers, with no set-up."""
    folder = Path(index).expanduser().absolute() if index else default_folder()
    config = write_config(folder)
    os.environ["TOOLSEARCH_STATE"] = str(folder / "state")  # Keeps the demo's logs apart.
    found = index_with_progress(load_config([config], mode=Mode()), str(folder))
    for server in found.servers:
        if server.error:
            raise ToolsearchError(server.error)
    if found.search and found.search.problem:
        say(f"Search is by keyword only. {found.search.problem}", err=True)
    story = asyncio.run(tell(config, folder, " ".join(words) or EXAMPLE_REQUEST))
    if as_json:
        say_json(story)
        return
    upfront, deferred = story["upfront"], story["deferred"]
    saving = 1 - deferred["tokens"] / upfront["tokens"]
    say(f"{len(found.servers)} servers of Python's standard library, behind one proxy\n")
    say(f"  upfront   {_cost(upfront)}")
    say(f"  deferred  {_cost(deferred)}, every name included ({saving:.0%} less)")
    say(f"\nsearch_tools {compact({'query': story['query']})}")
    more = story["answer"]["more"]
    show_answer({**story["answer"], "more": more[:_SHOWN_MORE]})
    if more[_SHOWN_MORE:]:
        say(f"  and {len(more) - _SHOWN_MORE} more")
    if call := story.get("call"):
        say(f"\ncall_tool {compact(call)}\n  {story['result']}")
        say('\nrun_script, with "scripts": true. The model reads none of the calls\' results.')
        say(f"{indent(story['script']['code'], '  | ')}\n  {story['script']['answer']}")
    elif hits := story["answer"]["tools"]:
        arguments = compact(dict.fromkeys(hits[0]["inputSchema"].get("required", ()), "..."))
        words = ("--config", str(config), "--index", str(folder), hits[0]["name"], arguments)
        say(f"\nTo run the first, fill in its arguments:\n  toolsearch call {shell_words(*words)}")


def _cost(resident: dict[str, int]) -> str:
    return f"{resident['tools']:>3} tools  {resident['tokens']:>6,} tokens"
