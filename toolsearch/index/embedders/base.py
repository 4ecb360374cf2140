"""What every embedder offers."""

from collections.abc import Sequence
from typing import Protocol

from toolsearch.errors import ToolsearchError
from toolsearch.index.arrays import Floats

# How the id of the model that is tuned for tools begins.
TUNED_PREFIX = "tuned-"


class EmbedderUnavailable(ToolsearchError):
    """The model cannot be had, or did not answer. Search goes on by keyword."""


class Embedder(Protocol):
    """Turns texts into unit vectors, one row each. Thread-safe; fails as `EmbedderUnavailable`."""

    @property
    def id(self) -> str:
        """The model and its revision. Vectors are comparable only under one id."""

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        """Embed descriptions of tools."""

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests, which some models treat differently."""


def first_line(error: BaseException) -> str:
    """Return a library's error as the cause in one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
