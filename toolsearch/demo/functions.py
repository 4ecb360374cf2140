"""Which functions each demo server offers. None touches a file, the network or a process."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

# By server: where its functions are, and their names; "*" is every public one.
SERVERS = {
    "base64": ("base64", "a85decode a85encode b16decode b16encode b32decode b32encode b64decode "
               "b64encode b85decode b85encode urlsafe_b64decode urlsafe_b64encode"),
    "calendar": ("calendar", "isleap leapdays month monthcalendar monthrange timegm weekday"),
    "checksum": ("zlib", "adler32 crc32"),
    "colors": ("colorsys", "*"),
    "complex": ("cmath", "*"),
    "diff": ("difflib", "context_diff get_close_matches ndiff restore unified_diff"),
    "email": ("email.utils", "formataddr formatdate getaddresses parseaddr parsedate "
              "parsedate_to_datetime parsedate_tz quote unquote"),
    "glob": ("fnmatch", "*"),
    "html": ("html", "*"),
    "ip": ("ipaddress", "ip_address ip_interface ip_network"),
    "json": ("json", "dumps loads"),
    "math": ("math", "*"),
    "operator": ("operator", "add and_ concat contains countOf eq floordiv ge getitem gt indexOf "
                 "invert le lshift lt mod mul ne neg not_ or_ rshift sub truediv truth xor"),
    "path": ("posixpath", "basename commonpath commonprefix dirname isabs normpath split splitext"),
    "regex": ("re", "escape findall split sub subn"),
    "shell": ("shlex", "join quote split"),
    "statistics": ("statistics", "*"),
    "text": ("builtins:str", "*"),
    "textwrap": ("textwrap", "*"),
    "unicode": ("unicodedata", "*"),
    "url": ("urllib.parse", "*"),
}  # fmt: skip
TAKES_BYTES = frozenset({"base64", "checksum"})
# They read attributes of their arguments by name, which is more than a pure function may.
_LEFT_OUT = frozenset({"format", "format_map"})


def functions_of(server: str) -> dict[str, Callable[..., Any]]:
    """Those with a docstring and a signature, which is what a definition is made from."""
    place, wanted = SERVERS[server]
    module, _, attribute = place.partition(":")
    home: Any = importlib.import_module(module)
    home = getattr(home, attribute) if attribute else home
    names = getattr(home, "__all__", dir(home)) if wanted == "*" else wanted.split()
    found = {name: getattr(home, name) for name in names if not name.startswith("_")}
    return {n: f for n, f in found.items() if n not in _LEFT_OUT and _is_describable(f)}


def _is_describable(function: Any) -> bool:
    if not inspect.isroutine(function) or not inspect.getdoc(function):
        return False
    try:
        inspect.signature(function)
    except ValueError:
        return False
    return True
