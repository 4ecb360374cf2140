"""The embedder of a window: the background host's model, or its own where there is no host."""

import base64
import contextlib
import json
import os
import socket
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.arrays import Floats
from toolsearch.index.embedders import Embedder, EmbedderUnavailable, hub, load_embedder
from toolsearch.sharing.link import open_link, read_answer


def window_embedder(settings: EmbeddingSettings, state: str) -> Embedder:
    """Raises `EmbedderUnavailable`, as `load_embedder` does."""
    folder = hub.local_folder(settings.model) if settings.model and not settings.url else None
    if not settings.url and (
        folder is None or os.path.isabs(os.path.expanduser(settings.model or ""))
    ):
        with contextlib.suppress(OSError):
            return _HostedEmbedder(settings, hub.folder_revision(folder) if folder else "", state)
    return load_embedder(settings)


class _ModelLink:
    """One request at a time. Raises `OSError` if the host is gone, silent, or lacks the model."""

    def __init__(self, link: socket.socket | None) -> None:
        if link is None:
            raise ConnectionError
        self._link, self._lines = link, link.makefile("rb")
        self.id = self._read()["id"]

    def embed(self, kind: str, texts: Sequence[str]) -> Floats:
        self._link.sendall(json.dumps({kind: texts}).encode() + b"\n")
        vectors = base64.b64decode(self._read()["vectors"])
        return np.frombuffer(vectors, "<f4").reshape(len(texts), -1).astype(np.float32)

    def _read(self) -> Any:
        try:
            return read_answer(self._lines)
        except OSError:
            self._lines.close()
            self._link.close()
            raise


class _HostedEmbedder:
    """Queries have a link of their own, so that none waits behind a batch of tools."""

    def __init__(self, settings: EmbeddingSettings, revision: str, state: str) -> None:
        self._settings, self._state = settings, state
        model = {"model": settings.model, "backend": settings.backend, "revision": revision}
        self._request = {"use": "model", **model}
        self._links = {"queries": _ModelLink(open_link(state, self._request))}
        self._turns = {kind: threading.Lock() for kind in ("queries", "documents", "own")}
        self._own: Embedder | None = None
        self.id = self._links["queries"].id

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        vectors = self._from_host("documents", texts)
        return self._own_model().embed_documents(texts) if vectors is None else vectors

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        vectors = self._from_host("queries", texts)
        return self._own_model().embed_queries(texts) if vectors is None else vectors

    def _from_host(self, kind: str, texts: Sequence[str]) -> Floats | None:
        """A host that has died is started again. A silent one is given up for good."""
        with self._turns[kind], contextlib.suppress(OSError):
            if self._own is not None:
                self._links.pop(kind, None)
                return None
            if link := self._links.pop(kind, None):
                with contextlib.suppress(ConnectionError):
                    return self._embed(link, kind, texts)
            link = _ModelLink(open_link(self._state, self._request))
            return self._embed(link, kind, texts) if link.id == self.id else None
        return None

    def _embed(self, link: _ModelLink, kind: str, texts: Sequence[str]) -> Floats:
        vectors = link.embed(kind, texts)
        self._links[kind] = link
        return vectors

    def _own_model(self) -> Embedder:
        with self._turns["own"]:
            self._own = self._own or load_embedder(self._settings)
        if self._own.id != self.id:
            raise EmbedderUnavailable(
                f"The model {self.id} has changed since the tools were embedded. Restart the proxy."
            )
        return self._own
