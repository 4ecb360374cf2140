"""Reads one entry of `mcpServers`."""

import io
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolsearch.config.client_formats import CLAUDE_CODE_FILES, CLAUDE_CODE_MIN_TIMEOUT_MS
from toolsearch.config.options import read_hold_changes
from toolsearch.config.section import Section
from toolsearch.config.settings import EVERYTHING, Amount, OAuthSettings, ServerSettings, Settings
from toolsearch.config.text import read_text
from toolsearch.config.variables import variables_in
from toolsearch.errors import ConfigError

_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "remote": "http",
    "streamablehttp": "http",
    "sse": "sse",
}
_ALLOW_KEYS = ("allowTools", "includeTools", "enabledTools")
DENY_KEYS = ("denyTools", "excludeTools", "disabledTools")
_CLINE_KEYS = {"alwaysAllow", "autoApprove", "transportType"}
_URL_KEYS = ("url", "httpUrl", "serverUrl")
# Other clients' keys that are close enough to ours to look like slips.
_FOREIGN = ("alwaysAllow", "autoApprove", "auth", "transportType", "tools", "trust", "dev", "name")
_REDIRECT_URI = re.compile(r"http://(localhost|127\.0\.0\.1|\[::1\]):\d{1,5}(/[^\s{}?#]*)?")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def is_disabled(entry: Section, client: str | None) -> bool:
    clients = entry.globs("clients")
    for_others = client is not None and clients is not None and client not in clients
    return any([entry.get("disabled", bool), entry.get("enabled", bool) is False, for_others])


def env_file_of(entry: Section) -> Path | None:
    """A relative path is looked for beside the config, then in the working folder."""
    named = entry.text("envFile")
    if not named:
        return None
    environment = entry.expander.environment
    beside, here = entry.file.parent / environment.expand_home(named), environment.path(named)
    return beside if os.path.exists(beside) or not os.path.exists(here) else here


def read_server(name: str, entry: Section, defaults: Settings) -> ServerSettings:
    from_file = _read_env_file(entry)
    entry.expander.environ = {**entry.expander.environ, **from_file}
    unset = frozenset(key for key, value in entry.section("env").data.items() if value is None)
    launch = _read_launch(entry, {k: v for k, v in from_file.items() if k not in unset})
    requested = entry.raw("alwaysLoad") == "requested"
    allowing = {k: globs for k in _ALLOW_KEYS if (globs := entry.globs(k)) is not None}
    if len(allowing) > 1:
        raise entry.error("", f"{' and '.join(allowing)} mean the same. Keep one")
    denied = [entry.globs(key) or () for key in DENY_KEYS]
    keys = entry.read_keys(ServerSettings)
    keys.setdefault("max_result_tokens", defaults.max_result_tokens)
    server = ServerSettings(
        name=name,
        source=entry.file,
        environment=entry.expander.environment,
        **launch,
        **keys,
        oauth=_read_oauth(entry),
        prefix=entry.text("prefix", expand=False),
        description=entry.text("description", expand=False) or "",
        always_load=() if requested else entry.globs("alwaysLoad", or_flag=True) or (),
        always_load_requested=requested,
        allow_tools=next(iter(allowing.values()), EVERYTHING),
        deny_tools=sum(denied, ()),
        trust_read_only=entry.globs("trustReadOnly", or_flag=True) or (),
        confirm_tools=entry.globs("confirmTools", or_flag=True) or (),
        hold_changes=read_hold_changes(entry, defaults.hold_changes),
        timeout_seconds=_read_timeout(entry),
        withheld=unset,
        credential_variables=tuple(
            variables_in([entry.raw(key) for key in ("headers", *_URL_KEYS)])
        ),
        substituted=entry.expander.substituted,
    )
    entry.reject_misspelt(_FOREIGN)
    return server


