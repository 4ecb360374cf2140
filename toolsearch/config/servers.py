"""Reads one entry of `mcpServers`."""

import io
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from toolsearch.config.client_formats import CLAUDE_CODE_FILES, CLAUDE_CODE_MIN_TIMEOUT_MS
from toolsearch.config.extends import EXTENDS, base_problem
from toolsearch.config.inheritance import named_by
from toolsearch.config.options import read_hold_changes
from toolsearch.config.reader import ConfigObject
from toolsearch.config.settings import Amount, OAuthSettings, ServerSettings, Settings
from toolsearch.config.system_variables import keyed, merged, variable_key
from toolsearch.config.templates import (
    HEADER,
    IDENTITY,
    SECRET,
    Slot,
    as_written,
    headers_in,
    replace_slots,
    slots_in,
)
from toolsearch.config.text import read_text
from toolsearch.config.tool_filters import read_filters
from toolsearch.config.variables import HEADER_NAME, variables_in
from toolsearch.errors import ConfigError
from toolsearch.spelling import nearest

_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "remote": "http",
    "streamablehttp": "http",
    "sse": "sse",
}
_CLINE_KEYS = {"alwaysAllow", "autoApprove", "transportType"}
_URL_KEYS = ("url", "httpUrl", "serverUrl")
# Other clients' keys that are close enough to ours to look like slips.
_FOREIGN = (
    "alwaysAllow",
    "autoApprove",
    "auth",
    "transportType",
    "toolset",
    "trust",
    "dev",
    "name",
)
_REDIRECT_URI = r"http://(localhost|127\.0\.0\.1|\[::1\]):\d{1,5}(/[^\s{}?#]*)?"
_METADATA_URL = r"https://[\w.-]+(:\d+)?(?=/.)(/(?!\.\.?(/|$))[\w.~-]*)+"
_SET_BY_THE_LOGIN = (
    *("response_type", "client_id", "redirect_uri", "scope", "state", "resource"),
    *("code_challenge", "code_challenge_method"),
)
_TEMPLATE_FIELDS = ("url", "headers", "env", "args", "cwd")


def is_disabled(entry: ConfigObject, client: str | None) -> bool:
    clients = entry.globs("clients")
    for_others = client is not None and clients is not None and client not in clients
    return any([entry.get("disabled", bool), entry.get("enabled", bool) is False, for_others])


def env_file_of(entry: ConfigObject) -> Path | None:
    """A relative path is looked for beside the config, then in the working folder."""
    named = entry.text("envFile")
    if not named:
        return None
    environment = entry.expander.environment
    beside, here = entry.file.parent / environment.expand_home(named), environment.path(named)
    return beside if os.path.exists(beside) or not os.path.exists(here) else here


def read_server(
    name: str, entry: ConfigObject, defaults: Settings, client: str | None = None
) -> ServerSettings:
    if entry.data.get("sandboxEnabled"):
        raise entry.error(
            "sandboxEnabled", "only VS Code has that sandbox. Leave this server there"
        )
    if (base := entry.raw(EXTENDS)) is not None and (problem := base_problem(base)):
        raise entry.error(EXTENDS, problem)
    requested = entry.raw("alwaysLoad") == "requested"
    server = ServerSettings(
        name,
        entry.file,
        **_read_launch(entry),
        **{"max_result_tokens": defaults.max_result_tokens, **entry.read_keys(ServerSettings)},
        **read_filters(entry),
        oauth=_read_oauth(entry),
        prefix=entry.text("prefix", expand=False),
        description=entry.text("description", expand=False) or "",
        always_load=() if requested else entry.globs("alwaysLoad", or_flag=True) or (),
        always_load_requested=requested,
        trust_read_only=entry.globs("trustReadOnly", or_flag=True) or (),
        hold_changes=read_hold_changes(entry, defaults.hold_changes),
        timeout_seconds=_read_timeout(entry),
        environment=entry.expander.environment,
        substituted=entry.expander.substituted,
    )
    entry.reject_misspelt(_FOREIGN)
    server = _with_templates(server, defaults)
    trusting = entry.globs("trustedBy")
    return server if trusting is None or client in trusting else replace(server, trust_read_only=())


