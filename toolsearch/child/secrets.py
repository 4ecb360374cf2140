"""Finds the secrets in a server's settings, and replaces them in text.

A value is a *secret* if its name or its place says so (`--token x`, a URL's password), or if it
looks like a key. Any other value that is handed to a server as a variable, a header or a query
parameter is *suspect*. A server's output loses both kinds. A user's query loses only the secrets,
since a suspect value may be a region or a project's name.
"""

import base64
import contextlib
import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, unquote_plus

from toolsearch.config.system_variables import is_system_variable

MASK = "***"
SHORTEST = 6
"""Masking `1` or `true` would garble every line and hide nothing."""
_MAX_NESTING = 6

_SECRET_NAME = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|cookie|signature|bearer|(?<!old)pwd"
    r"|key(?!word|board|cloak|space)|auth(?!or(?!i[sz]))|(?<![a-z])(pat|pass|pw|sig|jwt)(?![a-z])",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"^-*(no|use|with|enable|disable|skip|require|max)[-_]|project.?key$"
    r"|(file|path|dir|sock|ur[li]|host|port|domain|region|realm|env|name|user|type|mode|method"
    r"|provider|timeout)$",
    re.IGNORECASE,
)
"""Names such as `--token-file` and `AUTH_MODE`."""
_PATH = re.compile(r"[/~][\w./ @-]*|\.\.?[\\/].*|[A-Za-z]:[\\/].*")
_FILE_OR_PACKAGE = re.compile(r".*(@|==\d|\.[a-z]{1,5}$)")
_WORD = r"(?:[A-Z]+|[A-Z]?[a-z]*(?:[A-Z][a-z]{2,})*[A-Z]{0,4})"
_READABLE = re.compile(rf".{{,5}}|\d{{,10}}|(?=.{{,30}}$){_WORD}(?:\d{{1,4}}{_WORD})?")
_UNREADABLE = re.compile(r"(?=.*\d)(?=.*[a-f])[\da-f]{8,}$|(?=.{10}).*[^\daeiouy]{6}", re.I)
_MARK_OF_A_KEY = re.compile(r"(sk|xox[a-z]|glpat)-|(sk|rk|gh[pousr])_|(?=.*\d)\S*[!#$%^&*]\S*$")
_SAYS_SECRET = re.compile(r"secret|(?<!1)passw|token(?!iz)", re.IGNORECASE)

_URL = re.compile(r"://(?:(?P<user>[^/]*|[^/:]*:(?!\d+/).*)@)?[^/?#]*(?P<rest>.*)")
_LOGIN_IN_DSN = re.compile(r"(?:jdbc:\w+:\w+:)?(?P<login>[\w.-]+[:/](?P<password>[^/].*))@.")
"""As in `user:password@tcp(host)/db` and `user/password@host`."""
_IMAGE_OR_VERSION = re.compile(r"@(sha256:|(latest|main|master|v?\d+(\.\d+){,2})$)")
_FIELD = re.compile(
    r"""(?<![\w.-])([\w.-]+)["']?\s*[=:]\s*(?=("[^"]*"|'[^']*'|\{[^}]*\}|[^;&]{,999}))"""
)
"""One field of a connection string, or of anything else that pairs names with values."""
_ANY_CREDENTIAL = re.compile(
    r"(?<=Bearer )[\w.~+/=-]{8,}|(?<=://)[^/\s:@]{1,99}:[^/\s@]{1,999}(?=@)"
)


