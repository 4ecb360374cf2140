"""An issuer's public keys: found through its metadata, cached, and fetched again as they rotate."""

import asyncio
import contextlib
import json
import logging
import math
import os
import time
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt

from toolsearch.config.http_proxies import proxy_for
from toolsearch.config.service import is_secure
from toolsearch.serve.http.replies import Denial

_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
ALGORITHMS = (*_RSA, "ES256", "ES384", "ES512", "EdDSA")
"""None with a shared secret: a public key must never be taken for one."""
REFRESH_SECONDS = 300
TRUST_SECONDS = 3600
"""How long keys outlast an issuer that cannot be reached."""
PAUSE_SECONDS = 3
"""Between fetches, since anybody can cause one by naming an unknown key."""
_FETCH_SECONDS = 5
_MAX_BYTES = 2**20
_MAX_KEYS = 100
_log = logging.getLogger(__name__)


class IssuerKeys:
    """The cache of one issuer's signing keys. A stale key is used while a new set is fetched."""

    def __init__(self, issuer: str) -> None:
        self.issuer = issuer
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = -math.inf
        self._problem: str | None = None
        self._fetching: asyncio.Task[None] | None = None

    async def matching(self, key_id: object, algorithm: str) -> list[jwt.PyJWK]:
        """The keys that may have signed a token with this header. Raises `Denial` if unknowable."""
        if found := self._trusted(key_id, algorithm):
            if time.monotonic() - self._fetched > REFRESH_SECONDS:
                self._refresh()
            return found
        await asyncio.shield(self._refresh())
        found = self._trusted(key_id, algorithm)
        if not found and time.monotonic() - self._fetched > TRUST_SECONDS:
            # Not 401, which would make a client throw a good token away.
            raise Denial(
                503,
                "The token cannot be checked, as its issuer's keys cannot be fetched. Try again.",
                {"retry-after": str(PAUSE_SECONDS)},
            )
        return found

    def _trusted(self, key_id: object, algorithm: str) -> list[jwt.PyJWK]:
        keys = self._keys if time.monotonic() - self._fetched <= TRUST_SECONDS else []
        return [k for k in keys if k.algorithm_name == algorithm and key_id in (None, k.key_id)]

    def _refresh(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        await asyncio.sleep(max(self._tried + PAUSE_SECONDS - time.monotonic(), 0))
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                keys = _signing_keys(await _get(await self._keys_url()))
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, RecursionError) as error:
            late = f"it gave no answer within {_FETCH_SECONDS} s"
            problem = late if isinstance(error, TimeoutError) else str(error) or repr(error)
            if problem != self._problem:
                _log.warning(
                    "The keys of %s cannot be fetched: %s. Check toolSearch.oidc.issuer.",
                    self.issuer,
                    problem.removesuffix("."),
                )
            self._problem = problem
        else:
            self._keys, self._fetched, self._problem = keys, time.monotonic(), None
        finally:
            self._tried = time.monotonic()

    async def _keys_url(self) -> str:
        try:
            openid = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
            metadata = await _get(openid)
        except ValueError:
            metadata = await _get(well_known(self.issuer, "oauth-authorization-server"))
        if metadata.get("issuer") != self.issuer:
            raise ValueError(f"its metadata names the issuer {str(metadata.get('issuer'))[:200]!r}")
        url = metadata.get("jwks_uri")
        if not isinstance(url, str) or not is_secure(url):
            raise ValueError("its metadata has no https:// jwks_uri")
        return url


def well_known(url: str, name: str) -> str:
    """Where RFC 8414 and RFC 9728 put the metadata of a URL."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}/.well-known/{name}{parts.path.rstrip('/')}"


async def _get(url: str) -> dict[str, Any]:
    # Making a transport reads the system's certificates from disk.
    route = await asyncio.to_thread(httpx.AsyncHTTPTransport, proxy=proxy_for(url, os.environ))
    body = bytearray()
    # Not compressed, so that the limit holds for what is kept in memory.
    client = httpx.AsyncClient(
        transport=route, timeout=None, headers={"accept-encoding": "identity"}
    )
    async with client, client.stream("GET", url) as response:
        if response.status_code != 200:
            raise ValueError(f"{url} answered HTTP {response.status_code}")
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise ValueError(f"{url} answered with more than {_MAX_BYTES // 2**20} MiB")
    with contextlib.suppress(ValueError):
        if isinstance(document := json.loads(body), dict):
            return document
    raise ValueError(f"{url} did not answer with a JSON object")


def _signing_keys(document: dict[str, Any]) -> list[jwt.PyJWK]:
    """Each is bound to one algorithm. An RSA key that names none is bound to each in turn."""
    entries, keys = document.get("keys"), []
    if not isinstance(entries, list):
        raise ValueError('its key set has no "keys"')
    for entry in entries[:_MAX_KEYS]:
        if isinstance(entry, dict) and entry.get("use", "sig") == "sig" and "d" not in entry:
            unbound = entry.get("kty") == "RSA" and not entry.get("alg")
            for algorithm in _RSA if unbound else [None]:
                with contextlib.suppress(jwt.PyJWTError, LookupError, TypeError, ValueError):
                    keys.append(jwt.PyJWK(entry, algorithm))
    return [key for key in keys if key.algorithm_name in ALGORITHMS]
