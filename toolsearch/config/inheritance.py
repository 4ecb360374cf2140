"""Decides which of the proxy's variables each server's process inherits.

A variable is *private* if it may be one entry's secret. Only an entry that names it gets it.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from toolsearch.config.environment import SECRET_KEY, SERVICE_TOKEN
from toolsearch.config.settings import ServerSettings
from toolsearch.config.system_variables import is_system_variable, variable_key
from toolsearch.config.variables import variables_in

FILTERING_CLIENTS = ("codex", "gemini", "claude-desktop", "kiro", "windsurf")
"""These clients may pass a secret to the proxy only if its registration names that variable."""
ALLOWLIST = "CLAUDE_CODE_MCP_ALLOWLIST_ENV"
"""With this set, Claude Code does the same."""

# What Codex 0.177.3 gives every server, and what Gemini CLI 0.72.0 gives none.
_CODEX_PASSES = (
    r"(?i)PATH(EXT)?|HOME(DRIVE|PATH)?|USER(NAME|DOMAIN|PROFILE)?|LOGNAME|SHELL|TERM|TE?MP(DIR)?"
    r"|TZ|LANG|LC_ALL|__CF_USER_TEXT_ENCODING|(LOCAL)?APPDATA|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC"
    r"|PROGRAM(FILES.*|DATA|W6432)|POWERSHELL|PWSH"
    r"|(SSL|PIP)_CERT(_FILE)?|.*_CA_(BUNDLE|CERTS?|CERTIFICATE)|.*CA(INFO|FILE)"
)
_GEMINI_HIDES_NAMES = (
    r"(?i)(?!GEMINI_CLI_|GIT_CONFIG_).*(TOKEN|SECRET|PASSW(OR)?D|KEY|AUTH|CRED(S|ENTIAL)|PRIVATE"
    r"|CERT).*|(AZURE_)?CLIENT_ID|AZURE_TENANT_ID|DB_URI|DATABASE_URL|CONNECTION_STRING"
    r"|SLACK_WEBHOOK_URL|TWILIO_ACCOUNT_SID"
)
_GEMINI_HIDES_VALUES = (
    r"(https?|ftp|smtp)://[^:\s]+:[^@\s]+@|-----BEGIN |(gh[opusr]|github_pat)_\w{36}|AIzaSy"
    r"|xox[abpr]-|AKIA\w{16}|eyJ[\w-]*\.[\w-]*\.|[rs]k_(live|test)_"
)
# What Copilot CLI 1.0.102 was seen to give none, even one whose entry names it.
_COPILOT_HIDES = (
    r"GITHUB_(COPILOT_\w+_|MCP_SERVER_|PERSONAL_ACCESS_)?TOKEN|COPILOT_(GITHUB_TOKEN|PROVIDER_.*)"
    r"|(AZURE_)?OPENAI_(API_KEY|API_ENDPOINT|BASE_URL)|ANTHROPIC_API_KEY|CAPI_HMAC_KEY"
)
_CLAUDE_CODE_PASSES = (
    r"(?i)PATH|HOME(DRIVE|PATH)?|USER(NAME|PROFILE)?|LOGNAME|SHELL|TERM|TEMP|(LOCAL)?APPDATA"
    r"|SYSTEM(ROOT|DRIVE)|PROGRAMFILES|PROCESSOR_ARCHITECTURE|PATHEXT|COMSPEC"
    r"|CLAUDECODE|CLAUDE_PROJECT_DIR|CLAUDE_CODE_(\w*SESSION_IDS?|CHILD_NOTES_DIR)"
)
_YES = ("1", "true", "yes", "on")
_NAMING_KEYS = ("command", "args", "env", "env_vars", "env_keys")
# `$X` and `-eX`; or the word `X` in any other way but as a part of a path, or set by `X=value`.
_NAMED = r"(?:\$\{?|(?<![\w-])-[dit]*e(?=\w+(?![\w=])))(\w+)|(?<![\w/\\-])(\w+)(?![\w/\\]|=[^=])"


def client_withholds(client: str | None, name: str, value: str) -> bool:
    """Whether that client keeps this variable from a server whose entry does not name it."""
    if client == "gemini":
        return bool(
            re.fullmatch(_GEMINI_HIDES_NAMES, name) or re.search(_GEMINI_HIDES_VALUES, value)
        )
    if client == "copilot":
        return bool(re.fullmatch(_COPILOT_HIDES, name))
    return client == "codex" and not re.fullmatch(_CODEX_PASSES, name)


def passes_allowlist(name: str) -> bool:
    """Whether Claude Code gives this variable to every server, even with `ALLOWLIST`."""
    return re.fullmatch(_CLAUDE_CODE_PASSES, name) is not None


def off_allowlist(client: str | None, variables: Mapping[str, str]) -> list[str]:
    """With `ALLOWLIST` in force, the variables that reach only the entries that name them."""
    is_on = client == "claude-code" and variables.get(ALLOWLIST, "").lower() in _YES
    return [name for name in variables if not passes_allowlist(name)] if is_on else []


def private_variables(
    users: list[Any], variables: Mapping[str, str], client: str | None
) -> frozenset[str]:
    """`users` are the entries and sections whose `${VAR}` count."""
    private = {name for name in variables_in(users) if not is_system_variable(name)}
    # The registration goes on naming a variable after the entry that needed it is gone.
    private.update(name for name in variables if client_withholds(client, name, variables[name]))
    private.update(off_allowlist(client, variables))
    if "://" in variables.get("TOOLSEARCH_INDEX", ""):
        private.add("TOOLSEARCH_INDEX")  # A database's URL may hold its password.
    private.update(name for name in (SECRET_KEY, SERVICE_TOKEN) if name in variables)
    return frozenset(map(variable_key, private))


def with_private(
    server: ServerSettings, entry: Mapping[str, Any], private: frozenset[str]
) -> ServerSettings:
    """The server, with those of the private variables that its entry names."""
    named = private.intersection(named_by(entry))
    variables = server.environment.variables
    return replace(
        server,
        private=private,
        referred=named.union(map(variable_key, variables_in(entry))),
        substituted={**{n: variables[n] for n in named if n in variables}, **server.substituted},
    )


def named_by(entry: Mapping[str, Any]) -> set[str]:
    """The variables that an entry's program may expect to inherit."""
    return names_in([entry.get(key) for key in _NAMING_KEYS])


def names_in(values: Collection[Any]) -> set[str]:
    """Each word that a program could take for a variable's name, as `docker run -e X` does."""
    names: set[str] = set()
    for value in values:
        if isinstance(value, str):
            names.update(variable_key(marked or word) for marked, word in re.findall(_NAMED, value))
        elif isinstance(value, list | dict):
            names |= names_in(value.values() if isinstance(value, dict) else value)
    return names
