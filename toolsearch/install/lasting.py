"""Refuses to register a copy of toolsearch that `uvx` or `pipx run` keeps in its cache."""

import json
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from toolsearch.errors import ToolsearchError
from toolsearch.shell import shell_words

_CACHES = {
    "uv tool install": r"/(archive|builds|environments)-v\d+/",
    # pipx names the environment by a hash of what was asked for.
    "pipx install": r"/(pipx|\.cache|[Cc]ache)/[0-9a-f]{15}$",
}


def require_lasting(arguments: Sequence[str] | None) -> None:
    """`arguments` are those of the command, to run again. None where they may hold a secret."""
    prefix = Path(sys.prefix)
    installers = [name for name, place in _CACHES.items() if re.search(place, prefix.as_posix())]
    if (prefix / "pipx_metadata.json").exists() and prefix.parent.name != "venvs":
        installers.insert(0, "pipx install")
    if not installers:
        return
    again = "" if arguments is None else f"\n  {shell_words('toolsearch', *arguments)}"
    raise ToolsearchError(
        "This copy runs from a cache, and a client would lose its servers when that cache is "
        "emptied. Nothing was changed. Install toolsearch to stay, and then run it:"
        f"\n  {installers[0]} {shell_words(_source())}{again}"
    )


def _source() -> str:
    """What this copy was installed from, as an installer takes it."""
    try:
        origin = json.loads(metadata.distribution("toolsearch").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return "toolsearch"
    url, inside = str(origin["url"]), origin.get("subdirectory")
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
    elif url.startswith("file:") and not inside:
        return url2pathname(urlsplit(url).path)
    return url + (f"#subdirectory={inside}" if inside else "")
