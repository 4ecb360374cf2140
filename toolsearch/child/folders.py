"""Whether a server's command line names something in its working folder.

`python server.py` is another program in each project, so its listing serves no other folder.
"""

import os
import re
from collections.abc import Iterable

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


def names_something_in(folder: str, texts: Iterable[str]) -> bool:
    """`texts` are a command, its arguments and its variables' values. It looks at the disk.

    When in doubt it says yes, which costs only a start.
    """
    if not folder:
        return False
    words = {word for text in texts for word in (text, *_BETWEEN_WORDS.split(text)) if word}
    programs = {os.path.splitext(os.path.basename(word))[0] for word in words}
    files = {file for file, readers in _PROJECT_FILES.items() if not programs.isdisjoint(readers)}
    for word in words:
        if not os.path.isabs(word) and not word.startswith("\\"):
            module = word.partition(".")[0] or word  # As in `python -m package.server`.
            files |= {word, module, f"{module}.py", f"{word}.js", f"node_modules/{word}"}
    return any(os.path.lexists(os.path.join(folder, file)) for file in files)
