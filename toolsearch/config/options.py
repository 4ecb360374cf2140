"""Reads the `toolSearch` section."""

import os
import re
from typing import Any, Literal

from msgspec.structs import replace

from toolsearch.config.reader import ConfigObject, is_remark
from toolsearch.config.service import read_service
from toolsearch.config.settings import (
    EmbeddingSettings,
    Mode,
    Profile,
    ScriptLimits,
    SecretCommand,
    Settings,
)
from toolsearch.config.system_variables import variable_key
from toolsearch.errors import ConfigError

_RESIDENT_PERCENT = 3


def parse_mode(value: object, where: str) -> Mode:
    text = str(value).strip().lower() if isinstance(value, str | bool) else ""
    if text in ("auto", "true", "false"):
        return Mode(text)
    match = re.fullmatch(r"auto:([0-9]+(?:\.[0-9]+)?)", text)
    if match and float(match[1]) <= 100:
        return Mode("auto", float(match[1]))
    raise ConfigError(
        f"{where}: {value!r} is not a mode. Use auto, auto:N (N from 0 to 100), true or false."
    )


def read_settings(sections: list[ConfigObject]) -> Settings:
    """Later sections win key by key, profile by profile, and secret by secret."""
    chosen: dict[str, Any] = {}
    profiles: dict[str, Profile] = {}
    for section in sections:
        chosen = _read(section, chosen)
        named = section.section("profiles")
        for name in named.data:
            if not is_remark(name):
                profiles[name] = _read_profile(name, named.section(name))
    service = read_service(sections, profiles)
    for section in sections:
        section.reject_unknown()
    chosen.setdefault("history", chosen.get("learn", Settings().learn))
    settings = Settings(**chosen, profiles=profiles, service=service)
    if "resident_budget" in chosen:
        return settings
    return replace(settings, resident_budget=settings.context_window * _RESIDENT_PERCENT // 100)


def read_hold_changes(section: ConfigObject, default: bool) -> bool:
    """`onChange`, which a server's entry may have too."""
    on_change = section.get("onChange", Literal["allow", "hold"])
    return default if on_change is None else bool(on_change == "hold")


def _read(section: ConfigObject, earlier: dict[str, Any]) -> dict[str, Any]:
    """By field of `Settings`, what this section and the earlier ones say."""
    chosen = earlier | section.read_keys(Settings)
    chosen["hold_changes"] = read_hold_changes(section, chosen.get("hold_changes", False))
    if (mode := section.get("mode", object)) is not None:
        chosen["mode"] = parse_mode(mode, f"{section.file}: toolSearch.mode")
    if section.raw("embedding") is not None:
        chosen["embedding"] = _read_embedding(section.section("embedding"))
    if section.raw("skills") is not None:
        expand = section.expander.environment.expand_home
        chosen["skills"] = tuple(section.file.parent / expand(p) for p in section.texts("skills"))
    if section.raw("scripts") is not None:
        chosen["scripts"] = _read_scripts(section)
    chosen["secrets"] = chosen.get("secrets", {}) | read_secrets(section)
    return chosen


def read_secrets(options: ConfigObject) -> dict[str, SecretCommand]:
    secrets, section = {}, options.section("secrets")
    for name, words in section.data.items():
        if words is None or (is_remark(name) and not isinstance(words, list)):
            continue
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise section.error(name, "must be the name of a variable, such as GITHUB_TOKEN")
        if not (isinstance(words, list) and words and words[0]):
            example = '["op", "read", "op://vault/item/field"]'
            raise section.error(name, f"must be a command as a list of words, such as {example}")
        key = variable_key(name)
        secrets[key] = SecretCommand(key, section.texts(name), section.file.parent)
    return secrets


def _read_scripts(section: ConfigObject) -> ScriptLimits | None:
    if isinstance(value := section.raw("scripts"), bool):
        return ScriptLimits() if value else None
    if not isinstance(value, dict):
        raise section.error("scripts", "must be true, false or an object of limits")
    limits = section.section("scripts")
    given = limits.read_keys(ScriptLimits)
    limits.reject_unknown()
    return ScriptLimits(**given)


def _read_embedding(section: ConfigObject) -> EmbeddingSettings:
    given = {name: value for name, value in section.read_keys(EmbeddingSettings).items() if value}
    settings = EmbeddingSettings(**given)
    section.reject_unknown()
    if settings.url and not settings.url.startswith(("http://", "https://")):
        raise section.error("url", "must be an address such as http://localhost:11434/v1")
    # The embedder would look for a relative folder from the process's own.
    folder = section.expander.environment.folder
    local = settings.model and not settings.url and folder / settings.model
    if local and folder.is_absolute() and os.path.isdir(local):
        return EmbeddingSettings(**{**given, "model": str(local)})
    return settings


def _read_profile(name: str, section: ConfigObject) -> Profile:
    always_load = section.globs("alwaysLoad", or_flag=True)
    profile = Profile(name, always_load=always_load, **section.read_keys(Profile))
    section.reject_unknown()
    return profile