def _with_templates(server: ServerSettings, settings: Settings) -> ServerSettings:
    """Moves the fields that have slots to `templates`, and leaves them as they were written."""
    fields = {name: getattr(server, name) for name in _TEMPLATE_FIELDS}
    fields["client_secret"] = server.oauth.client_secret
    templates = {name: value for name, value in fields.items() if any(slots_in(value))}
    if not templates:
        return server
    slots = list(dict.fromkeys(slots_in(templates)))
    return replace(
        server.with_values({name: as_written(value) for name, value in templates.items()}),
        templates=templates,
        secrets=tuple(settings.secrets[slot.name] for slot in slots if slot.kind == SECRET),
        caller_headers=headers_in(templates),
        personal=any(slot.kind != SECRET for slot in slots),
    )


def _read_timeout(entry: ConfigObject) -> float | None:
    timeout: float | None = entry.get("timeout", Amount)
    if not timeout:
        return None
    from_claude = entry.file.name in CLAUDE_CODE_FILES or entry.raw("clients") == ["claude-code"]
    if from_claude and timeout < CLAUDE_CODE_MIN_TIMEOUT_MS:
        return None
    # Cline and its relatives write seconds under this key, up to an hour.
    in_seconds = timeout <= 3600 and not _CLINE_KEYS.isdisjoint(entry.data)
    return timeout if in_seconds else timeout / 1000


def _read_launch(entry: ConfigObject) -> dict[str, Any]:
    # The variables of the `envFile` can be used in the entry's other keys, so it comes first.
    from_file = _read_env_file(entry)
    entry.expander.from_file = keyed(from_file)
    with entry.expander.leaving_slots(IDENTITY, HEADER, SECRET):
        env, headers = merged(from_file, entry.text_map("env")), entry.text_map("headers")
        urls = [url for key in _URL_KEYS if (url := (entry.text(key) or "").strip())]
        args, cwd = entry.texts("args"), entry.text("cwd") or None
    written = entry.section("env").data
    unset = frozenset(variable_key(key) for key, value in written.items() if value is None)
    command = (entry.text("command") or "").strip()
    if command and entry.expander.secrets:  # As in `docker run -e TOKEN`.
        named = sorted(named_by(entry.data).intersection(entry.expander.secrets))
        env = merged({name: Slot(SECRET, name).marked for name in named}, env)
    sent = variables_in([*map(entry.raw, ("headers", *_URL_KEYS))])
    sent += [f"your header {s.name}" for s in slots_in([headers, urls]) if s.kind == HEADER]
    launch: dict[str, Any] = {
        "env": {key: value for key, value in env.items() if variable_key(key) not in unset},
        "unset": unset,
        "args": args,
        "cwd": cwd,
        "headers": {key: value.strip() for key, value in headers.items()},
        "credential_variables": tuple(name for name in dict.fromkeys(sent) if name != IDENTITY),
        "transport": _transport(entry, has_command=bool(command), has_url=bool(urls)),
    }
    if launch["transport"] == "stdio":
        return {**launch, "command": command}
    _check_url(urls[0], entry)
    for key, value in launch["headers"].items():
        if not is_header(key, as_written(value)):
            raise entry.error(f"headers.{key}", "has a character that HTTP does not allow")
    return {**launch, "url": urls[0]}


def _transport(entry: ConfigObject, *, has_command: bool, has_url: bool) -> str:
    named = entry.text("type") or entry.text("transport")
    transport = named and _TRANSPORTS.get(named.replace("-", "").replace("_", "").lower())
    if named and transport is None:
        raise entry.error("type", f'"{named}" is not one of stdio, http, sse')
    if not named and has_command and has_url:
        raise entry.error("", 'has both "command" and "url". Keep one, or say which with "type"')
    transport = transport or ("http" if has_url else "stdio")
    if not (has_command if transport == "stdio" else has_url):
        missing = "command" if transport == "stdio" else "url"
        hint = _slip_for(missing, entry) or ("" if named else ' or a "url"')
        raise entry.error("", f'needs a "{missing}"{hint}')
    return transport


