"""Reads `tokens`, `oidc` and `http` of the `toolSearch` section: what only `serve --http` uses."""

import ipaddress
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from toolsearch.config.reader import ConfigObject, is_remark
from toolsearch.config.settings import OidcSettings, ServiceSettings, TokenSettings
from toolsearch.errors import ConfigError

_HOST = re.compile(r"[\w.-]+|\[[0-9a-fA-F:.]+\]", re.ASCII)
_QUOTABLE = re.compile(r"[!#-\[\]-~]+")
"""What can stand in a quoted parameter of `WWW-Authenticate`."""
_MAX_URL = 250
"""The issuer is part of an identity, which the store must be able to keep whole."""


class _Unusable(ConfigError):
    """A token or issuer that cannot be used here. A proxy on stdio goes on without it."""


def read_service(sections: list[ConfigObject], profiles: Collection[str]) -> ServiceSettings:
    """Later sections win token by token, and key by key of `http`."""
    entries: dict[str, ConfigObject] = {}
    http: dict[str, Any] = {}
    issuer, needs_token = None, False
    for section in sections:
        named = section.section("tokens")
        for name, raw in named.data.items():
            if isinstance(raw, dict) or not is_remark(name):
                entries[name] = named.section(name)
        if section.raw("oidc") is not None:
            issuer = section.section("oidc")
        needs_token = needs_token or issuer is not None or section.raw("tokens") is not None
        http |= _read_http(section.section("http"))

    tokens: dict[str, TokenSettings] = {}
    problems, oidc = [], None
    for name, entry in entries.items():
        try:
            token = _read_token(name, entry, profiles)
            if twin := tokens.get(token.secret):
                raise _unusable(entry, "token", f'is also that of "{twin.name}". Give each its own')
            tokens[token.secret] = token
        except _Unusable as problem:
            problems.append(str(problem))
    try:
        oidc = _read_oidc(issuer, profiles) if issuer else None
    except _Unusable as problem:
        problems.append(str(problem))
    return ServiceSettings(needs_token, tuple(tokens.values()), oidc, tuple(problems), **http)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_secure(url: str) -> bool:
    """Whether what is fetched from it cannot be altered on the way."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        return False
    return bool(host) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host or ""))
    )


def _read_http(section: ConfigObject) -> dict[str, Any]:
    found = section.read_keys(ServiceSettings)
    if not all(map(_HOST.fullmatch, found.get("allowed_hosts", ()))):
        raise section.error(
            "allowedHosts", 'must be a list of names with no port, such as ["tools.example.com"]'
        )
    section.reject_unknown()
    return found


def _read_token(name: str, entry: ConfigObject, profiles: Collection[str]) -> TokenSettings:
    profile, given = _profile(entry, "profile", profiles), entry.text("token", expand=False)
    entry.reject_unknown()
    if not name.isprintable() or not 0 < len(name) <= 255:
        raise entry.error("", "a token's name must be 1 to 255 printable characters")
    if given is None:
        raise entry.error("", 'needs "token", as in {"token": "${TEAM_TOKEN}"}')
    secret = _expanded(entry, "token")
    if not re.fullmatch(r"[ -~]+", secret):
        raise _unusable(entry, "token", "is empty, or is not one line of ASCII. Set another")
    return TokenSettings(name, secret, profile or "")


def _read_oidc(section: ConfigObject, profiles: Collection[str]) -> OidcSettings:
    mapping = section.section("profiles")
    by_claim = {value: _profile(mapping, value, profiles) for value in mapping.data}
    default = _profile(section, "profile", profiles)
    # Where profiles are handed out by claim, a person with no such claim must not get everything.
    if default is None and section.raw("profiles") is None:
        default = ""
    scopes = section.get("requestScopes", tuple[str, ...]) or ()
    if not all(map(_QUOTABLE.fullmatch, scopes)):
        raise section.error("requestScopes", 'must be a list of scopes, such as ["groups"]')
    settings = OidcSettings(
        profile_claim=section.text("profileClaim", expand=False) or OidcSettings().profile_claim,
        profiles=tuple((value, name) for value, name in by_claim.items() if name is not None),
        profile=default,
        request_scopes=scopes,
    )
    addresses = {key: section.text(key, expand=False) for key in ("issuer", "audience", "resource")}
    section.reject_unknown()
    for key in ("issuer", "audience"):
        if not addresses[key]:
            raise section.error("", f'needs "{key}", which a token must name to be accepted')
    issuer, audience, resource = (_expanded(section, key) for key in addresses)
    if not audience:
        raise _unusable(section, "audience", "is empty. Give the URL that clients connect to")
    for key, url in (("issuer", issuer), ("resource", resource or audience)):
        plain = _QUOTABLE.fullmatch(url) and not re.search("[?#@]", url)
        if not (plain and is_secure(url) and len(url) <= _MAX_URL):
            whose = "the issuer's" if key == "issuer" else "this service's public"
            raise _unusable(section, key, f"must be {whose} https:// URL (http:// on loopback)")
    return replace(settings, issuer=issuer, audience=audience, resource=resource or audience)


def _profile(section: ConfigObject, key: str, profiles: Collection[str]) -> str | None:
    """An empty name is refused too: a slip must not hand out the whole catalog."""
    name = section.text(key, expand=False)
    if name is not None and (not name or name not in profiles):
        known = ", ".join(profiles) or "none"
        raise section.error(
            key, f'there is no profile "{name}" in toolSearch.profiles. Defined: {known}'
        )
    return name


def _expanded(section: ConfigObject, key: str) -> str:
    try:
        return (section.text(key) or "").strip()
    except ConfigError as error:
        raise _Unusable(str(error)) from None


def _unusable(section: ConfigObject, key: str, cause: str) -> _Unusable:
    return _Unusable(str(section.error(key, cause)))
