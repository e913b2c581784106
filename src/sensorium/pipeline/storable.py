"""Mends what programs write as JSON although JSON and UTF-8 cannot hold it."""

import math
import re
from typing import Any

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def storable(value: Any) -> Any:
    """A decoded JSON value, with null for NaN and infinity, and U+FFFD for each lone surrogate."""
    if isinstance(value, str):
        return value if value.isascii() else _HALF_A_CHARACTER.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(name): storable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