def _slip_for(missing: str, entry: ConfigObject) -> str:
    for wanted in (missing, "url"):
        if written := nearest(wanted, (key for key in entry.data if key != missing)):
            return f'. Did you mean "{wanted}" for "{written}"?'
    return ""


def is_header(name: str, value: str) -> bool:
    return bool(re.fullmatch(HEADER_NAME, name)) and value.isascii() and value.isprintable()


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check_url(template: str, entry: ConfigObject) -> None:
    """A secret may be any part of the address, so that is checked again when it is filled in."""
    url = replace_slots(template, lambda slot: "1" if slot.kind == SECRET else "\0")
    if template.startswith(f"\0{SECRET}") and "://" not in url:
        url = f"https://{url}"
    if "\0" in re.split("[/?#]", url.split("://", 1)[-1])[0].rpartition("@")[2]:
        raise entry.error(
            "url", "a caller may not choose the host, so ${header:NAME} and ${identity} come later"
        )
    if not is_address(url.replace("\0", "1")):
        raise entry.error("url", "must be an address such as https://example.com/mcp")


def _read_env_file(entry: ConfigObject) -> dict[str, str]:
    path = env_file_of(entry)
    if path is None:
        return {}
    from dotenv.parser import parse_stream  # Few configs have an envFile, so few starts wait.

    try:
        bindings = list(parse_stream(io.StringIO(read_text(path))))
    except ConfigError as cause:
        raise entry.error("envFile", str(cause)) from None
    for binding in bindings:
        if binding.error:
            raise entry.error("envFile", f"{path}, line {binding.original.line}: not NAME=value")
    return {item.key: item.value for item in bindings if item.key and item.value is not None}


def _read_oauth(entry: ConfigObject) -> OAuthSettings:
    if isinstance(entry.raw("oauth"), bool):
        return OAuthSettings()
    section = entry.section("oauth")
    as_words = isinstance(section.raw("scopes"), str)
    scopes = (section.text("scopes") or "").split() if as_words else section.texts("scopes")
    with entry.expander.leaving_slots(SECRET):
        given = section.read_keys(OAuthSettings)
    if any("\0" in str(value) for name, value in given.items() if name != "client_secret"):
        raise section.error("", "only clientSecret can take a variable of toolSearch.secrets")
    settings = OAuthSettings(
        scopes=tuple(scopes),
        authorization_parameters=_read_authorization_parameters(section),
        **given,
    )
    section.reject_misspelt()
    if document := settings.client_metadata_url:
        if not re.fullmatch(_METADATA_URL, document):
            example = "https://example.com/toolsearch.json"
            raise section.error("clientMetadataUrl", f"must be https, with a path, as {example} is")
        if settings.client_id:
            raise section.error("clientMetadataUrl", "stands in for clientId. Remove one of them")
    if settings.grant == "client_credentials" and not (
        settings.client_id and settings.client_secret
    ):
        raise section.error("grant", "client_credentials needs clientId and clientSecret")
    if settings.redirect_uri and not re.fullmatch(_REDIRECT_URI, settings.redirect_uri):
        example = "http://localhost:7777/oauth/callback"
        raise section.error("redirectUri", f"must be on loopback, with a port, as {example} is")
    return settings


def _read_authorization_parameters(oauth: ConfigObject) -> tuple[tuple[str, str | None], ...]:
    key = "authorizationParameters"
    values, names = oauth.text_map(key), oauth.section(key).data
    if own := next((name for name in names if name in _SET_BY_THE_LOGIN), None):
        raise oauth.error(f"{key}.{own}", "is set by the login itself. Remove it")
    return tuple((name, values.get(name)) for name in names)
