"""Pacing: spending a budget slowly enough that it never runs dry. Wakes and retries both use it."""

from collections.abc import Sequence
from math import inf


def ceiling_frees_at(times: Sequence[float], most: int, span: float) -> float:
    """When one more event leaves at most `most` in any `span`. `times` are in order."""
    return times[-most] + span if len(times) >= most else -inf


def bucket_frees_at(times: Sequence[float], burst: float, gap: float) -> float:
    """When a token bucket that holds `burst` tokens and gains one each `gap` has one, after these events."""
    return max((time + (len(times) - at + 1 - burst) * gap for at, time in enumerate(times)), default=-inf)
