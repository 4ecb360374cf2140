"""The frozen settings that everything else reads. `docs/configuration.md` describes each key."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolsearch.config.environment import PROCESS, Environment

Globs = tuple[str, ...]
EVERYTHING: Globs = ("*",)


@dataclass(frozen=True)
class OAuthSettings:
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scopes: tuple[str, ...] = ()
    callback_port: int | None = None
    grant: str = "authorization_code"


@dataclass(frozen=True)
class ServerSettings:
    """One entry of `mcpServers`, with its variables expanded."""

    name: str
    source: Path = Path()
    transport: str = "stdio"
    """`stdio`, `http` (which falls back to SSE) or `sse`."""
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthSettings = OAuthSettings()
    protocol: str = "auto"

    prefix: str | None = None
    description: str = ""
    always_load: Globs = ()
    always_load_requested: bool = False
    allow_tools: Globs = EVERYTHING
    deny_tools: Globs = ()
    trust_read_only: Globs = ()
    confirm_tools: Globs = ()
    hold_changes: bool = False
    max_result_tokens: int | None = None
    shared: bool = False

    timeout_seconds: float | None = None
    start_seconds: float = 60
    stall_seconds: float = 300
    stop_after_idle_seconds: float | None = None

    environment: Environment = field(default=PROCESS, compare=False)
    withheld: frozenset[str] = frozenset()
    """Variables that only other entries name, which this server's process does not get."""
    credential_variables: tuple[str, ...] = ()
    """Variables in the URL and headers, to name when the server refuses them."""
    substituted: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that the entry used, so that their values can be masked."""

    @property
    def launch(self) -> tuple[object, ...]:
        """All that decides which program answers. When it changes, the server restarts."""
        return (
            self.transport,
            self.command,
            self.args,
            sorted(self.env.items()),
            self.cwd,
            self.url,
            sorted(self.headers.items()),
            (self.oauth.client_id, self.oauth.client_secret, self.oauth.scopes, self.oauth.grant),
            self.protocol,
        )


@dataclass(frozen=True)
class EmbeddingSettings:
    model: str | None = None
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    backend: str = "auto"


@dataclass(frozen=True)
class Mode:
    """When to defer: `true`, `false`, or `auto` past `percent` of the context window."""

    kind: str = "auto"
    percent: float = 10

    def __str__(self) -> str:
        if self.kind == "auto" and self.percent != Mode.percent:
            return f"auto:{self.percent:g}"
        return self.kind


@dataclass(frozen=True)
class Profile:
    """A part of the catalog. It can only narrow what the servers' own rules allow."""

    name: str = ""
    servers: Globs = EVERYTHING
    allow_tools: Globs = EVERYTHING
    deny_tools: Globs = ()
    always_load: Globs | None = None
    """Replaces the servers' own `alwaysLoad` choices, unless it is None."""
    read_only: bool = False


@dataclass(frozen=True)
class TokenSettings:
    name: str
    secret: str = field(repr=False)
    profile: str = ""


@dataclass(frozen=True)
class OidcSettings:
    issuer: str = ""
    audience: str = ""
    resource: str = ""
    """The URL that clients connect to."""
    profile_claim: str = "groups"
    profiles: tuple[tuple[str, str], ...] = ()
    """Values of that claim, each with its profile. The first that a token holds decides."""
    profile: str | None = ""
    """For a token that holds none of them. None refuses it."""
    request_scopes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ServiceSettings:
    """What only `serve --http` uses. `docs/deploy.md` describes each key."""

    guarded: bool = False
    """Authentication was asked for, even if nobody can pass it."""
    tokens: tuple[TokenSettings, ...] = ()
    oidc: OidcSettings | None = None
    problems: tuple[str, ...] = ()
    """Why a token or the issuer was left out, such as a variable that is not set."""
    allowed_hosts: tuple[str, ...] = ()
    requests_per_minute: int = 60_000
    max_request_bytes: int | None = None
    drain_seconds: float = 25


@dataclass(frozen=True)
class Settings:
    """The `toolSearch` section."""

    mode: Mode = Mode()
    context_window: int = 200_000
    max_upfront_tokens: int | None = None
    resident_budget: int = 6_000
    result_budget: int = 2_000
    load: str = "call"
    embedding: EmbeddingSettings = EmbeddingSettings()
    learn: bool = True
    opening_wait_seconds: float = 8
    hold_changes: bool = False
    max_result_tokens: int | None = None
    max_processes: int = 256
    skills: tuple[Path, ...] = ()
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    service: ServiceSettings = ServiceSettings()


@dataclass(frozen=True)
class Config:
    """Everything that a set of config files says."""

    servers: Mapping[str, ServerSettings] = field(default_factory=dict)
    """The servers that are switched on and whose entries are sound."""
    settings: Settings = Settings()
    problems: Mapping[str, str] = field(default_factory=dict)
    """By server, what is wrong with its entry. Such a server is left out and the rest serve."""
    disabled: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    document: Mapping[str, Any] | None = field(default=None, repr=False)
    """What a Python program gave in place of files."""
    environment: Environment = field(default=PROCESS, compare=False)
    env_files: tuple[Path, ...] = ()
    mode_override: Mode | None = None
    """From the command line or the environment; it outlives a reload."""
    client: str | None = None
    read_at: float = field(default_factory=time.time, compare=False)
