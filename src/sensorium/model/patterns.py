"""Signal types and the patterns that select them.

A type is dot-separated segments. In a pattern `*` stands for one segment and `**` for zero or more.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from sensorium.model.errors import BadInput

MAX_TYPE_CHARS = 200

_SEGMENT = re.compile(r"[\w:/@+-]+")


@lru_cache(maxsize=1024)
def check_type(text: str) -> str:
    """Return a well-formed signal type, or raise `BadInput`."""
    if len(text) > MAX_TYPE_CHARS or not all(map(_SEGMENT.fullmatch, text.split("."))):
        raise BadInput(
            f"{text[:MAX_TYPE_CHARS]!r} is not a signal type; write words joined by dots, "
            f"such as order.created, in at most {MAX_TYPE_CHARS} characters"
        )
    return text


@dataclass(frozen=True, slots=True)
class Pattern:
    """A pattern for signal types, in which `*` is one segment and `**` is any number."""

    text: str

    def __post_init__(self) -> None:
        segments = self.text.split(".")
        if len(self.text) > MAX_TYPE_CHARS or not all(
            segment in ("*", "**") or _SEGMENT.fullmatch(segment) for segment in segments
        ):
            raise BadInput(
                f"{self.text[:MAX_TYPE_CHARS]!r} is not a type pattern; "
                "each part between dots is a word, * (one part) or ** (any number)"
            )

    def matches(self, signal_type: str) -> bool:
        return _matches(self.text, signal_type)

    @property
    def specificity(self) -> tuple[int, ...]:
        """Sorts the most specific first: from the left, a word before `*`, and `*` before `**`."""
        return tuple({"*": 1, "**": 2}.get(segment, 0) for segment in self.text.split("."))


@lru_cache(maxsize=4096)
def _matches(pattern: str, signal_type: str) -> bool:
    # Tracking every reachable position at once keeps a pattern with many `**` from backtracking.
    words = signal_type.split(".")
    reached = {0}
    for segment in pattern.split("."):
        if segment == "**":
            reached = set(range(min(reached), len(words) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(words) and segment in ("*", words[at])}
        if not reached:
            return False
    return len(words) in reached
