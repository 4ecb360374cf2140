"""`CLAUDE.md`, its rules and all that they import."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from toolsearch.audit.item import MEMORY, Item
from toolsearch.catalog.text import tokens
from toolsearch.install.known import claude_files
from toolsearch.install.places import Places
from toolsearch.skills.front_matter import markdown_files, read_page

_MOST_HOPS = 4
_LARGEST_BYTES = 4 * 2**20
_FENCED = r"^[ ]{0,3}(?P<fence>`{3,}|~{3,}).*?(?:^[ ]{0,3}(?P=fence)|\Z)"
_BLOCK_COMMENT = re.compile(rf"(?P<code>{_FENCED})|^[ ]{{0,3}}<!--.*?-->[ \t]*\n?", re.S | re.M)
_CODE = re.compile(
    rf"{_FENCED}|(?P<ticks>`+)(?:(?!\n\n).)+?(?P=ticks)|<!--.*?-->|(?<=\n\n)(?: {{4}}[^\n]*\n?)+",
    re.S | re.M,
)
_IMPORT = re.compile(r"(?:^|(?<=[\s*]))@((?:\\ |[^\s\\#*])+)")


def memory_items(places: Places, excluded: Sequence[str]) -> Iterator[Item]:
    """A file counts once, however many others import it; that is also what ends a cycle."""
    seen: set[str] = set()

    def load(path: Path, scope: str, hops: int, note: str, resident: bool) -> Iterator[Item]:
        real = os.path.realpath(path)
        if real in seen or not os.path.isfile(real):
            return
        seen.add(real)
        name = _shown(path, places)
        if any(fnmatch(path.as_posix(), glob) for glob in excluded):
            yield Item(MEMORY, name, scope, path, note="in claudeMdExcludes")
            return
        if path.stat().st_size > _LARGEST_BYTES:
            yield Item(MEMORY, name, scope, path, note="not loaded: over 4 MiB")
            return
        page = read_page(path)
        if "\0" in page.body:
            return
        if not hops and "rules" in path.parts and page.fields.get("paths"):
            resident, note = False, "loaded only for its paths"
        text = _BLOCK_COMMENT.sub(lambda found: found["code"] or "", page.body).strip()
        cost = tokens(text)
        yield Item(MEMORY, name, scope, path, cost * resident, cost * (not resident), note)
        for target in _imports(text, path, places) if hops < _MOST_HOPS else ():
            yield from load(target, scope, hops + 1, f"imported by {name}", resident)

    for scope, path in _roots(places):
        yield from load(path, scope, 0, "", True)


def _roots(places: Places) -> list[tuple[str, Path]]:
    user = claude_files.config_dir(places)
    roots = [("managed", claude_files.managed_dir(places) / "CLAUDE.md")]
    roots += [("user", path) for path in (user / "CLAUDE.md", *markdown_files(user / "rules"))]
    folders = [*reversed(places.folder.parents), places.folder]
    folders = folders[folders.index(places.system) :] if places.system in folders else folders
    names = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    own = [folder / name for folder in folders for name in names if (folder / name).parent != user]
    if not any(map(os.path.isfile, own)):
        own = [folder / "AGENTS.md" for folder in folders]
    rules = [path for folder in folders for path in markdown_files(folder / ".claude" / "rules")]
    return roots + [("project", path) for path in (*own, *rules)]


def _imports(text: str, importer: Path, places: Places) -> Iterator[Path]:
    for written in _IMPORT.findall(_CODE.sub(" ", text)):
        name = written.replace("\\ ", " ")
        base = places.home if name.startswith("~/") else importer.parent
        exact = base / name.removeprefix("~/")
        # The full stop that ends a sentence is not part of the path.
        target = exact if os.path.isfile(exact) else str(exact).rstrip(".,;:!?)")
        yield Path(os.path.normpath(target))


def _shown(path: Path, places: Places) -> str:
    for base, mark in ((places.folder, ""), (places.home, "~/")):
        if path.is_relative_to(base):
            return mark + path.relative_to(base).as_posix()
    return str(path)
