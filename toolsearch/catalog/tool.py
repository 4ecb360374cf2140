"""One tool in the catalog."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

from msgspec import Struct

from toolsearch.catalog.hints import claims_read_only, is_destructive, needs_user
from toolsearch.catalog.names.public import RESERVED, SEPARATOR, public_name, unaltered_name
from toolsearch.catalog.schema.signature import signature
from toolsearch.catalog.text import compact, summary, tokens
from toolsearch.protocol.messages import Json, object_at

ALWAYS_LOAD_KEY = "anthropic/alwaysLoad"
_PLAIN = re.compile(r"[\w./-]{1,128}", re.ASCII)


def definition_tokens(definition: Json) -> float:
    """What a model is sent of a tool: its name, description and input schema."""
    shown = ("name", "description", "inputSchema")
    return tokens(compact({key: definition[key] for key in shown if key in definition}))


def fingerprint(definition: Any) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:32]


def title_of(definition: Json) -> str:
    return str(definition.get("title") or object_at(definition, "annotations").get("title", ""))


def is_app_only(definition: Json) -> bool:
    """It serves an App's interface, and is not for the model."""
    visibility = object_at(object_at(definition, "_meta"), "ui").get("visibility")
    return isinstance(visibility, list) and "model" not in visibility


def asks_to_be_loaded(definition: Json) -> bool:
    return object_at(definition, "_meta").get(ALWAYS_LOAD_KEY) is True


class Tool(Struct, frozen=True, eq=False, dict=True):
    """One tool, under its server's name for it and under the name that clients see."""

    server: str
    prefix: str
    name: str
    """The server's own name for it."""
    public: str
    former: str
    """Its public name in the first release, which a stored rule may still use."""
    read: Callable[[], Json]
    """Unpacks its definition."""
    builtin: bool = False
    """It is the proxy's own, and belongs to no server."""

    @classmethod
    def of_the_proxy(cls, name: str, definition: Json) -> Self:
        return cls("", "", name, name, name, lambda: definition, builtin=True)

    @cached_property
    def raw(self) -> Json:
        """The definition as the server gave it."""
        return self.read()

    @property
    def definition(self) -> Json:
        return {**self.raw, "name": self.public}

    @cached_property
    def tokens(self) -> float:
        return definition_tokens(self.definition)

    @cached_property
    def summary(self) -> str:
        return summary(self.description or self.title)

    @cached_property
    def signature(self) -> str:
        return signature(self.schema)

    @property
    def unaltered(self) -> str:
        return unaltered_name(self.prefix, self.name)

    @property
    def short_name(self) -> str:
        """For the resident list: the server's own name, unless it could pass for something else."""
        if self.public == self.unaltered or (_PLAIN.fullmatch(self.name) and not self.displaced):
            return self.name
        return self.public.removeprefix(self.prefix + SEPARATOR)

    @property
    def displaced(self) -> bool:
        """Another tool, a server's or ours, has the name that this one would have had."""
        return self.unaltered in RESERVED or self.public != public_name(self.prefix, self.name)

    @property
    def description(self) -> str:
        return str(self.raw.get("description", ""))

    @property
    def schema(self) -> Json:
        return object_at(self.raw, "inputSchema")

    @property
    def annotations(self) -> Json:
        return object_at(self.raw, "annotations")

    @property
    def title(self) -> str:
        return title_of(self.raw)

    @property
    def asks_to_be_loaded(self) -> bool:
        return asks_to_be_loaded(self.raw)

    @cached_property
    def needs_user(self) -> bool:
        return needs_user(self.raw)

    @cached_property
    def claims_read_only(self) -> bool:
        return claims_read_only(self.raw)

    @cached_property
    def destructive(self) -> bool:
        return is_destructive(self.raw)
