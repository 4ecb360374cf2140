"""Text into search terms: identifiers split, stop words dropped, the rest stemmed."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no spaces, or none before a suffix.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_HAN = re.compile("[\u3400-\u9fff]")
_CYRILLIC = re.compile("[\u0400-\u04ff]")
_LAST_LATIN = "\u024f"
# Between "get" and "User", and between "HTTP" and "Server", but not inside "URLs".
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])")

_STOP_TEXT = """
a about am an and any are as at be been being but by can could did do does for from had has have
he her his how i if in into is it its just may me might my of on or our please shall she should so
some such than that the their them then there these they this those to us very was we were what
when where which while who whom whose why will with would you your s t m d ll re ve
в во да для до же за и из или к как ли мне мой на не но о об от по при с со у что это я
"""
STOP_WORDS = frozenset(_STOP_TEXT.split())

STEMMER_VERSION: str = Stemmer.version()
_english, _russian = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)
_stemmer_lock = threading.Lock()


def spell_out(identifier: str) -> str:
    """Turn `getPullRequest` or `get_pull_request` into words."""
    return " ".join(_RUN.findall(_HUMP.sub(" ", identifier)))


def terms(text: str) -> list[str]:
    """Return the search terms of a text, in order and with repeats."""
    found: list[str] = []
    for run in _RUN.findall(unicodedata.normalize("NFKC", text)):
        found += _run_terms(run)
    return found


def non_latin_share(text: str) -> float:
    """Return the share of a text's letters that are of another script."""
    if text.isascii():
        return 0.0
    letters = [character for character in text if character.isalpha()]
    return sum(letter > _LAST_LATIN for letter in letters) / max(len(letters), 1)


def is_unspaced(term: str) -> bool:
    """Whether a term is a pair of characters, or one, and so may be no word."""
    return bool(_UNSPACED_START.match(term))


@lru_cache(maxsize=8192)
def _run_terms(run: str) -> tuple[str, ...]:
    if is_unspaced(run):
        # With no dictionary, overlapping pairs stand in for words. A Han character is one too.
        pairs = [run[i : i + 2] for i in range(len(run) - 1)]
        return (*pairs, *_HAN.findall(run)) or (run,)
    words = _HUMP.split(run)
    if len(words) > 1:
        words.append(run)  # "GitHub" must also match "github".
    kept = [lowered for word in words if (lowered := word.lower()) not in STOP_WORDS]
    with _stemmer_lock:
        return tuple((_russian if _CYRILLIC.match(run) else _english).stemWords(kept))
