"""The frozen settings that everything else reads.

`docs/reference/generate.py` makes the reference of keys from the docstrings here. A `Key` field has
the name and type of its key. For any other key, a line begins with "`key` (type):". A last sentence
that begins with "Default:" stands in for the field's default.
"""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, field
from msgspec.structs import astuple, replace

from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.record import Record
from toolsearch.config.setup import Setup
from toolsearch.config.templates import as_written
from toolsearch.errors import KeyProblem

Globs = tuple[str, ...]
EVERYTHING: Globs = ("*",)

_T = TypeVar("_T")
Key = Annotated[_T, "key"]
"""Marks a field that `ConfigObject.read_keys` takes from the key of the same name, in camelCase."""
Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0.001, le=2**53)]


class OAuthSettings(Record, frozen=True):
    """The `oauth` object of a server's entry."""

    secret_fields = ("client_secret",)

    client_id: Key[str | None] = None
    """A client that you registered yourself. Default: toolsearch registers itself."""
    client_secret: Key[str | None] = None
    """The secret of that client."""
    scopes: tuple[str, ...] = ()
    """`scopes` (list or string): The scopes to ask for. Default: those that the server suggests."""
    callback_port: Key[Positive | None] = None
    """The port of the redirect URI, `http://localhost:PORT/callback`. Default: any free port."""
    redirect_uri: Key[str | None] = None
    """The whole redirect URI, for another path. It must be `http`, on loopback, with a port."""
    assume_pkce_support: Key[bool] = False
    """Log in although the authorization server lists no PKCE method. It must support S256."""
    skip_issuer_metadata_validation: Key[bool] = False
    """Log in although the metadata names another issuer. Set it only if you trust both."""
    grant: Key[Literal["authorization_code", "client_credentials"]] = "authorization_code"
    """`client_credentials` is for a service account, and needs `clientId` and `clientSecret`."""
    authorization_parameters: tuple[tuple[str, str | None], ...] = ()
    """`authorizationParameters` (object): More for the login's address. `null` leaves one out."""
    send_resource: Key[bool] = True
    """`false` leaves out the `resource` parameter, which Microsoft Entra ID refuses."""
    client_metadata_url: Key[str | None] = None
    """The `https` URL of a Client ID Metadata Document, for servers that take one as the client."""

    @property
    def client(self) -> str | None:
        """The client that the entry names, in either way."""
        return self.client_metadata_url or self.client_id


class SecretCommand(Record, frozen=True):
    """One entry of `toolSearch.secrets`."""

    secret_fields = ("words",)

    name: str
    words: tuple[str, ...]
    folder: Path
    """That of its config file. The working folder may be a stranger's project."""


