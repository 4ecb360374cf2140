"""`toolsearch hook`."""

from pathlib import Path

import click
from msgspec.structs import replace

from toolsearch.cli import options
from toolsearch.cli.common import config_of, log_to_stderr
from toolsearch.cli.serve import run_and_exit
from toolsearch.config.load import load_config
from toolsearch.config.settings import Mode, Profile, Settings
from toolsearch.deferral.view import ViewKey
from toolsearch.install.client_files import Places
from toolsearch.install.keep_names import search_hook
from toolsearch.install.keep_names.listings import WrappedTools
from toolsearch.protocol.messages import Json
from toolsearch.proxy.builtins.rerank import RERANK
from toolsearch.proxy.calls.call import CallState
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.stdio import serve_stdio

_NO_SERVER = Profile("hook", servers=())
"""The client's profile. With it, this process lists, starts and calls no server."""


@click.command()
@options.config_option
@options.index_option
def hook_command(files: tuple[Path, ...], index: str | None) -> None:
    """Rank for Claude Code's own tool search. `install --keep-names` registers this."""
    log_to_stderr()
    places = Places.here(Path.cwd())
    files = tuple(file for file in files if file.exists())  # Wrapped servers need no config.
    settings = Settings(
        role="hook",
        mode=Mode("false"),
        history=False,
        learn=False,
        embedding=(config_of(files).settings if files else Settings()).embedding,
        profiles={_NO_SERVER.name: _NO_SERVER},
    )
    config = load_config({"mcpServers": search_hook.wrapped_here(places)})
    core = ProxyCore(replace(config, settings=settings), index)
    wrapped, rerank = WrappedTools(core.registry, index), core.builtins[RERANK]

    async def rerank_current_tools(call: CallState) -> Json:
        assert rerank.run is not None
        await wrapped.update()
        return await rerank.run(call)

    core.builtins[RERANK] = replace(rerank, run=rerank_current_tools)
    run_and_exit(serve_stdio(core, ViewKey(_NO_SERVER.name)))
