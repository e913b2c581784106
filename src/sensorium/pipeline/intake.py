"""Readings on their way in: copied, bounded in size and with secrets masked, before anything keeps them."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.model.patterns import check_type
from sensorium.model.readings import MAX_ID_CHARS, Change, Condition, Reading, Value
from sensorium.model.signals import MAX_KEY_CHARS, Signal, unchecked_signal
from sensorium.model.text import MASK, Masker, cut

MAX_MESSAGE_CHARS = 65_536
MAX_DATA_BYTES = 1_048_576

_TIMES = (-6e10, 2.5e11)  # About the years 70 to 9900, all of which a date can show.

_decode = json.JSONDecoder(parse_constant=lambda _: None).decode


def _jsonable(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


to_json: Callable[[Any], str] = json.JSONEncoder(separators=(",", ":"), default=_jsonable).encode
"""Writes models, dataclasses, dates, sets and paths too."""


def have_plain_data(facts: Iterable[Signal]) -> bool:
    """Whether the data of facts that were just read from JSON is all small and finite, found in one pass."""
    text = to_json([fact.data for fact in facts])
    return len(text) <= MAX_DATA_BYTES and "NaN" not in text and "Infinity" not in text


def take_in_fact(fact: Signal, masker: Masker, source: str = "", *, is_plain: bool = False) -> Signal:
    """With `is_plain`, as `have_plain_data` says, its data is only masked."""
    return unchecked_signal(
        check_type(masker.text(fact.type).replace(MASK, "secret")),
        masker.json(fact.data) if is_plain or fact.data is None else _data(fact.data, masker),
        _text(fact.summary, masker, MAX_MESSAGE_CHARS),
        _key(fact.subject, masker),
        "" if fact.id == "" else _id(masker.text(str(fact.id))),
        fact.attention,
        source or fact.source,
        _time(float(fact.time)),
    )


def take_in(reading: Reading, masker: Masker) -> Reading:
    if isinstance(reading, Signal):
        return take_in_fact(reading, masker)
    if not isinstance(reading, (Change, Condition, Value)):
        raise TypeError(f"Emit takes a Signal, Change, Condition or Value, not {type(reading).__name__}")
    if reading.data is None and reading.key is None and reading.message == "" and not masker:
        return reading
    data = None if reading.data is None else _data(reading.data, masker)
    message, key = _text(reading.message, masker, MAX_MESSAGE_CHARS), _key(reading.key, masker)
    if isinstance(reading, Value) and isinstance(reading.value, str):
        return Value(masker.text(reading.value), message, key, data, reading.formerly)
    if data is None and message == reading.message and key == reading.key:
        return reading
    return replace(reading, message=message, key=key, data=data)


def _time(time: float) -> float:
    if not _TIMES[0] < time < _TIMES[1]:
        raise BadInput(f"a signal's time is in epoch seconds, and {time:g} is no date; is it milliseconds?")
    return time


def _text(text: object, masker: Masker, limit: int) -> str:
    return cut(masker.text(str(text)), limit)


def _key(key: object, masker: Masker) -> str | None:
    return None if key is None else _distinct(masker.text(str(key)), MAX_KEY_CHARS)


def _id(text: str) -> str:
    return _distinct(text if text.isprintable() else ascii(text), MAX_ID_CHARS)


def _distinct(text: str, limit: int) -> str:
    """Shorten a name without making it equal to another that starts the same."""
    if len(text) <= limit:
        return text
    from hashlib import sha256

    return cut(text, limit - 12) + sha256(ascii(text).encode()).hexdigest()[:12]


def _data(data: Any, masker: Masker) -> Any:
    text = to_json(data)
    if len(text) > MAX_DATA_BYTES:
        # The event still matters when its details do not fit.
        return {"left_out": f"data of {len(text):,} bytes; the limit is {MAX_DATA_BYTES:,}"}
    return masker.json(_decode(text))
