"""What a tool's definition says of an App: an interface that the client draws for it."""

from collections.abc import Callable

from toolsearch.protocol.messages import Json, object_at

SCHEME = "ui://"
_FLAT_KEYS = ("ui/resourceUri", "openai/outputTemplate")
"""Older places for the interface's URI, which some hosts still read."""


def interfaces_of(owner: Json) -> list[str]:
    """The URIs that a definition or a result gives for its interface."""
    meta = object_at(owner, "_meta")
    given = (object_at(meta, "ui").get("resourceUri"), *map(meta.get, _FLAT_KEYS))
    return [uri for uri in given if isinstance(uri, str) and uri.startswith(SCHEME)]


def with_interfaces(owner: Json, public: Callable[[str], str]) -> Json:
    """A definition or a result, with each of `interfaces_of` in its public form."""
    if not (uris := interfaces_of(owner)):
        return owner
    meta: Json = {
        k: public(v) if k in _FLAT_KEYS and v in uris else v for k, v in owner["_meta"].items()
    }
    if (uri := object_at(meta, "ui").get("resourceUri")) in uris:
        meta["ui"] = {**object_at(meta, "ui"), "resourceUri": public(str(uri))}
    return {**owner, "_meta": meta}


def is_open_to_apps(definition: Json) -> bool:
    """A tool that does not say who may call it is for both the model and the App."""
    visibility = object_at(object_at(definition, "_meta"), "ui").get("visibility")
    return not isinstance(visibility, list) or "app" in visibility


def for_the_model_alone(definition: Json) -> Json:
    """Marked so that a host does not let an App call it."""
    return {
        **definition,
        "_meta": {**object_at(definition, "_meta"), "ui": {"visibility": ["model"]}},
    }