class ServerSettings(Record, frozen=True):
    """One entry of `mcpServers`, with its variables expanded.

    `disabled` (boolean): Leaves the server out, as `"enabled": false` does. Default: `false`.
    `clients` (list): Under `--client`, only these clients get the server. Default: all.
    `extends` (object): Takes the command or URL from the `server` of a project's `file`.
    """

    secret_fields = ("args", "env", "url", "headers", "substituted", "templates", "credentials")

    name: str
    source: Path = Path()
    transport: str = "stdio"
    """`type` (`stdio`, `http` or `sse`): `http` falls back to SSE. Default: by the other keys."""
    command: str = ""
    """`command` (string): A program that speaks MCP on stdio. No shell is involved."""
    args: tuple[str, ...] = ()
    """`args` (list): The program's arguments."""
    env: Mapping[str, str] = field(default_factory=dict)
    """`env` (object): Variables for the program. `null` unsets one.
    `envFile` (path): A `.env` file, for the program and for this entry's `${VAR}`."""
    cwd: str | None = None
    """`cwd` (path): The program's working folder. Default: the proxy's."""
    url: str = ""
    """`url` (string): The address of a remote server. `httpUrl` and `serverUrl` mean the same."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """`headers` (object): HTTP headers for a remote server."""
    oauth: OAuthSettings = OAuthSettings()
    """`oauth` (object): How to log in to a remote server."""
    protocol: Key[Literal["auto", "legacy", "modern"]] = "auto"
    """`legacy` or `modern` forces that era of the protocol."""

    prefix: str | None = None
    """`prefix` (string): The start of its tools' public names; `""` for none. Default: its name."""
    description: str = ""
    """`description` (string): A line about the server, for the name list and the index."""
    always_load: Globs = ()
    """`alwaysLoad` (boolean, patterns or `"requested"`): The tools that are never deferred."""
    always_load_requested: bool = False
    allow_tools: Globs = EVERYTHING
    """`allowTools` (patterns): Only these tools are offered."""
    deny_tools: Globs = ()
    """`denyTools` (patterns): These tools are hidden and refused, even if `allowTools` has them."""
    trust_read_only: Globs = ()
    """`trustReadOnly` (boolean or patterns): The tools whose `readOnlyHint` is believed.
    `trustedBy` (list): `trustReadOnly` holds only if `--client` is one of these. Default: all."""
    confirm_tools: Globs = ()
    """`confirmTools` (boolean or patterns): The tools whose every call the user must confirm."""
    hold_changes: bool = False
    """`onChange` (`allow` or `hold`): For this server alone. Default: as in `toolSearch`."""
    max_result_tokens: Key[Count | None] = None
    """The limit for this server's results. Default: as in `toolSearch`."""
    shared: Key[bool] = False
    """One process serves all of a user's windows, or all identities of the HTTP service."""

    timeout_seconds: float | None = None
    """`timeout` (number): Milliseconds for a whole call, once the server has started."""
    start_seconds: Key[Seconds] = 60
    """The time for the server to start, and as much again to list its tools."""
    stall_seconds: Key[Seconds] = 300
    """The time for a call that shows no progress. Waiting for the user does not count."""
    stop_after_idle_seconds: Key[Seconds | None] = None
    """The time unused before the server is stopped. Default: never, since servers hold state."""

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

    templates: Mapping[str, Any] = field(default_factory=dict)
    """By field, what is filled in at each start. Until then the field has the text as written."""
    secrets: tuple[SecretCommand, ...] = ()
    """Those that its templates name."""
    caller_headers: Mapping[str, bool] = field(default_factory=dict)
    """The headers that its templates name, and whether each is required."""
    personal: bool = False
    """It has `${identity}` or `${header:NAME}`, so each identity has a server of its own."""
    identity: str = ""
    """Whose connection these settings were filled in for."""
    credentials: tuple[str, ...] = ()
    """The values of the headers and secrets that were filled in."""

    @property
    def serves_everyone(self) -> bool:
        """Whether all identities have one connection to it."""
        return self.shared and not self.personal

    @property
    def written_url(self) -> str:
        """The URL with nothing filled in, so the same whatever the key."""
        return str(as_written(self.templates["url"])) if "url" in self.templates else self.url

    def with_values(self, values: Mapping[str, Any]) -> "ServerSettings":
        """With other values for the fields of `templates`."""
        own = {name: value for name, value in values.items() if name != "client_secret"}
        secret = values.get("client_secret", self.oauth.client_secret)
        return replace(self, **own, oauth=replace(self.oauth, client_secret=secret))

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
            (self.oauth.client, self.oauth.client_secret, self.oauth.scopes, self.oauth.grant),
            self.protocol,
            *sorted(self.templates.items()),
            *(secret.words for secret in self.secrets),
        )


@dataclasses.dataclass(frozen=True)
class EmbeddingSettings:
    """`toolSearch.embedding`: the model that search uses, and where it runs."""

    model: Key[str | None] = None
    """A name on the hub, or a folder. With `url`, the model to ask for. Default: MiniLM."""
    url: Key[str | None] = None
    """An OpenAI-compatible API: its base, or its `/embeddings` address."""
    api_key: Key[str | None] = dataclasses.field(default=None, repr=False)
    """Sent to `url` as a bearer token."""
    backend: Key[Literal["auto", "onnx", "sentence-transformers"]] = "auto"
    """The library that runs a local model."""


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
    """Patterns over server names. Other servers are not started, and nothing of theirs is shown."""
    allow_tools: Key[Globs] = EVERYTHING
    """Patterns. Only these tools are offered."""
    deny_tools: Key[Globs] = ()
    """Patterns. These tools are hidden and refused."""
    always_load: Globs | None = None
    """`alwaysLoad` (boolean or patterns): Replaces the servers' own choices. Default: theirs."""
    read_only: Key[bool] = False
    """Only the tools that `call_read_only_tool` would run, so it needs `trustReadOnly`."""


class TokenSettings(Record, frozen=True):
    """One static bearer token of `toolSearch.tokens`."""

    secret_fields = ("secret",)

    name: str
    secret: str
    """`token` (string): The bearer token, best written as `${VAR}`. Default: required."""
    profile: str = ""
    """`profile` (string): The profile that the token sees. Default: the whole catalog."""


class OidcSettings(Record, frozen=True):
    """`toolSearch.oidc`: the issuer whose JWTs are accepted."""

    issuer: str = ""
    """`issuer` (URL): Must equal a token's `iss`, and leads to the keys. Default: required."""
    audience: str = ""
    """`audience` (string): Must be in a token's `aud`. Default: required."""
    resource: str = ""
    """`resource` (URL): The URL that clients connect to. Default: `audience`."""
    profile_claim: str = "groups"
    """`profileClaim` (string): The claim that chooses the profile. `a.b` is a nested one."""
    profiles: tuple[tuple[str, str], ...] = ()
    """`profiles` (object): A profile for each value of that claim. The first match decides."""
    profile: str | None = ""
    """`profile` (string): For all others. Default: 403, or the whole catalog with no `profiles`."""
    request_scopes: tuple[str, ...] = ()
    """`requestScopes` (list): Scopes that clients are told to ask for. They are not checked."""


