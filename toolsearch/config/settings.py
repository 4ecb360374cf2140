"""The frozen settings that everything else reads. `docs/reference/configuration.md` lists them."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, field
from msgspec.structs import astuple

from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.record import Record
from toolsearch.errors import KeyProblem

Globs = tuple[str, ...]
EVERYTHING: Globs = ("*",)

_T = TypeVar("_T")
Key = Annotated[_T, "key"]
"""Marks a field that `ConfigObject.read_keys` takes from the key of the same name, in camelCase."""
Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
ResultTokens = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0.001, le=2**53)]


class OAuthSettings(Record, frozen=True):
    """The `oauth` object of a server's entry."""

    secret_fields = ("client_secret",)

    client_id: Key[str | None] = None
    client_secret: Key[str | None] = None
    scopes: tuple[str, ...] = ()
    callback_port: Key[Positive | None] = None
    redirect_uri: Key[str | None] = None
    assume_pkce_support: Key[bool] = False
    skip_issuer_metadata_validation: Key[bool] = False
    grant: Key[Literal["authorization_code", "client_credentials"]] = "authorization_code"


class ServerSettings(Record, frozen=True):
    """One entry of `mcpServers`, with its variables expanded."""

    secret_fields = ("args", "env", "url", "headers", "substituted")

    name: str
    source: Path = Path()
    transport: str = "stdio"
    """`stdio`, `http` (which falls back to SSE) or `sse`."""
    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    oauth: OAuthSettings = OAuthSettings()
    protocol: Key[Literal["auto", "legacy", "modern"]] = "auto"

    prefix: str | None = None
    description: str = ""
    always_load: Globs = ()
    always_load_requested: bool = False
    allow_tools: Globs = EVERYTHING
    deny_tools: Globs = ()
    trust_read_only: Globs = ()
    confirm_tools: Globs = ()
    hold_changes: bool = False
    max_result_tokens: Key[ResultTokens | None] = None
    shared: Key[bool] = False

    timeout_seconds: float | None = None
    start_seconds: Key[Seconds] = 60
    lazy_start_seconds: float | None = None
    """For a wrapper's start after its handshake, which the client's own limit does not cover."""
    stall_seconds: Key[Seconds] = 300
    stop_after_idle_seconds: Key[Seconds | None] = None

    environment: Environment = PROCESS
    unset: frozenset[str] = frozenset()
    """Variables for which its entry has null."""
    referred: frozenset[str] = frozenset()
    """Variables that its entry names, as `${X}` or in any other form."""
    private: frozenset[str] = frozenset()
    """Variables that may be the secret of some entry. All servers of a config share this set."""
    credential_variables: tuple[str, ...] = ()
    """Variables in the URL and headers, to name when the server refuses them."""
    substituted: Mapping[str, str] = field(default_factory=dict)
    """The variables that the entry used, so that their values can be masked."""

    def inherits(self, variable: str) -> bool:
        """Whether its process gets this variable of the proxy's."""
        return variable not in self.unset and (
            variable in self.referred or variable not in self.private
        )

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


@dataclasses.dataclass(frozen=True)
class EmbeddingSettings:
    """`toolSearch.embedding`: the model that search uses, and where it runs."""

    model: Key[str | None] = None
    url: Key[str | None] = None
    api_key: Key[str | None] = dataclasses.field(default=None, repr=False)
    backend: Key[Literal["auto", "onnx", "sentence-transformers"]] = "auto"


class Mode(Record, frozen=True):
    """When to defer: `true`, `false`, or `auto` past `percent` of the context window."""

    kind: str = "auto"
    percent: float = 10

    def __str__(self) -> str:
        if self.kind == "auto" and self.percent != Mode().percent:
            return f"auto:{self.percent:g}"
        return self.kind