def _read_timeout(entry: Section) -> float | None:
    timeout: float | None = entry.get("timeout", Amount)
    if not timeout:
        return None
    from_claude = entry.file.name in CLAUDE_CODE_FILES or entry.raw("clients") == ["claude-code"]
    if from_claude and timeout < CLAUDE_CODE_MIN_TIMEOUT_MS:
        return None
    # Cline and its relatives write seconds under this key, up to an hour.
    in_seconds = timeout <= 3600 and not _CLINE_KEYS.isdisjoint(entry.data)
    return timeout if in_seconds else timeout / 1000


def _read_launch(entry: Section, from_file: dict[str, str]) -> dict[str, Any]:
    command = (entry.text("command") or "").strip()
    urls = [url for key in _URL_KEYS if (url := (entry.text(key) or "").strip())]
    launch: dict[str, Any] = {
        "args": entry.texts("args"),
        "env": {**from_file, **entry.text_map("env")},
        "cwd": entry.text("cwd") or None,
        "headers": {key: value.strip() for key, value in entry.text_map("headers").items()},
    }
    named = entry.text("type") or entry.text("transport")
    transport = _TRANSPORTS.get(re.sub("[-_]", "", named).lower()) if named else None
    if named and transport is None:
        raise entry.error("type", f'"{named}" is not one of stdio, http, sse')
    if transport is None and command and urls:
        raise entry.error("", 'has both "command" and "url". Keep one, or say which with "type"')
    transport = transport or ("http" if urls else "stdio")
    if not (command if transport == "stdio" else urls):
        missing = "command" if transport == "stdio" else "url"
        hint = _slip_for(missing, entry) or ("" if named else ' or a "url"')
        raise entry.error("", f'needs a "{missing}"{hint}')
    if transport == "stdio":
        return {**launch, "transport": transport, "command": command}
    _check_url(urls[0], entry)
    for key, value in launch["headers"].items():
        if not (_HEADER_NAME.fullmatch(key) and value.isascii() and value.isprintable()):
            raise entry.error(f"headers.{key}", "has a character that HTTP does not allow")
    return {**launch, "transport": transport, "url": urls[0]}


def _slip_for(missing: str, entry: Section) -> str:
    from difflib import get_close_matches

    written = {key.lower(): key for key in entry.data if key != missing}
    for wanted in (missing, "url"):
        for near in get_close_matches(wanted, written, 1, 0.6):
            return f'. Did you mean "{wanted}" for "{written[near]}"?'
    return ""


def _check_url(url: str, entry: Section) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise entry.error("url", "must be an address such as https://example.com/mcp")


def _read_env_file(entry: Section) -> dict[str, str]:
    path = env_file_of(entry)
    if path is None:
        return {}
    from dotenv.parser import parse_stream

    try:
        bindings = list(parse_stream(io.StringIO(read_text(path))))
    except ConfigError as cause:
        raise entry.error("envFile", str(cause).removesuffix(".")) from None
    for binding in bindings:
        if binding.error:
            raise entry.error("envFile", f"{path}, line {binding.original.line}: not NAME=value")
    return {item.key: item.value for item in bindings if item.key and item.value is not None}


def _read_oauth(entry: Section) -> OAuthSettings:
    if isinstance(entry.raw("oauth"), bool):
        return OAuthSettings()
    section = entry.section("oauth")
    as_words = isinstance(section.raw("scopes"), str)
    scopes = (section.text("scopes") or "").split() if as_words else section.texts("scopes")
    settings = OAuthSettings(scopes=tuple(scopes), **section.read_keys(OAuthSettings))
    section.reject_misspelt()
    if settings.grant == "client_credentials" and not (
        settings.client_id and settings.client_secret
    ):
        raise section.error("grant", "client_credentials needs clientId and clientSecret")
    if settings.redirect_uri and not _REDIRECT_URI.fullmatch(settings.redirect_uri):
        example = "http://localhost:7777/oauth/callback"
        raise section.error("redirectUri", f"must be on loopback, with a port, as {example} is")
    return settings
