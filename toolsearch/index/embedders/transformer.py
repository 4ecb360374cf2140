"""Any model that the sentence-transformers library runs, by name or folder."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.embedders import hub
from toolsearch.index.embedders.base import EmbedderUnavailable, first_line


class TransformerEmbedder:
    """Uses the model's own pooling and prompts, and a GPU if there is one."""

    def __init__(self, model: str, show_progress: bool = False) -> None:
        folder = hub.local_folder(model)
        load = _loader(model)
        if folder:
            try:
                self._model = load(str(folder), local_files_only=True)
            except Exception as error:
                raise EmbedderUnavailable(
                    f"The embedding model {model} could not be loaded: {first_line(error)}. "
                    "Set toolSearch.embedding.model to a folder that sentence-transformers saved."
                ) from error
            revision = hub.folder_revision(folder)
        else:
            model = model if "/" in model else f"sentence-transformers/{model}"
            self._model = _from_hub(model, load, show_progress)
            snapshot = hub.cached_snapshot(model)
            revision = snapshot.name if snapshot else "main"
        if self._model.device.type == "cpu":
            self._model.float()  # Most CPUs only emulate 16-bit floats, several times slower.
        self.id = f"sentence-transformers:{model}@{revision}"
        self._lock = threading.Lock()  # Each call changes the shared tokenizer's settings.

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        """Embed descriptions of tools."""
        return self._embed(self._model.encode_document, texts)

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests."""
        return self._embed(self._model.encode_query, texts)

    def _embed(self, encode: Callable[..., Any], texts: Sequence[str]) -> Floats:
        try:
            with self._lock:
                return unit(encode(list(texts), batch_size=16, show_progress_bar=False))
        except Exception as error:
            raise EmbedderUnavailable(
                f"The embedding model {self.id} failed: {first_line(error)}. "
                "Choose a smaller text embedding model in toolSearch.embedding.model."
            ) from error


def _loader(model: str) -> Callable[..., Any]:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging
    except ImportError as error:
        raise EmbedderUnavailable(
            f"The embedding model {model} needs the sentence-transformers library: "
            f"{first_line(error)}. Install toolsearch with its `sentence-transformers` extra."
        ) from error

    def load(name: str, *, local_files_only: bool = False) -> Any:
        with _without_bars(logging) if local_files_only else nullcontext():
            return SentenceTransformer(name, local_files_only=local_files_only)

    return load


@contextmanager
def _without_bars(logging: Any) -> Iterator[None]:
    """`transformers` would draw one for loading weights, at every start."""
    shown = logging.is_progress_bar_enabled()
    with hub.restoring_settings():
        logging.disable_progress_bar()
        try:
            yield
        finally:
            if shown:
                logging.enable_progress_bar()


def _from_hub(repository: str, load: Callable[..., Any], show_progress: bool) -> Any:
    if snapshot := hub.cached_snapshot(repository):
        with suppress(Exception):  # An interrupted download, which the one below completes.
            return load(str(snapshot), local_files_only=True)
    return hub.download(repository, lambda: load(repository), show_progress)
