"""Writes the commands that messages print, so that the user's shell takes them as they stand."""

import os
import re
import shlex

_PLAIN = r"[\w./\\:=+-]+"
# What PowerShell acts on between double quotes. It takes typographic quotes for plain ones.
_LIVE_IN_POWERSHELL = r"[$`\u201c-\u201e]"


def shell_words(*words: str | os.PathLike[str]) -> str:
    """For a POSIX shell. On Windows, for both cmd.exe and PowerShell wherever one form can be."""
    quote = _quote_for_windows if os.name == "nt" else shlex.quote
    return " ".join(quote(os.fspath(word)) for word in words)


def _quote_for_windows(word: str) -> str:
    if re.fullmatch(_PLAIN, word):
        return word
    if re.search(_LIVE_IN_POWERSHELL, word):  # No form suits both, and PowerShell is the default.
        return "'" + re.sub(r"['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
    # Both shells keep a doubled quote within the word. A program halves backslashes before a quote.
    return '"' + re.sub(r'\\+(?="|\Z)|"', r"\g<0>\g<0>", word) + '"'
