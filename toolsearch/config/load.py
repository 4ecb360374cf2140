"""Joins config files into one `Config`."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from toolsearch.config.client_formats import (
    as_vscode_starts,
    gemini_only,
    install_hint,
    refuse_toml,
)
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.extends import is_absent, with_base
from toolsearch.config.inheritance import FILTERING_CLIENTS, private_variables, with_private
from toolsearch.config.loops import starts_itself
from toolsearch.config.options import parse_mode, read_secrets, read_settings
from toolsearch.config.reader import ConfigObject, is_remark
from toolsearch.config.servers import env_file_of, is_disabled, read_server
from toolsearch.config.settings import Config, Mode, Profile, SecretCommand, ServerSettings
from toolsearch.config.setup import Setup, Source
from toolsearch.config.text import parse_jsonc, read_text
from toolsearch.config.variables import Expander
from toolsearch.errors import ConfigError, ConfigKeyError, KeyProblem


class _Entry(NamedTuple):
    """One server's entry, before it is read."""

    source: Source
    root: ConfigObject
    where: str
    raw: Any


def load_config(
    source: Sequence[str | os.PathLike[str]] | Mapping[str, Any] | Setup = (),
    *,
    mode: Mode | None = None,
    client: str | None = None,
    environment: Environment = PROCESS,
    secrets: Mapping[str, SecretCommand] | None = None,
) -> Config:
    """Reads files, the default file, a set-up, or one parsed document. A later file wins by server.

    A fault in one server's entry goes to `Config.problems`; any other raises `ConfigError`.
    With a `client`, entries whose `clients` do not name it count as disabled.
    `secrets` stand in for those of the source.
    """
    document = source if isinstance(source, Mapping) else None
    if isinstance(source, Setup):
        setup = source
    elif isinstance(source, Mapping):
        setup = Setup()
    else:
        setup = Setup.of_files(map(environment.path, source or [environment.default_config]))
    if document is None and not (setup.sources and (source or setup.files[0].exists())):
        raise ConfigError(
            f"{environment.default_config}: there is no config yet. Run `toolsearch install` or "
            "`toolsearch add NAME -- COMMAND`, or name a file with --config."
        )
    environ = environment.variables
    if mode is None and environ.get("TOOLSEARCH_MODE"):
        mode = parse_mode(environ["TOOLSEARCH_MODE"], "TOOLSEARCH_MODE")

    entries: dict[str, _Entry] = {}
    sections = []
    # Relative paths in a document start from the working folder, as if it were a file there.
    for origin in setup.sources or [Source(environment.path("(the config)"))]:
        root = _read_root(origin, document, environment)
        for key in ("servers", "mcpServers"):  # The first is VS Code's.
            for name, raw in root.section(key).data.items():
                if key == "servers" and isinstance(raw, dict):
                    raw = as_vscode_starts(raw)
                if name in entries and is_absent(raw):
                    continue  # The user's server of that name is no longer hidden.
                raw = with_base(raw)
                if isinstance(raw, dict) or not is_remark(name):
                    entries[name] = _Entry(origin, root, f"{key}.{name}", raw)
        sections.append(root.section("toolSearch"))
        _check_root(root)
    settings = read_settings(sections)
    if secrets is not None:
        settings = replace(settings, secrets=secrets)

    servers: dict[str, ServerSettings] = {}
    problems: dict[str, KeyProblem] = {}
    disabled, env_files = [], []
    for name, (origin, root, where, raw) in entries.items():
        # A wrapper reads no config, so its server has no secrets here either.
        named = settings.secrets if origin.wrapped is None else {}
        try:
            expander = Expander(root.expander.environment, named)
            entry = ConfigObject(raw, root.file, where, expander)
            if is_disabled(entry, client):
                disabled.append(name)
                continue
            if cause := gemini_only(root.file, root.data, name, raw):
                raise entry.error("", cause)
            if env_file := env_file_of(entry):
                env_files.append(env_file)
            server = read_server(name, entry, settings, client)
            if starts_itself(server, setup.files):
                raise entry.error("", "is toolsearch itself, so it is left out. Remove the entry")
            servers[name] = server
        except ConfigKeyError as error:
            problems[name] = error.problem

    # Under a client that passes on everything, an entry that is off takes nothing from the rest.
    counted = entries if client in FILTERING_CLIENTS else [*servers, *problems]
    proxied = [entries[name].raw for name in counted if entries[name].source.wrapped is None]
    private = private_variables([*(s.data for s in sections), *proxied], environ, client)
    private = private.union(settings.secrets)
    for name, server in servers.items():
        origin, withheld = entries[name].source, private
        if origin.wrapped is not None:  # A wrapper passes on all that its client gives it.
            withheld = private_variables([], environ, origin.clients[0])
        if withheld:
            servers[name] = with_private(server, entries[name].raw, withheld)
    return Config(
        servers=servers,
        settings=replace(settings, mode=mode or settings.mode),
        problems=problems,
        disabled=tuple(disabled),
        files=setup.files,
        document=document,
        environment=environment,
        env_files=tuple(env_files),
        mode_override=mode,
        client=client,
        setup=setup,
    )


def secrets_of(setup: Setup, environment: Environment) -> dict[str, SecretCommand]:
    """`toolSearch.secrets` of a set-up's files, whatever else is wrong with them."""
    secrets: dict[str, SecretCommand] = {}
    for source in setup.sources:
        with contextlib.suppress(ConfigError):
            secrets |= read_secrets(_read_root(source, None, environment).section("toolSearch"))
    return secrets


def _read_root(
    source: Source, document: Mapping[str, Any] | None, environment: Environment
) -> ConfigObject:
    if source.wrapped is not None:
        document = {"mcpServers": source.wrapped}
    elif document is None:
        refuse_toml(source.path)
        document = parse_jsonc(read_text(source.path), source.path)
    if source.project:
        environment = replace(environment, folder=source.project)
    if source.variables:
        environment = environment.with_variables(source.variables)
    return ConfigObject(document, source.path, "", Expander(environment))


def reload_config(config: Config) -> Config:
    """Reads a config's sources again, with the same overrides."""
    setup = config.setup.find_again() if config.setup.find_again else config.setup
    return load_config(
        setup if config.document is None else config.document,
        mode=config.mode_override,
        client=config.client,
        environment=config.environment,
    )


def find_profile(config: Config, name: str | None) -> Profile:
    """The profile of that name; without one, the whole catalog."""
    if not name:
        return Profile()
    if name not in config.settings.profiles:
        known = ", ".join(config.settings.profiles) or "none"
        raise ConfigError(f'There is no profile "{name}" in toolSearch.profiles. Defined: {known}.')
    return config.settings.profiles[name]


def _check_root(root: ConfigObject) -> None:
    root.reject_misspelt(foreign=("mcp",))
    if "mcpServers" in root.data or "servers" in root.data:
        return
    for key, value in root.data.items():
        launches = isinstance(value, dict) and ("command" in value or "url" in value)
        if key == "mcp":
            hint = f"If this is OpenCode's file, {install_hint('opencode')}"
            raise root.error(key, f'servers belong under "mcpServers". {hint}')
        if launches or key in ("command", "url", "context_servers"):
            raise root.error(key, 'servers belong under "mcpServers": {"NAME": {...}}')
