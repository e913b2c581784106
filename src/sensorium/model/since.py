"""Moments in the past, as people type them after `--since`."""

import re
from contextlib import suppress
from datetime import datetime

from sensorium.model.durations import parse_duration
from sensorium.model.errors import BadInput


def parse_since(text: str, now: float) -> float:
    """Read epoch milliseconds, a date, a date-time or an age such as `2h`, and return epoch seconds.

    A date or a time that names no zone is local.
    """
    text = text.strip()
    # As milliseconds, these two would mean January 1970 and select everything without a word.
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+)?", text):
        raise BadInput(f"{text} looks like epoch seconds; write milliseconds: {float(text) * 1000:.0f}")
    if re.fullmatch(r"20[0-9]{2}[01][0-9][0-3][0-9]", text):
        raise BadInput(f"{text} looks like a date; write {text[:4]}-{text[4:6]}-{text[6:]}")
    if re.fullmatch(r"[0-9]{1,15}", text):
        return int(text) / 1000
    if not re.fullmatch(r"[0-9.]*", text):
        with suppress(BadInput):
            return now - parse_duration(text.removesuffix("ago"))
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(text.upper()).timestamp()
    raise BadInput(
        f"{text[:100]!r} is not a moment; write an age such as 2h, a date such as 2026-10-01, "
        "a date-time such as 2026-10-01T09:30, or epoch milliseconds"
    )
