"""Joins config files into one `Config`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from toolsearch.config.client_formats import (
    as_vscode_starts,
    gemini_only,
    install_hint,
    refuse_toml,
)
from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.inheritance import FILTERING_CLIENTS, private_variables, with_private
from toolsearch.config.loops import starts_itself
from toolsearch.config.options import parse_mode, read_settings
from toolsearch.config.reader import ConfigObject, is_remark
from toolsearch.config.servers import env_file_of, is_disabled, read_server
from toolsearch.config.settings import Config, Mode, Profile, ServerSettings
from toolsearch.config.text import parse_jsonc, read_text
from toolsearch.config.variables import Expander
from toolsearch.errors import ConfigError, ConfigKeyError, KeyProblem


def load_config(
    source: Sequence[str | os.PathLike[str]] | Mapping[str, Any] = (),
    *,
    mode: Mode | None = None,
    client: str | None = None,
    environment: Environment = PROCESS,
) -> Config:
    """Reads files, the default file, or one parsed document. A later file wins, server by server.

    A fault in one server's entry goes to `Config.problems`; any other raises `ConfigError`.
    With a `client`, entries whose `clients` do not name it count as disabled.
    """
    document = source if isinstance(source, Mapping) else None
    files = () if isinstance(source, Mapping) else source or [environment.default_config]
    paths, environ = tuple(map(environment.path, files)), environment.variables
    if paths and not source and not paths[0].exists():
        raise ConfigError(
            f"{paths[0]}: there is no config yet. Run `toolsearch install` or "
            "`toolsearch add NAME -- COMMAND`, or name a file with --config."
        )
    if mode is None and environ.get("TOOLSEARCH_MODE"):
        mode = parse_mode(environ["TOOLSEARCH_MODE"], "TOOLSEARCH_MODE")

    entries: dict[str, tuple[ConfigObject, str, Any]] = {}
    sections = []
    # Relative paths in a document start from the working folder, as if it were a file there.
    for path in paths or [environment.path("(the config)")]:
        refuse_toml(path)
        data = parse_jsonc(read_text(path), path) if document is None else document
        root = ConfigObject(data, path, "", Expander(environment))
        for key in ("servers", "mcpServers"):  # The first is VS Code's.
            for name, raw in root.section(key).data.items():
                if key == "servers" and isinstance(raw, dict):
                    raw = as_vscode_starts(raw)
                if isinstance(raw, dict) or not is_remark(name):
                    entries[name] = (root, f"{key}.{name}", raw)
        sections.append(root.section("toolSearch"))
        _check_root(root)
    settings = read_settings(sections)

    servers: dict[str, ServerSettings] = {}
    problems: dict[str, KeyProblem] = {}
    disabled, env_files = [], []
    for name, (root, where, raw) in entries.items():
        try:
            entry = ConfigObject(raw, root.file, where, Expander(environment))
            if is_disabled(entry, client):
                disabled.append(name)
                continue
            if cause := gemini_only(root.file, root.data, name, raw):
                raise entry.error("", cause)
            if env_file := env_file_of(entry):
                env_files.append(env_file)
            server = read_server(name, entry, settings, client)
            if starts_itself(server, paths):
                raise entry.error("", "is toolsearch itself, so it is left out. Remove the entry")
            servers[name] = server
        except ConfigKeyError as error:
            problems[name] = error.problem

    # Under a client that passes on everything, an entry that is off takes nothing from the rest.
    counted = entries if client in FILTERING_CLIENTS else [*servers, *problems]
    users = [*(section.data for section in sections), *(entries[name][2] for name in counted)]
    private = private_variables(users, environ, client)
    for name, server in servers.items() if private else ():
        servers[name] = with_private(server, entries[name][2], private)
    return Config(
        servers=servers,
        settings=replace(settings, mode=mode or settings.mode),
        problems=problems,
        disabled=tuple(disabled),
        files=paths,
        document=document,
        environment=environment,
        env_files=tuple(env_files),
        mode_override=mode,
        client=client,
    )


def reload_config(config: Config) -> Config:
    """Reads a config's sources again, with the same overrides."""
    return load_config(
        config.files if config.document is None else config.document,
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