class ServiceSettings(Record, frozen=True):
    """What only `serve --http` uses."""

    needs_token: bool = False
    """Authentication was asked for, even if nobody can pass it."""
    tokens: tuple[TokenSettings, ...] = ()
    oidc: OidcSettings | None = None
    problems: tuple[str, ...] = ()
    """Why a token or the issuer was left out, such as a variable that is not set."""
    allowed_hosts: Key[tuple[str, ...]] = ()
    """Names, beside loopback, that a request's `Host` and `Origin` may have."""
    requests_per_minute: Key[Positive] = 60_000
    """For each identity, even in one burst. Past it, a request gets 429."""
    max_request_bytes: Key[Annotated[int, Meta(ge=1024)] | None] = None
    """A larger request gets 413. Default: 8 MiB; for one user 64 MiB, which is also the most."""
    drain_seconds: Key[Amount] = 25
    """The time that calls under way have to finish, once the service is told to stop."""


class ScriptLimits(Record, frozen=True):
    """What one script may use."""

    timeout_seconds: Key[Seconds] = 120
    """Wall time. The clock stops while the client is asked a question."""
    cpu_seconds: Key[Seconds] = 10
    """The worker's CPU time. Outside Linux, its wall time between calls."""
    memory_megabytes: Key[Positive] = 256
    """The interpreter's heap, and as much again for the arguments of unfinished calls."""
    max_calls: Key[Positive] = 1000
    """Calls in one script."""
    max_concurrent_calls: Key[Positive] = 16
    """Calls at once. Others wait."""
    max_concurrent_scripts: Key[Positive] = 4
    """Scripts at once for each identity, with those that wait for an answer. More are refused."""
    max_code_bytes: Key[Positive] = 100_000
    """The script's code."""
    max_argument_bytes: Key[Positive] = 10_000_000
    """One call's arguments, as JSON."""
    max_result_bytes: Key[Positive] = 4_000_000
    """The script's result, as JSON."""
    max_printed_bytes: Key[Positive] = 100_000
    """All that the script prints."""


class Settings(Record, frozen=True):
    """The `toolSearch` section."""

    mode: Mode = Mode()
    """`mode` (`auto`, `auto:N` or boolean): When tools are deferred: past 10% of the window, past
    N%, always or never. Default: `auto`."""
    context_window: Key[Positive] = 200_000
    """The model's context window, in tokens."""
    max_upfront_tokens: Key[Count | None] = None
    """In `auto`, also defer past this many tokens."""
    resident_budget: Key[Count] = 6_000
    """Tokens for the resident names, then the servers' instructions. Default: 3% of the window."""
    result_budget: Key[Count | None] = None
    """Tokens for one search answer, which is then filled with whole schemas."""
    load: Key[Literal["call", "list"]] = "call"
    """`list` also adds the tools that a search finds to the tool list."""
    embedding: EmbeddingSettings = EmbeddingSettings()
    """`embedding` (object): The model that search uses. Default: MiniLM."""
    learn: Key[bool] = True
    """Search learns which tools a query led to."""
    history: Key[bool] = True
    """Keep a record of searches and calls. Default: as `learn`."""
    exact_names: Key[bool] = True
    """The call tools take public names only. With `false` they also take aliases."""
    opening_wait_seconds: Key[Amount] = 8
    """How long the handshake waits for servers that have no saved listing."""
    hold_changes: bool = False
    """`onChange` (`allow` or `hold`): `hold` hides new and changed tools until they are approved.
    Default: `allow`."""
    max_result_tokens: Key[Count | None] = None
    """Larger results are paged, and `0` is never. Default: by the client."""
    max_upfront_tools: Key[Count | None] = None
    """In `auto`, also defer past this many tools, always-loaded ones included. VS Code takes 128,
    with its own tools, and Windsurf and Antigravity 100. Default: the client's limit."""
    max_processes: Key[Positive] = 256
    """How many stdio servers may run at once. A call that needs one more is refused."""
    skills: tuple[Path, ...] = ()
    """`skills` (list of paths): Folders of skills, which become tools that search finds."""
    scripts: ScriptLimits | None = None
    """`scripts` (boolean, or an object of limits): Adds `run_script`. Default: `false`."""
    secrets: Mapping[str, SecretCommand] = field(default_factory=dict)
    """`secrets` (object): Variables whose values are the output of a command, each given as a list
    of words. A command runs when a server that names its variable starts."""
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    """`profiles` (object): Parts of the catalog, by name."""
    service: ServiceSettings = ServiceSettings()
    """`tokens` (object): The bearer tokens of `serve --http`, by the name of their identity.
    `oidc` (object): The issuer whose JWTs `serve --http` accepts.
    `http` (object): The limits of `serve --http`."""
    role: Literal["gateway", "hook"] = "gateway"
    """Set by the command, never by a file. A `hook` only ranks for a client's own search."""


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
    setup: Setup = Setup()
    read_at: float = field(default_factory=time.time)

    def __eq__(self, other: object) -> bool:
        """Whenever the two were read."""
        return isinstance(other, Config) and astuple(self)[:-1] == astuple(other)[:-1]

    def __ne__(self, other: object) -> bool:
        return not self == other