class Profile(Record, frozen=True):
    """A part of the catalog. It can only narrow what the servers' own rules allow."""

    name: str = ""
    servers: Key[Globs] = EVERYTHING
    allow_tools: Key[Globs] = EVERYTHING
    deny_tools: Key[Globs] = ()
    always_load: Globs | None = None
    """Replaces the servers' own `alwaysLoad` choices, unless it is None."""
    read_only: Key[bool] = False


class TokenSettings(Record, frozen=True):
    """One static bearer token of `toolSearch.tokens`."""

    secret_fields = ("secret",)

    name: str
    secret: str
    profile: str = ""


class OidcSettings(Record, frozen=True):
    """`toolSearch.oidc`: the issuer whose JWTs are accepted."""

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


class ServiceSettings(Record, frozen=True):
    """What only `serve --http` uses."""

    needs_token: bool = False
    """Authentication was asked for, even if nobody can pass it."""
    tokens: tuple[TokenSettings, ...] = ()
    oidc: OidcSettings | None = None
    problems: tuple[str, ...] = ()
    """Why a token or the issuer was left out, such as a variable that is not set."""
    allowed_hosts: Key[tuple[str, ...]] = ()
    requests_per_minute: Key[Positive] = 60_000
    max_request_bytes: Key[Annotated[int, Meta(ge=1024)] | None] = None
    drain_seconds: Key[Amount] = 25


class ScriptLimits(Record, frozen=True):
    """What one script may use."""

    timeout_seconds: Key[Seconds] = 120
    cpu_seconds: Key[Seconds] = 10
    memory_megabytes: Key[Positive] = 256
    max_calls: Key[Positive] = 1000
    max_concurrent_calls: Key[Positive] = 16
    max_concurrent_scripts: Key[Positive] = 4
    max_code_bytes: Key[Positive] = 100_000
    max_argument_bytes: Key[Positive] = 10_000_000
    max_result_bytes: Key[Positive] = 4_000_000
    max_printed_bytes: Key[Positive] = 100_000


class Settings(Record, frozen=True):
    """The `toolSearch` section."""

    mode: Mode = Mode()
    context_window: Key[Positive] = 200_000
    max_upfront_tokens: Key[Count | None] = None
    resident_budget: Key[Count] = 6_000
    result_budget: Key[Count | None] = None
    load: Key[Literal["call", "list"]] = "call"
    embedding: EmbeddingSettings = EmbeddingSettings()
    learn: Key[bool] = True
    history: Key[bool] = True
    exact_names: Key[bool] = True
    opening_wait_seconds: Key[Amount] = 8
    hold_changes: bool = False
    max_result_tokens: Key[ResultTokens | None] = None
    max_upfront_tools: Key[Count | None] = None
    max_processes: Key[Positive] = 256
    skills: tuple[Path, ...] = ()
    scripts: ScriptLimits | None = None
    """None while scripts are off."""
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    service: ServiceSettings = ServiceSettings()
    role: Literal["gateway", "wrapper", "hook"] = "gateway"
    """Set by the command, never by a file. A `wrapper` shows its one server as that server would
    show itself. A `hook` only ranks for a client's own search."""


class Config(Record, frozen=True):
    """Everything that a set of config files says."""

    secret_fields = ("document",)

    servers: Mapping[str, ServerSettings] = field(default_factory=dict)
    """The servers that are switched on and whose entries are sound."""
    settings: Settings = Settings()
    problems: Mapping[str, KeyProblem] = field(default_factory=dict)
    """By server, what is wrong with its entry. Such a server is left out and the rest serve."""
    disabled: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    document: Mapping[str, Any] | None = None
    """What a Python program gave in place of files."""
    environment: Environment = PROCESS
    env_files: tuple[Path, ...] = ()
    mode_override: Mode | None = None
    """From the command line or the environment; it outlives a reload."""
    client: str | None = None
    read_at: float = field(default_factory=time.time)

    def __eq__(self, other: object) -> bool:
        """Whenever the two were read."""
        return isinstance(other, Config) and astuple(self)[:-1] == astuple(other)[:-1]

    def __ne__(self, other: object) -> bool:
        return not self == other
