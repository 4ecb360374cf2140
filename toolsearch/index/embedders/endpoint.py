"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import os
import time
import weakref
from collections.abc import Callable, Sequence
from email.utils import mktime_tz, parsedate_tz

import httpx
import numpy as np

from toolsearch.config.http_proxies import UNKNOWN_PROXY, proxy_for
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
# A longer `Retry-After` is a quota that has run out, and not worth holding up the index for.
MAX_RETRY_SECONDS = 60.0
# What servers answer to too many texts or too long a one. llama.cpp and Ollama say 500.
_TOO_LARGE = (400, 413, 422, 500)
_BATCH_TEXTS = 32
# Every model reads this much, so a text this short is refused for some other reason.
_MIN_CHARACTERS = 100


class _Transport(httpx.HTTPTransport):
    """Sends every request to `url`. The client, which logs the URL that it has, never sees it."""

    def __init__(self, url: httpx.URL) -> None:
        self._url = url
        try:
            super().__init__(proxy=proxy_for(str(url), os.environ))
        except (ValueError, httpx.InvalidURL):
            raise EmbedderUnavailable(
                f"The embedding endpoint cannot be reached: {UNKNOWN_PROXY}."
            ) from None

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        whole = httpx.Request(request.method, self._url, content=request.content)
        whole.headers, whole.extensions = request.headers, request.extensions
        return super().handle_request(whole)


class EndpointEmbedder:
    """Posts texts to `url`, which is the API's base or the endpoint itself."""

    def __init__(self, url: str, model: str | None, api_key: str | None) -> None:
        try:
            base = httpx.URL(url)
            path = base.path.rstrip("/").removesuffix("/embeddings") + "/embeddings"
            headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
            self._client = httpx.Client(
                headers=headers,
                auth=(base.username, base.password) if base.userinfo else None,
                transport=_Transport(base.copy_with(path=path)),
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise EmbedderUnavailable(
                "The embedding endpoint cannot be used: its address or key is malformed. "
                "Check toolSearch.embedding.url and apiKey."
            ) from error
        weakref.finalize(self, self._client.close).atexit = False
        # The id is stored and the address is shown, so neither may hold credentials.
        self._address = f"{base.scheme}://{base.netloc.decode()}{path}"
        self.id = f"endpoint:{model or 'default'}@{self._address}"
        self._model = model
        self._resting_until = 0.0

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        """Embed descriptions of tools."""
        return self._embed(texts, self._post_documents)

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests."""
        if time.monotonic() < self._resting_until:
            raise self._failure("did not answer a moment ago")
        return self._embed(texts, self._post_queries)

    def _embed(
        self, texts: Sequence[str], post: Callable[[Sequence[str]], httpx.Response]
    ) -> Floats:
        """Send the texts in batches. A refused batch is halved, and so is a text refused alone."""
        pending, vectors = list(texts), []
        size, cut = _BATCH_TEXTS, False
        while pending:
            batch = pending[:size]
            response = post(batch)
            if response.status_code in _TOO_LARGE and len(batch) > 1:
                size = len(batch) // 2
            elif response.status_code in _TOO_LARGE and len(batch[0]) > _MIN_CHARACTERS:
                pending[0] = batch[0][: len(batch[0]) // 2]
                cut = True
            else:
                vectors.append(self._vectors(response, len(batch)))
                del pending[: len(batch)]
                if cut:  # The text was at fault, and not the size of the batch.
                    size, cut = _BATCH_TEXTS, False
        if len({batch.shape[1] for batch in vectors}) > 1:
            raise self._failure("answered with vectors of different lengths")
        return np.concatenate(vectors)

    def _post_documents(self, texts: Sequence[str]) -> httpx.Response:
        response = self._post(texts, DOCUMENT_SECONDS)
        for usual in RETRY_SECONDS:
            pause = _retry_after(response, usual)
            if response.status_code not in _BUSY or pause > MAX_RETRY_SECONDS:
                break
            time.sleep(pause)
            response = self._post(texts, DOCUMENT_SECONDS)
        return response

    def _post_queries(self, texts: Sequence[str]) -> httpx.Response:
        try:
            response = self._post(texts, QUERY_SECONDS)
        except EmbedderUnavailable:
            self._resting_until = time.monotonic() + REST_SECONDS
            raise
        if response.status_code in _BUSY:
            pause = min(_retry_after(response, 0), MAX_RETRY_SECONDS)
            self._resting_until = time.monotonic() + pause
        return response

    def _post(self, texts: Sequence[str], seconds: float) -> httpx.Response:
        body = {"input": list(texts), **({"model": self._model} if self._model else {})}
        try:
            return self._client.post(self._address, json=body, timeout=seconds)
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


def _retry_after(response: httpx.Response, default: float) -> float:
    """Return the seconds that `Retry-After` asks for, as a number or as a date."""
    header = response.headers.get("Retry-After", "")
    try:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time() if date else float(header))
    except (ValueError, OverflowError):
        return default
