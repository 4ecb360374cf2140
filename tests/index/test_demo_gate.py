"""Fails if search gets worse on the demo's tools. This gate needs no public set, and always runs.

The requests are model-written and model-labelled. The larger gate is `test_quality_gate.py`.
"""

from bench.data.sets import Labelled
from bench.harness.scoring import ask, hit_rate
from toolsearch.demo.functions import SERVERS
from toolsearch.demo.stdlib_server import definitions
from toolsearch.index.documents import Document
from toolsearch.index.ranker import Ranker

# For each request: the server, then its tools that are right answers.
REQUESTS = {
    "turn binary data into base64 text": "base64 b64encode urlsafe_b64encode",
    "does 2028 have a 29th of February": "calendar isleap",
    "which day of the week was 4 July 1976": "calendar weekday",
    "how many days does this month have": "calendar monthrange",
    "print a calendar for March": "calendar month monthcalendar",
    "cyclic redundancy check of some bytes": "checksum crc32",
    "angle and magnitude of a complex number": "complex polar phase",
    "show what changed between two versions of a text": "diff unified_diff context_diff ndiff",
    "suggest similar words for a typo": "diff get_close_matches",
    "split a From header into a name and an address": "email parseaddr getaddresses",
    "date for a mail header": "email formatdate",
    "does this file name match a wildcard": "glob fnmatch fnmatchcase",
    "make a string safe to put in a web page": "html escape",
    "turn entities such as &amp; back into characters": "html unescape",
    "parse a CIDR subnet": "ip ip_network ip_interface",
    "serialize an object as JSON": "json dumps",
    "read a JSON document": "json loads",
    "round a number up": "math ceil",
    "round a number down": "math floor",
    "how many ways to pick 3 of 10": "math comb",
    "greatest common divisor": "math gcd",
    "distance between two points": "math dist",
    "convert an angle to degrees": "math degrees",
    "cube root": "math cbrt",
    "multiply all numbers of a list": "math prod",
    "folder that contains a file": "path dirname split",
    "get the extension of a file": "path splitext",
    "remove redundant slashes and dots from a path": "path normpath",
    "all matches of a regular expression": "regex findall",
    "replace what a pattern matches": "regex sub subn",
    "escape an argument for bash": "shell quote join",
    "break a command line into words": "shell split",
    "average of some numbers": "statistics mean fmean",
    "middle value of a data set": "statistics median median_low median_high",
    "most frequent value": "statistics mode multimode",
    "standard deviation of a sample": "statistics stdev",
    "fit a straight line to points": "statistics linear_regression",
    "quartiles or percentiles": "statistics quantiles",
    "how strongly are two variables related": "statistics correlation covariance",
    "write a text in capital letters": "text upper",
    "trim spaces from both ends": "text strip",
    "pad a number with leading zeros": "text zfill rjust",
    "break a text into its lines": "text splitlines",
    "wrap a paragraph at 80 columns": "textwrap wrap fill",
    "remove the common indentation": "textwrap dedent",
    "truncate a sentence to fit a width": "textwrap shorten",
    "find a character by its Unicode name": "unicode lookup",
    "convert a string to NFC": "unicode normalize",
    "get the host and path of a link": "url urlparse urlsplit",
    "resolve a relative link against a base": "url urljoin",
    "build a query string from a dictionary": "url urlencode",
    "decode percent escapes": "url unquote unquote_plus unquote_to_bytes",
}
RECORDED = {1: 65.4, 5: 84.6}
"""The percentage of requests with a right tool among so many hits, on Python 3.11."""
TOLERANCE = 4
"""Two requests. The tools' descriptions are docstrings, which differ a little between Pythons."""


def test_the_hit_rates_hold_and_keywords_alone_would_miss_them(embedder):
    documents = [Document.from_tool(name, tool) for name in SERVERS for tool in definitions(name)]
    queries = []
    for request, answer in REQUESTS.items():
        server, *tools = answer.split()
        queries.append(Labelled("", request, frozenset((server, tool) for tool in tools)))
    by_keyword = Ranker.build(documents)
    fused, lexical = ask(by_keyword.with_vectors(embedder), queries), ask(by_keyword, queries)
    for count, recorded in RECORDED.items():
        assert hit_rate(lexical, count) < recorded - TOLERANCE <= hit_rate(fused, count)
