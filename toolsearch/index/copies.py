"""Many servers offer the same tool. The copies must leave room for tools that do something else."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from toolsearch.index.documents import Document, clean
from toolsearch.index.words import spell_out, terms

# For each better copy. It is small, since the query may not say which server is meant.
COPY_PENALTY = 0.3


def spread(scores: Mapping[int, float], documents: Sequence[Document]) -> dict[int, float]:
    """Return the scores, less for a tool whose name better tools of other servers have too."""
    servers: defaultdict[frozenset[str], set[str]] = defaultdict(set)
    marked = {}
    for position, score in sorted(scores.items(), key=lambda hit: -hit[1]):
        document = documents[position]
        seen = servers[_job(document.server, document.name)]
        seen.add(document.server)
        marked[position] = score - COPY_PENALTY * (len(seen) - 1)
    return marked


@lru_cache(maxsize=2048)
def _job(server: str, name: str) -> frozenset[str]:
    """Return what `createIssue` and a Jira server's `jira_create_issue` have in common."""
    words = frozenset(terms(spell_out(clean(name))))
    return words.difference(terms(clean(server))) or words or frozenset([name])
