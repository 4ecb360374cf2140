"""Checks a JWT against one issuer, and says where clients can get one."""

import time
from typing import Any

import jwt

from toolsearch.config.settings import OidcSettings
from toolsearch.protocol.messages import Json
from toolsearch.serve.http.issuer_keys import ALGORITHMS, IssuerKeys, well_known

METADATA = "oauth-protected-resource"
UNKNOWN = "is not known"
_SKEW_SECONDS = 60
"""How far the issuer's clock may be ahead of ours. Expiry gets no such grace."""
_MAX_SUBJECT = 255


class BadToken(Exception):
    """A JWT was refused. The message completes the words "The token"."""


async def verify(token: str, settings: OidcSettings, keys: IssuerKeys) -> Json:
    """The claims, with a sound `sub` and a numeric `exp`."""
    try:
        unchecked = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, RecursionError):
        raise BadToken(UNKNOWN) from None
    # Before any key is looked for, so that a token meant for somebody else causes no fetch.
    if unchecked["payload"].get("iss") != settings.issuer:
        raise BadToken("is from another issuer")
    header = unchecked["header"]
    if header.get("alg") not in ALGORITHMS:
        raise BadToken("is not signed with a public-key algorithm")
    for key in await keys.matching(header.get("kid"), header["alg"]):
        try:
            return _claims(token, key, settings)
        except jwt.InvalidSignatureError:
            continue
        except jwt.ExpiredSignatureError:
            raise BadToken("has expired") from None
        except jwt.ImmatureSignatureError:
            raise BadToken("is not valid yet") from None
        except jwt.InvalidAudienceError:
            raise BadToken("is meant for another audience") from None
        except jwt.MissingRequiredClaimError as error:
            raise BadToken(f"has no {error.claim} claim") from None
        except jwt.PyJWTError:
            raise BadToken("is malformed") from None
    raise BadToken("is not signed by any key of the issuer")


def profile_of(claims: Json, settings: OidcSettings) -> str | None:
    """None if the config gives this person no profile."""
    held: Any = claims.get(settings.profile_claim)
    if held is None:  # A claim's own name may have dots, as a URL does, so that is tried first.
        held = claims
        for step in settings.profile_claim.split("."):
            held = held.get(step) if isinstance(held, dict) else None
    if isinstance(held, str) and settings.profile_claim in ("scope", "scp"):
        held = held.split()
    values = held if isinstance(held, list) else [held]
    return next((name for value, name in settings.profiles if value in values), settings.profile)


def metadata(settings: OidcSettings) -> Json:
    """The protected-resource metadata of RFC 9728."""
    scopes = {"scopes_supported": list(settings.request_scopes)} if settings.request_scopes else {}
    return {
        "resource": settings.resource,
        "authorization_servers": [settings.issuer],
        "bearer_methods_supported": ["header"],
        **scopes,
    }


def hints(settings: OidcSettings) -> dict[str, str]:
    """The parameters of `WWW-Authenticate` that lead a client to a token."""
    scope = {"scope": " ".join(settings.request_scopes)} if settings.request_scopes else {}
    return {"resource_metadata": well_known(settings.resource, METADATA), **scope}


def _claims(token: str, key: jwt.PyJWK, settings: OidcSettings) -> Json:
    claims = jwt.decode(
        token,
        key,
        algorithms=[key.algorithm_name],
        audience=settings.audience,
        issuer=settings.issuer,
        leeway=_SKEW_SECONDS,
        options={"require": ["exp", "sub"]},
    )
    subject, expiry = claims["sub"], claims["exp"]
    # The store replaces what is not printable, which could make one identity of two.
    if not (subject.isprintable() and 0 < len(subject) <= _MAX_SUBJECT):
        raise jwt.DecodeError
    if not isinstance(expiry, int | float) or expiry > 2**53:
        raise jwt.DecodeError
    if expiry <= time.time():
        raise jwt.ExpiredSignatureError
    return claims
