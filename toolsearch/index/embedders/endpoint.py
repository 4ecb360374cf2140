"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import time
from collections.abc import Sequence

import httpx
import numpy as np

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.embedders.base import EmbedderUnavailable, first_line

# A local server may have to load its model before the first batch.
DOCUMENT_SECONDS = 60.0
# A model is waiting for the search, and keywords alone give a fair answer.
QUERY_SECONDS = 5.0
# After a query gets no answer, searches go by keyword for this long and do not wait.
REST_SECONDS = 30.0
# Pauses before a batch is sent again to an endpoint that is busy.
RETRY_SECONDS = (1.0, 4.0)
_BUSY = (429, 502, 503, 504)
# The smallest limit among the common servers.
_BATCH_TEXTS = 32


class EndpointEmbedder:
    """Posts texts to `url`, which is the API's base or the endpoint itself."""

    def __init__(self, url: str, model: str | None, api_key: str | None) -> None:
        try:
            base = httpx.URL(url)
            path = base.path.rstrip("/").removesuffix("/embeddings") + "/embeddings"
            self._url = base.copy_with(path=path)
            headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
            self._client = httpx.Client(headers=headers)
        except (httpx.InvalidURL, ValueError) as error:
            raise EmbedderUnavailable(
                "The embedding endpoint cannot be used: its address or key is malformed. "
                "Check toolSearch.embedding.url and apiKey."
            ) from error
        # The id is stored and the address is shown, so neither may hold credentials.
        self._address = f"{base.scheme}://{base.netloc.decode()}{path}"
        self.id = f"endpoint:{model or 'default'}@{self._address}"
        self._model = model
        self._resting_until = 0.0

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        """Embed descriptions of tools."""
        starts = range(0, len(texts), _BATCH_TEXTS)
        return np.concatenate([self._embed_batch(texts[i : i + _BATCH_TEXTS]) for i in starts])

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests."""
        if time.monotonic() < self._resting_until:
            raise self._failure("did not answer a moment ago")
        try:
            response = self._post(texts, QUERY_SECONDS)
        except EmbedderUnavailable:
            self._resting_until = time.monotonic() + REST_SECONDS
            raise
        return self._vectors(response, len(texts))

    def _embed_batch(self, texts: Sequence[str]) -> Floats:
        response = self._post(texts, DOCUMENT_SECONDS)
        for pause in RETRY_SECONDS:
            if response.status_code in _BUSY:
                time.sleep(pause)
                response = self._post(texts, DOCUMENT_SECONDS)
        return self._vectors(response, len(texts))

    def _post(self, texts: Sequence[str], seconds: float) -> httpx.Response:
        body = {"input": list(texts), **({"model": self._model} if self._model else {})}
        try:
            return self._client.post(self._url, json=body, timeout=seconds)
        except httpx.LocalProtocolError:  # Its message would quote the key.
            raise self._failure("cannot be sent this key", "apiKey") from None
        except httpx.HTTPError as error:
            raise self._failure(f"did not answer: {first_line(error)}") from error

    def _vectors(self, response: httpx.Response, count: int) -> Floats:
        if not response.is_success:
            # The body is left out: some services quote the key in it.
            setting = "apiKey" if response.status_code in (401, 403) else "url and model"
            raise self._failure(f"answered HTTP {response.status_code}", setting)
        try:
            rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
            vectors = np.array([row["embedding"] for row in rows], dtype=np.float32)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._failure("did not answer with embeddings") from error
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
            raise self._failure("did not answer with one vector for each text")
        if not np.isfinite(vectors).all():
            raise self._failure("answered with values that are not numbers")
        return unit(vectors)

    def _failure(self, cause: str, setting: str = "url") -> EmbedderUnavailable:
        return EmbedderUnavailable(
            f"The embedding endpoint {self._address} {cause}. "
            f"Check the service, and toolSearch.embedding.{setting}."
        )
