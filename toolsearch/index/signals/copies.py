"""Many servers offer the same tool. The copies must leave room for tools that do something else."""

from collections.abc import Mapping

# For each better copy. It is small, since the query may not say which server is meant.
COPY_PENALTY = 0.3


def spread(scores: Mapping[int, float], jobs: Mapping[int, str]) -> dict[int, float]:
    """Return the scores, less for a tool whose job better tools have too."""
    seen: dict[str, int] = {}
    marked = {}
    for position in sorted(scores, key=scores.__getitem__, reverse=True):
        job = jobs[position]
        copies = seen.get(job, 0)
        marked[position] = scores[position] - COPY_PENALTY * copies
        seen[job] = copies + 1
    return marked


def job_of(server: str, name: str) -> str:
    """Return what `createIssue` and a Jira server's `jira_create_issue` have in common."""
    name = name.lower().replace("-", "_")
    first, _, rest = name.partition("_")
    if rest and first in server.lower().replace("_", "-").rpartition("/")[2].split("-"):
        name = rest
    return name.replace("_", "")
