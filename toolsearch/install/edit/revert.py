"""Takes one earlier change back out of a text that has been edited since."""

from difflib import SequenceMatcher


def revert(current: str, before: str, after: str) -> str | None:
    """`current` without the change from `before` to `after`; None where the two overlap.

    It goes by lines and knows no syntax, so the caller checks what the result means.
    """
    if current == after:
        return before
    now, old, written = (text.splitlines(keepends=True) for text in (current, before, after))
    untouched = SequenceMatcher(None, written, now).get_matching_blocks()[:-1]
    changes = SequenceMatcher(None, written, old).get_opcodes()
    for kind, start, end, old_start, old_end in reversed(changes):
        if kind == "equal":
            continue
        block = next((b for b in untouched if b.a <= start and end <= b.a + b.size), None)
        if block is None:
            return None
        shift = block.b - block.a
        now[start + shift : end + shift] = old[old_start:old_end]
    return "".join(now)
