"""Masks a server's secrets in text that is logged or shown."""

import re
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from toolsearch.config.settings import ServerSettings
from toolsearch.config.variables import is_system_variable

MASK = "***"
_SHORTEST = 6
"""Masking `1` or `true` would garble every line and hide nothing."""
_SECRET_NAME = re.compile(r"token|secret|passw|credential|key|auth|_pat$", re.IGNORECASE)
_PLACE = re.compile(r"[/~][\w./ -]*|\.\.?/.*|[A-Za-z]:[\\/].*")
_ANY_CREDENTIAL = re.compile(
    r"(?<=Bearer )[\w.~+/=-]{8,}|(?<=://)[^/\s:@]{1,99}:[^/\s@]{1,999}(?=@)"
)


class Masker:
    def __init__(self, server: ServerSettings) -> None:
        values = {
            form
            for secret in _secrets(server)
            for part in (secret, *secret.splitlines())
            for form in (part, quote(part, safe="", errors="replace"))
            if len(part) >= _SHORTEST
        }
        self._values = sorted(values, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return _ANY_CREDENTIAL.sub(MASK, text)


def _secrets(server: ServerSettings) -> list[str]:
    found = [
        value
        for name, value in {**server.substituted, **server.env}.items()
        if not is_system_variable(name)
        and (_SECRET_NAME.search(name) or not _PLACE.fullmatch(value))
    ]
    found += [
        value for name, value in server.environment.variables.items() if _SECRET_NAME.search(name)
    ]
    found += [word for value in server.headers.values() for word in (value, *value.split()[1:])]
    for before, word in zip(("", *server.args), server.args, strict=False):
        flag, _, value = word.partition("=")
        if value and _SECRET_NAME.search(flag):
            found.append(value)
        elif before.startswith("-") and "=" not in before and _SECRET_NAME.search(before):
            found.append(word)
    url = urlsplit(server.url)
    found += [value for _, value in parse_qsl(url.query)]
    return [*found, unquote(url.password or ""), server.oauth.client_secret or ""]