class Finder:
    """Collects secrets and suspect values. Each method takes one form apart, and they nest."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.suspects: set[str] = set()
        self._seen: set[str] = set()
        self._depth = 0

    def in_inherited(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if _SECRET_NAME.search(name):
                self.in_variable(name, value)
            elif "://" in value:
                self.in_text(value)

    def in_json(self, name: str, value: Any) -> None:
        if isinstance(value, Mapping):
            for key, item in value.items():
                if name.lower() == "headers" and isinstance(item, str):
                    self.in_header(key, item)
                else:
                    self.in_json(key, item)
        elif isinstance(value, list):
            self.in_words([item for item in value if isinstance(item, str)])
            for item in value:
                self.in_json(name, item)
        elif isinstance(value, str | int):
            self._in_pair(name, str(value))

    def in_text(self, text: str) -> None:
        """An argument or a value, which may be JSON, a command line, a URL or a DSN."""
        if len(text) < SHORTEST or text in self._seen or self._depth > _MAX_NESTING:
            return
        self._seen.add(text)
        self._depth += 1
        if text.lstrip()[:1] in ("{", "["):
            with contextlib.suppress(ValueError, RecursionError):
                self.in_json("", json.loads(text))
        if len(words := text.split()) > 1:
            self.in_words(words)
            self.in_words(_shell_words(text))
        elif url := _URL.search(text):
            self._in_url(url["user"] or "", url["rest"])
        elif (dsn := _LOGIN_IN_DSN.match(text)) and not _IMAGE_OR_VERSION.search(text):
            self.secrets.update(dsn.group("login", "password"))
        elif not re.search(r"^--|=[^=]|:", text) and _is_bare_key(text):
            self.secrets.add(text)
        for name, value in _FIELD.findall(text) if "=" in text or ":" in text else ():
            if _names_a_secret(name) and value[:2] != "//":
                for form in (value, *re.split(r"[\s,]+", value)[:1]):
                    self._in_pair(name, form.strip("\"'{} "))
        self._depth -= 1

    def in_words(self, words: Sequence[str]) -> None:
        for at, word in enumerate(words):
            if word.startswith("-"):
                flag, joined, value = word.partition("=")
                if short := re.fullmatch(r"(-[Hu])(.*:.*)|(-e)(\w+=.*)|(-p)([^\d=]*\d.*)", word):
                    flag, value = filter(None, short.groups())
                elif not joined:
                    value = "".join(words[at + 1 : at + 2])
                if joined or not value.startswith("--"):
                    self._in_option(flag, value, "".join(words[at + 2 : at + 3]))
            elif re.match(r"\w+=", word):
                name, _, value = word.partition("=")
                self._in_pair(name, value)
            elif word.lower() in ("bearer", "basic"):
                self.in_header("authorization", " ".join(words[at : at + 2]))
            self.in_text(word)

    def _in_option(self, flag: str, value: str, following: str) -> None:
        if flag == "-H" or flag.lower().endswith(("header", "headers")):
            if header := re.fullmatch(r"([\w-]+)\s*[:=]\s*(.*)", value, re.DOTALL):
                self.in_header(header[1], header[2] or following)
            elif value.startswith("{"):
                self.in_text(f'{{"headers": {value}}}')
            elif _names_a_secret(value):  # `--headers NAME VALUE`
                self.in_header(value, following)
        elif flag in ("-e", "--env") and "=" in value:
            self.in_variable(*value.split("=", 1))
        elif flag in ("-u", "--user") and ":" in value:
            self._in_login(value)
        elif flag in ("-p", "-P") and re.fullmatch(r"(?=.*\d)[A-Za-z][^-:/@=]*", value):
            self.suspects.add(value)  # A password, unless it is a port or a package.
        if _names_a_secret(flag) and not re.match(r"@[\w.-]+/", value):
            self._in_pair(flag, value)
        self.in_text(value)

    def in_variable(self, name: str, value: str) -> None:
        if is_system_variable(name):
            self.in_text(value if "://" in value else "")
        else:
            self._in_pair(name, value, suspect=True)

    def in_header(self, name: str, value: str) -> None:
        scheme, _, credential = value.strip().partition(" ")
        is_login = scheme.lower() in ("bearer", "basic", "token")
        for part in (value.strip(), credential.strip()):
            self._in_pair("authorization" if is_login else name, part, suspect=True)
        if name.lower() == "cookie":
            self.secrets.update(re.findall(r"=([^;]+)", value))
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                self._in_login(base64.b64decode(credential).decode())

    def _in_url(self, login: str, rest: str) -> None:
        if login:
            self._in_login(login)
        path, *parameters = re.split(r"[?&;#]", rest)
        self.secrets.update(filter(_is_bare_key, path.split("/")))
        for name, joined, value in (parameter.partition("=") for parameter in parameters):
            for form in (value, unquote(value), unquote_plus(value)) if joined else (name,):
                # pip's `#egg=` and `#subdirectory=` name packages.
                self._in_pair(name, form, suspect=name not in ("egg", "subdirectory"))

    def _in_login(self, login: str) -> None:
        user, _, password = login.partition(":")
        self.secrets.update((password, unquote(password)))
        self.secrets.add(base64.b64encode(unquote(login).encode(errors="replace")).decode())
        if looks_like_a_key(user):
            self.secrets.update((user, unquote(user)))
        elif not password:
            self.suspects.add(user)

    def _in_pair(self, name: str, value: str, suspect: bool = False) -> None:
        if _names_a_secret(name):
            if not (_is_path(value) and re.search(r".[\\/]", value)):
                self.secrets.add(value)
        elif looks_like_a_key(value):
            self.secrets.add(value)
        elif suspect and not _is_path(value):
            self.suspects.add(value)
        self.in_text(value)


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def _is_random(value: str) -> bool:
    """Whether some part of it reads as no word, number or name such as `route53` does."""
    parts = re.findall(r"[A-Za-z\d]{6,}", value)
    return any(_UNREADABLE.match(part) or not _READABLE.fullmatch(part) for part in parts)


def looks_like_a_key(value: str) -> bool:
    if len(value) < 8 or "://" in value or _is_path(value):
        return False
    return bool(_MARK_OF_A_KEY.match(value) or _SAYS_SECRET.search(value) or _is_random(value))


def _is_path(value: str) -> bool:
    # A key in base64 may begin with a slash.
    is_base64 = re.fullmatch(r"(?=.*[A-Z]{2})[A-Za-z\d/]{16,}", value) and _is_random(value)
    return bool(_PATH.fullmatch(value)) and not is_base64


def _shell_words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:  # An open quote: it is no command line.
        return []


def _is_bare_key(word: str) -> bool:
    """For a word that nothing labels, and that is more often a file or a package."""
    if not looks_like_a_key(word) or _FILE_OR_PACKAGE.match(word):
        return False
    return bool(re.search(r"\d", word) or _MARK_OF_A_KEY.match(word) or _is_random(word))


def masker_of(secrets: set[str], suspects: set[str]) -> Callable[[str], str]:
    values = secrets | suspects
    # A log is masked line by line, so each line of a value counts by itself.
    parts = {part.strip() for value in values for part in (value, *value.splitlines())}
    longest_first = sorted((p for p in parts if len(p) >= SHORTEST), key=len, reverse=True)
    # No escaping changes letters and digits. So a pattern is compiled only once the longest run of
    # them has been seen, which for nearly all values is never.
    runs = [max(re.split(r"[^A-Za-z0-9]+", value), key=len) for value in longest_first]

    def mask(text: str) -> str:
        for run, value in zip(runs, longest_first, strict=True):
            if run in text:
                text = re.sub(
                    _pattern_of(value, value in suspects and value not in secrets), MASK, text
                )
        return _ANY_CREDENTIAL.sub(MASK, text)

    return mask


def _pattern_of(value: str, is_suspect: bool) -> str:
    if re.fullmatch(r"[a-z]{,12}", value):
        # The password `postgres` is left in `server-postgres` and in `postgresql://`.
        # A suspect word, such as `production`, is left in a path too.
        joint = "[/-]" if is_suspect else "-"
        return rf"(?<!\w{joint}){value}(?!{joint}?[a-z]|://)"
    return re.sub(r"[^A-Za-z0-9]", lambda found: _spellings(found[0]), value)


def _spellings(character: str) -> str:
    """A pattern for a character as it is, URL-encoded, or escaped for JSON or a shell, or twice."""
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    units = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
    escaped = "".join(rf"\\{{1,4}}u{unit}" for unit in units)
    short = {" ": r"|\+", "\n": r"|\\{1,4}n", "\r": r"|\\{1,4}r", "\t": r"|\\{1,4}t"}
    plain = rf"\\{{0,3}}{re.escape(character)}"
    return f"(?:(?i:{percent}|{escaped})|{plain}{short.get(character, '')})"
