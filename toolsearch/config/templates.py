"""The parts of an entry that are filled in only when its server starts.

A *template* is a string in which each such part, a *slot*, stands between two NUL characters. No
variable and no header can hold one, so a value is never taken for a slot.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

IDENTITY, HEADER, SECRET = "identity", "header", "secret"
LOCAL = "local"
"""The `${identity}` of whoever runs the proxy."""

_SLOT = r"\0(identity|header|secret):([^\0:]*)(?::-([^\0]*))?\0"
_PLAIN_NAME = r"(?!(local|con|prn|aux|nul|com\d|lpt\d)(\.|$))[a-z0-9]+([._-][a-z0-9]+)*"
"""Lower case, since some file systems ignore case, and none of the devices of Windows."""
_MAX_NAME = 64
_PLAIN_VALUE = r"[\w.+/=@:-]+"


class Slot(NamedTuple):
    """`${identity}`, `${header:NAME}`, or a variable of `toolSearch.secrets`."""

    kind: str
    name: str = ""
    default: str | None = None

    @property
    def marked(self) -> str:
        """As it stands in a template."""
        return f"\0{self.kind}:{self.name}{self._ending}\0"

    @property
    def written(self) -> str:
        named = {IDENTITY: IDENTITY, HEADER: f"{HEADER}:{self.name}", SECRET: self.name}
        return f"${{{named[self.kind]}{self._ending}}}"

    @property
    def _ending(self) -> str:
        return "" if self.default is None else f":-{self.default}"


class UnfitValue(ValueError):
    """A header's value would be more than one value in its place. The message never quotes it."""


def slots_in(value: Any) -> Iterator[Slot]:
    """Of a template, or of a tuple or mapping of them."""
    if isinstance(value, str):
        matches = re.finditer(_SLOT, value) if "\0" in value else ()
        yield from (Slot(*match.groups()) for match in matches)
    elif value:
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from slots_in(item)


def headers_in(templates: Mapping[str, Any]) -> dict[str, bool]:
    """The headers that these name, and whether each is required."""
    slots = [slot for slot in slots_in(templates) if slot.kind == HEADER]
    return {slot.name: Slot(HEADER, slot.name) in slots for slot in slots}


def as_written(value: Any) -> Any:
    """With each slot as the user wrote it."""
    return _each(value, lambda text: replace_slots(text, lambda slot: slot.written))


def replace_slots(text: str, value_of: Callable[[Slot], str]) -> str:
    return re.sub(_SLOT, lambda m: value_of(Slot(*m.groups())), text) if "\0" in text else text


def fill(
    templates: Mapping[str, Any],
    identity: str,
    headers: Mapping[str, str],
    secrets: Mapping[str, str],
) -> dict[str, Any]:
    """By field, the templates with their values, in one pass. Raises `UnfitValue`."""

    def filled(field: str, text: str) -> str:
        def value_of(match: re.Match[str]) -> str:
            slot = Slot(*match.groups())
            if slot.kind == IDENTITY:
                return path_name(identity)
            if slot.kind == SECRET:
                return secrets[slot.name]
            if slot.name not in headers and slot.default is not None:
                return slot.default
            around = (re.sub(_SLOT, "", part) for part in (text[: match.start()], text))
            return _fitted(slot.name, headers[slot.name], field, *around)

        return re.sub(_SLOT, value_of, text)

    return {
        field: _each(value, lambda text, field=field: filled(field, text))
        for field, value in templates.items()
    }


def path_name(identity: str) -> str:
    """What `${identity}` gives: a token's name if that is plain, or else a name with a hash.

    Only the second form has two hyphens in a row, so no two identities get the same.
    """
    if not identity:
        return LOCAL
    kind, _, name = identity.partition(":")
    if kind == "token" and len(name) <= _MAX_NAME and re.fullmatch(_PLAIN_NAME, name):
        return name
    import hashlib  # A proxy on stdio has no use for it here, and should start fast.

    own = name if kind == "token" else name.partition("#")[2]
    readable = "-".join(re.findall("[a-z0-9]+", own.lower()))[: _MAX_NAME // 2 - 2].rstrip("-")
    digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()
    return f"{readable or 'user'}--{digest[: _MAX_NAME // 2]}"


def _fitted(header: str, value: str, field: str, before: str, around: str) -> str:
    """The value as it may stand in a field, of whose own text `before` comes before it."""

    def refuse_if(unfit: object, cause: str) -> None:
        if unfit:
            raise UnfitValue(f"the value of the header {header} {cause}")

    refuse_if(not (value.isascii() and value.isprintable()), "is not printable ASCII")
    if field == "headers":
        return value
    # An argument or a variable may hold a URL too.
    in_url = field == "url" or re.search(r"://[^\s\"']*$", before)
    steps = [value] if in_url else re.split(r"[/\\]", value)
    refuse_if(value == "." or ".." in steps, "would lead to another folder")
    if in_url:
        return quote(value, safe="")
    if field == "cwd" or re.search(r"[/\\]", around):
        refuse_if(re.search(r"^~|[/\\:]", value), "would add a part to a path")
    has_options = field == "env" and re.search(r"(^|\s)--?[A-Za-z]", around)  # As JAVA_OPTS has.
    if field == "args" or has_options:
        refuse_if(value[0] == "-" and not before[-1:].strip(), "would be taken for an option")
    # A command line, JSON or a connection string. On Windows, cmd.exe may read any argument.
    has_words = field == "args" and (os.name == "nt" or re.search(r"\s", around))
    if has_words or has_options or re.search(r"[\"';,&|]", around):
        plain = re.fullmatch(_PLAIN_VALUE, value)
        refuse_if(not plain, "may have only letters, digits and _.+/=@:- where the entry puts it")
    return value


def _each(value: Any, change: Callable[..., str]) -> Any:
    if isinstance(value, Mapping):
        return {key: change(item) for key, item in value.items()}
    return tuple(map(change, value)) if isinstance(value, tuple) else change(value)
