"""Requests of several steps: the best tool for each step should be among the first hits."""

import re
from collections.abc import Sequence

import numpy as np

from toolsearch.index.arrays import Floats, Positions
from toolsearch.index.keyword.lexical import LexicalIndex
from toolsearch.index.words import terms

MAX_STEPS = 12
# Shorter pieces are items of a list ("sizes, licences and owners"), not steps.
_MIN_WORDS = 3
# Tools within this much of a step's best keyword score share in its bonus.
_MARGIN = 5.0
# One shared word scores about this, and is chance in a sentence that only gives background.
_FLOOR = 5.0
_BOUNDARY = re.compile(
    r"(?<=[.!?;]) |,? (?:and )?(?:then|finally|also|after that|followed by)\b,? ?"
    r"|, (?:and )?| and ",
    re.IGNORECASE,
)


def split_steps(query: str) -> list[str]:
    """Return the steps of a request that is on one line. Most requests are one step."""
    steps: list[str] = []
    for piece in _BOUNDARY.split(query):
        if steps and min(len(piece.split()), len(steps[-1].split())) < _MIN_WORDS:
            steps[-1] += f" {piece}"
        else:
            steps.append(piece)
    return steps[:MAX_STEPS]


def score_steps(query: str, lexical: LexicalIndex) -> list[Floats]:
    """Return every tool's score for each step, unless there is only one.

    Steps are scored by keyword only: embedding each costs a search's time again, for little more.
    """
    steps = split_steps(query)
    return [lexical.scores(terms(step)) for step in steps] if len(steps) > 1 else []


def step_bonus(steps: Sequence[Floats], pool: Positions) -> Floats:
    """Return, in keyword points, how near each tool of the pool is to being some step's best."""
    bonus = np.zeros(len(pool), np.float32)
    for step in steps:
        scores = step[pool]
        bonus = np.maximum(bonus, scores - max(scores.max() - _MARGIN, _FLOOR))
    return bonus


def server_gaps(scores: Floats, servers: Sequence[str]) -> Floats:
    """Return how far the best tool of each tool's server is below the best of all.

    Steps that are asked for together tend to be one server's work.
    """
    # In rising order, so that each server is left with its highest score.
    best = {server: score for score, server in sorted(zip(scores.tolist(), servers, strict=True))}
    return np.asarray(scores.max() - np.array([best[server] for server in servers]), np.float32)
