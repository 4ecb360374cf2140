"""Reads the `toolSearch` section."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolsearch.config.section import Section, is_remark
from toolsearch.config.service import read_service
from toolsearch.config.settings import EVERYTHING, EmbeddingSettings, Mode, Profile, Settings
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


def read_settings(sections: list[Section]) -> Settings:
    """Later sections win key by key, and profile by profile."""
    chosen: dict[str, Any] = {}
    profiles: dict[str, Profile] = {}
    for section in sections:
        chosen |= {key: value for key, value in _read(section).items() if value is not None}
        named = section.section("profiles")
        for name in named.data:
            if not is_remark(name):
                profiles[name] = _read_profile(name, named.section(name))
    service = read_service(sections, profiles)
    for section in sections:
        section.reject_unknown()
    settings = Settings(**chosen, profiles=profiles, service=service)
    if "resident_budget" in chosen:
        return settings
    return replace(settings, resident_budget=settings.context_window * _RESIDENT_PERCENT // 100)


def _read(section: Section) -> dict[str, Any]:
    """By field of `Settings`; None for what the section does not say."""

    def given(key: str) -> bool:
        return section.raw(key) is not None

    mode = section.text("mode") if isinstance(section.raw("mode"), str) else section.raw("mode")
    on_change = section.choice("onChange", ("allow", "hold"), "")
    return {
        "mode": parse_mode(mode, f"{section.file}: toolSearch.mode") if given("mode") else None,
        "context_window": section.whole("contextWindow", 1),
        "max_upfront_tokens": section.whole("maxUpfrontTokens"),
        "resident_budget": section.whole("residentBudget"),
        "result_budget": section.whole("resultBudget"),
        "load": section.choice("load", ("call", "list"), "") or None,
        "embedding": _read_embedding(section.section("embedding")) if given("embedding") else None,
        "learn": section.flag("learn") if given("learn") else None,
        "opening_wait_seconds": section.number("openingWaitSeconds"),
        "hold_changes": on_change == "hold" if on_change else None,
        "max_result_tokens": section.whole("maxResultTokens", 100),
        "max_processes": section.whole("maxProcesses", 1),
        "skills": _read_skills(section) if given("skills") else None,
    }


def _read_skills(section: Section) -> tuple[Path, ...]:
    expand = section.expander.environment.expand_home
    return tuple(section.file.parent / expand(path) for path in section.texts("skills"))


def _read_embedding(section: Section) -> EmbeddingSettings:
    settings = EmbeddingSettings(
        model=section.text("model") or None,
        url=section.text("url") or None,
        api_key=section.text("apiKey") or None,
        backend=section.choice("backend", ("auto", "onnx", "sentence-transformers"), "auto"),
    )
    section.reject_unknown()
    if settings.url and not settings.url.startswith(("http://", "https://")):
        raise section.error("url", "must be an address such as http://localhost:11434/v1")
    return settings


def _read_profile(name: str, section: Section) -> Profile:
    servers, allowed = section.globs("servers"), section.globs("allowTools")
    profile = Profile(
        name=name,
        servers=EVERYTHING if servers is None else servers,
        allow_tools=EVERYTHING if allowed is None else allowed,
        deny_tools=section.globs("denyTools") or (),
        always_load=section.globs("alwaysLoad", or_flag=True),
        read_only=section.flag("readOnly"),
    )
    section.reject_unknown()
    return profile
