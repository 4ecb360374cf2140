"""Embeds a window's new tools before its first search, in a process that then ends.

So the window stays light until it searches, and that search finds its vectors saved. A derived
file notes which sections have theirs, since finding that out would take the model.
"""

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from toolsearch.child.streams import take_input
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.errors import ToolsearchError
from toolsearch.index.segments import derived
from toolsearch.index.segments.sections import Documents, Section
from toolsearch.proxy.storage import Storage
from toolsearch.sharing.address import installation
from toolsearch.sharing.link import run_module
from toolsearch.store.opening import open_store

_FEW_TOOLS = 128
"""The first search embeds this many by itself, in a second or two."""
_MAX_NOTED = 10_000


def note_embedded(folder: Path, settings: EmbeddingSettings, documents: Documents) -> None:
    known = _noted(folder, settings)
    if new := {section.key for section in documents.sections}.difference(known):
        text = " ".join([*known[-_MAX_NOTED:], *new])
        derived.write(_notes(folder, settings), text.encode())


def is_embedded(folder: Path, settings: EmbeddingSettings, documents: Documents) -> bool:
    """Whether the model has been loaded before, and at most a few tools lack their vectors."""
    known = set(_noted(folder, settings))
    return (
        bool(known) and sum(len(s) for s in documents.sections if s.key not in known) <= _FEW_TOOLS
    )


def _noted(folder: Path, settings: EmbeddingSettings) -> list[str]:
    data = derived.read(_notes(folder, settings)) or b""
    return data[: -derived.CHECKSUM_BYTES].decode(errors="replace").split()


def _notes(folder: Path, settings: EmbeddingSettings) -> Path:
    """An upgrade may bring another default model."""
    return folder / f"{derived.digest([repr(settings), installation()])}.embedded"


class Ahead:
    """Runs one process at a time, each time on the latest catalog. It ends with the window."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._wanted: tuple[EmbeddingSettings, Documents] | None = None
        self._changed = threading.Event()
        threading.Thread(target=self._work, name="ahead", daemon=True).start()

    def want(self, settings: EmbeddingSettings, documents: Documents) -> None:
        self._wanted = (settings, documents)
        self._changed.set()

    def _work(self) -> None:
        failed = None
        while self._changed.wait():
            self._changed.clear()
            assert self._wanted is not None
            settings, documents = self._wanted
            if settings != failed and not is_embedded(self._folder, settings, documents):
                failed = None if self._embed(settings, documents) else settings

    def _embed(self, settings: EmbeddingSettings, documents: Documents) -> bool:
        with (
            contextlib.suppress(OSError),
            run_module("proxy.search.ahead", stdin=subprocess.PIPE, stdout=sys.stderr) as child,
        ):
            assert child.stdin is not None
            pickle.dump((os.getcwd(), self._folder, settings), child.stdin)
            for each in documents.sections:
                pickle.dump((each.key, each.server, list(each)), child.stdin)
            pickle.dump(None, child.stdin)
            child.stdin.flush()
            return child.wait() == 0
        return False


def _sections(source: IO[bytes]) -> Iterator[Section]:
    while sent := pickle.load(source):
        key, server, documents = sent
        yield Section(key, server, [each.name for each in documents], documents.__getitem__)


def _main() -> int:
    def end_with_the_window() -> None:
        os.read(window, 1)
        os._exit(1)

    try:
        working_folder, folder, settings = pickle.load(sys.stdin.buffer)
        documents = Documents([*_sections(sys.stdin.buffer)])
    except (EOFError, pickle.UnpicklingError):  # The window has closed.
        return 1

    window = take_input()

    from toolsearch.index.embedders import load_embedder
    from toolsearch.index.ranker import Ranker

    os.chdir(working_folder)
    threading.Thread(target=end_with_the_window, daemon=True).start()
    try:
        ranker, storage = Ranker.build(documents, folder=folder), Storage(open_store(folder))
        ranker.with_vectors(load_embedder(settings), storage, folder=folder)
    except ToolsearchError as error:
        logging.warning("toolsearch: Searching by keyword only. %s", error)
        return 1
    note_embedded(folder, settings, documents)
    storage.store.close()
    return 0


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    os._exit(_main())
