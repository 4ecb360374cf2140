"""The variables that belong to the system, and to no server."""

import re

_SYSTEM = (
    r"(?i)PATH(EXT)?|HOME(DRIVE|PATH)?|USER(NAME|PROFILE)?|LOGNAME|SHELL|TERM|PWD|TE?MP(DIR)?|TZ"
    r"|LANG(UAGE)?|LC_.*|XDG_.*|DISPLAY|(LOCAL)?APPDATA|SYSTEM(ROOT|DRIVE)|COMSPEC"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|.*_CA_(BUNDLE|CERTS)|(DY)?LD_LIBRARY_PATH"
    r"|(PYTHON|NODE_)PATH|JAVA_HOME|PROGRAM(FILES.*|DATA|W6432)"
)


def is_system_variable(name: str) -> bool:
    """Whether any program may need it, so that it is never withheld from a server or masked."""
    return re.fullmatch(_SYSTEM, name) is not None
