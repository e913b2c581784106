"""What incidents need to know of the gate's decisions that raised no signal."""

from collections.abc import Iterable
from functools import lru_cache

from sensorium.model.readings import Change
from sensorium.model.signals import MAX_KEY_CHARS
from sensorium.model.text import one_line
from sensorium.pipeline.gate.decisions import Code, Decision

_OF_CHANGES = frozenset(Code)
"""All of the gate's codes. Any other is of a step that stopped the change before the gate."""
_OF_VALUES = frozenset({Code.VALUE_CHANGED})


def changed_keys(decisions: Iterable[Decision], now: float) -> dict[str, float]:
    """The time `now` for each key that changed, also if that was only counted, spelt as a subject is."""
    return {
        _subject(each.key): now
        for each in decisions
        if each.code in (_OF_CHANGES if type(each.reading) is Change else _OF_VALUES)
    }


@lru_cache(maxsize=1024)
def _subject(key: str | None) -> str:
    return one_line(key, MAX_KEY_CHARS) if key else ""


def pending_until(decisions: Iterable[Decision]) -> list[float]:
    """When each condition that waits out its `for` will count as true. Give the oldest decision first."""
    latest = {each.key: each for each in decisions}
    return [each.until for each in latest.values() if each.code == Code.PENDING and each.until]
