"""What the system decides about variables: which are its own, and when two names are the same."""

import os
import re
from collections.abc import Mapping

_SYSTEM = (
    r"(?i)PATH(EXT)?|HOME(DRIVE|PATH)?|USER(NAME|PROFILE)?|LOGNAME|SHELL|TERM|PWD|TE?MP(DIR)?|TZ"
    r"|LANG(UAGE)?|LC_.*|XDG_.*|DISPLAY|(LOCAL)?APPDATA|SYSTEM(ROOT|DRIVE)|COMSPEC"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|.*_CA_(BUNDLE|CERTS)|(DY)?LD_LIBRARY_PATH"
    r"|(PYTHON|NODE_)PATH|JAVA_HOME|PROGRAM(FILES.*|DATA|W6432)|WINDIR|PROCESSOR_ARCHITECTURE"
)


def is_system_variable(name: str) -> bool:
    """Whether any program may need it, so that it is never withheld from a server or masked."""
    return re.fullmatch(_SYSTEM, name) is not None


def variable_key(name: str) -> str:
    """The form in which names are compared, as in `os.environ`: Windows ignores their case."""
    return name.upper() if os.name == "nt" else name


def keyed(variables: Mapping[str, str]) -> dict[str, str]:
    return {variable_key(name): value for name, value in variables.items()}


def merged(*layers: Mapping[str, str]) -> dict[str, str]:
    """The variables for a process. The last layer that has one gives its value and its spelling.

    The spelling matters to some programs, as in `TF_VAR_region`. The system's own variables are
    spelt as their keys, so that `Path` is found as `PATH`.
    """
    last = {variable_key(name): (name, value) for layer in layers for name, value in layer.items()}
    return {
        key if key != name and is_system_variable(key) else name: value
        for key, (name, value) in last.items()
    }
