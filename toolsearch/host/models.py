"""Embeds for the windows. Each model is loaded once, and dropped when its last window leaves."""

import asyncio
import base64
import json
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from toolsearch.config.settings import EmbeddingSettings
from toolsearch.host.links import Link
from toolsearch.protocol.messages import Json

if TYPE_CHECKING:
    from toolsearch.index.embedders import Embedder

_THREADS = 8
"""Enough that a query finds one free while windows embed their tools."""


class _ModelKey(NamedTuple):
    settings: EmbeddingSettings
    revision: str
    """Of a model in a folder, whose files may be replaced."""


class Models:
    """A link's first answer has the model's `id`. Then each `queries` or `documents` has one."""

    is_busy = False
    """A model is held only by links."""

    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_THREADS, "model")
        self.users: set[_ModelUser] = set()
        self._loader = ThreadPoolExecutor(1, "loader")

    def join(self, link: Link, request: Json) -> "_ModelUser":
        settings = EmbeddingSettings(model=request["model"], backend=request["backend"])
        key = _ModelKey(settings, request["revision"])
        known = (user.model for user in self.users if user.key == key)
        model = next(known, None) or self._loader.submit(_load, settings)
        self.users.add(user := _ModelUser(self, link, key, model))
        return user

    def status(self) -> Json:
        return {"models": sorted({user.key.settings.model or "default" for user in self.users})}

    async def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)


class _ModelUser:
    """One link's use of a model."""

    def __init__(
        self, models: Models, link: Link, key: _ModelKey, model: "Future[Embedder]"
    ) -> None:
        self._models, self._link, self.key, self.model = models, link, key, model
        self._loop = asyncio.get_running_loop()
        model.add_done_callback(lambda _: self._answer({}))

    def on_line(self, line: bytes) -> None:
        self._models.threads.submit(self._answer, json.loads(line))

    def on_close(self) -> None:
        self._models.users.discard(self)

    def _answer(self, request: Json) -> None:
        try:
            embedder = self.model.result()
            answer = {"id": embedder.id}
            for kind, texts in request.items():
                embed = embedder.embed_queries if kind == "queries" else embedder.embed_documents
                answer["vectors"] = base64.b64encode(embed(texts).astype("<f4").tobytes()).decode()
        except Exception as error:
            self._loop.call_soon_threadsafe(self._link.hang_up, str(error))
        else:
            self._loop.call_soon_threadsafe(self._link.send, answer)


def _load(settings: EmbeddingSettings) -> "Embedder":
    from toolsearch.index.embedders import load_embedder

    return load_embedder(settings)
