"""Recordings: JSON lines, each a reading as a script prints it, with its `time` and `sensor`.

In place of a reading there may be a `line` of a log or the `text` of a reply, for the stages to pick from.
"""

from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from pydantic_core import from_json

from sensorium.model.errors import BadInput
from sensorium.model.material import Document, Lines, Material
from sensorium.model.readings import READING_FIELDS, reading_from_json
from sensorium.replay.simulation import Sample

WINDOW = 2000
"""A line may be this many lines out of order."""
MAX_RUN_READINGS = 1000

_LAST_TIME = 1e11  # The year 5138. A time in milliseconds is later.
_MAX_NAME_CHARS = 200
_NUMBERS = (int, float)

_Line = tuple[float, int, str, Material]
Complain = Callable[[int, str], None]
"""Is given a line's number and what is wrong with it."""


def runs_of(lines: Iterable[str], complain: Complain) -> Iterator[Sample]:
    """The runs in order of time. A sensor's lines with one time are one run, and bad lines are left out."""
    now, room, together = -1.0, 0, dict[str, list[Material]]()
    for time, number, sensor, reading in _sorted(_entries(lines, complain)):
        if time < now:
            complain(number, f"is over {WINDOW:,} lines out of order and was replayed late; sort by time")
            time = now
        if time > now or not room:
            for name, readings in together.items():
                yield now, name, readings
            now, room, together = time, MAX_RUN_READINGS, {sensor: [reading]}
        else:
            together.setdefault(sensor, []).append(reading)
        room -= 1
    for name, readings in together.items():
        yield now, name, readings


def _sorted(entries: Iterator[_Line]) -> Iterator[_Line]:
    window = deque(sorted(islice(entries, WINDOW)))
    for entry in entries:
        if entry > window[-1]:
            window.append(entry)
        else:
            insort(window, entry)
        yield window.popleft()
    yield from window


def _entries(lines: Iterable[str], complain: Complain) -> Iterator[_Line]:
    for number, line in enumerate(lines, 1):
        try:
            fields = from_json(line, allow_inf_nan=False)
            is_raw = type(fields) is dict and ("line" in fields or "text" in fields)
            reading = _material(fields) if is_raw else reading_from_json(fields)
            time, sensor = fields.get("time"), fields.get("sensor")
            if type(time) not in _NUMBERS or not 0 <= time < _LAST_TIME:
                raise BadInput(f"time must be epoch seconds, without quotes, not {time!r:.40}")
            if type(sensor) is not str or not 0 < len(sensor) <= _MAX_NAME_CHARS:
                raise BadInput(f"sensor must be a sensor's name, not {sensor!r:.40}")
        except BadInput as error:
            complain(number, str(error))
        except ValueError as error:
            if line.strip():
                complain(number, f"is not one JSON object: {str(error).partition(' at line')[0]}")
        else:
            yield time, number, sensor, reading


def _material(fields: dict[str, Any]) -> Material:
    if any(name in fields for name in READING_FIELDS):
        return reading_from_json(fields)
    text, key = fields.get("line", fields.get("text")), fields.get("key")
    if type(text) is not str or not (key is None or type(key) is str):
        raise BadInput("line, text and key must be texts, in quotes")
    return Lines([text], key) if "line" in fields else Document(text, key)
