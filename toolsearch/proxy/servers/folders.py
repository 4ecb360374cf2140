"""Whether a server's command line names something in its working folder.

`python server.py` is another program in each project, so its listing serves no other folder.
"""

import os
import re
from pathlib import Path

from toolsearch.config.settings import ServerSettings

_BETWEEN_WORDS = re.compile(r"""[\s=,;:'"&|()]+""")
_PROJECT_FILES = {
    "package.json": ("npm", "pnpm", "yarn", "bun"),
    "pyproject.toml": ("uv", "poetry", "pdm", "hatch", "pixi"),
    "deno.json": ("deno",),
    "Cargo.toml": ("cargo",),
    "Makefile": ("make",),
    "justfile": ("just",),
    "Gemfile": ("bundle",),
    "compose.yaml": ("compose",),
    "docker-compose.yml": ("compose", "docker-compose"),
}
"""Files that these programs read without being told, as `npm run mcp` does."""


def folder_of(server: ServerSettings) -> str:
    """Empty for a remote server, and for a folder that has been deleted."""
    environment = server.environment
    try:
        folder = os.path.abspath(environment.folder / environment.expand_home(server.cwd or ""))
    except OSError:
        return ""
    return folder if server.transport == "stdio" else ""


def names_something_in_its_folder(server: ServerSettings) -> bool:
    """It looks at the disk. When in doubt it says yes, which costs only a start."""
    if not (folder := folder_of(server)):
        return False
    texts = (server.command, *server.args, *server.env.values())
    words = {word for text in texts for word in (text, *_BETWEEN_WORDS.split(text)) if word}
    programs = {Path(word).stem for word in words}
    files = {file for file, readers in _PROJECT_FILES.items() if not programs.isdisjoint(readers)}
    for word in words:
        if not os.path.isabs(word) and not word.startswith("\\"):
            module = word.partition(".")[0] or word  # As in `python -m package.server`.
            files |= {word, module, f"{module}.py", f"{word}.js", f"node_modules/{word}"}
    return any(os.path.lexists(os.path.join(folder, file)) for file in files)
