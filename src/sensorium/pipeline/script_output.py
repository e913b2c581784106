"""Reads what a script printed: `MAGNITUDE|TEXT` lines and JSON objects, among whatever else is there."""

import json
import re
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.model.readings import Change, Reading, Value, reading_from_json
from sensorium.model.text import Masker, one_line
from sensorium.pipeline.storable import storable

MAX_LINES = 250_000
MAX_REMARKS = 5

# Each broken JSON value that spans lines costs a pass over the output, so only this many are tried.
_MAX_BROKEN_BLOCKS = 20
_DECODER = json.JSONDecoder(strict=False)
_MAGNITUDE = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_INDENTED_LINES = re.compile(r"(?:[ \t][^\n]*+\n|[\]}][\]},\r ]*+\n)*+")
_NO_SECRETS = Masker()


@dataclass
class Output:
    """The readings in one run's output, and what else was there."""

    readings: list[Reading] = field(default_factory=list)
    strays: int = 0
    """How many lines were no reading."""
    remarks: list[str] = field(default_factory=list)
    """The first few of those, each with its cause."""
    problem: str = ""
    """Why the rest was not read."""


def parse_output(text: str, *, cut_short: bool = False, masker: Masker = _NO_SECRETS) -> Output:
    """Parse a run's output; this never raises. With `cut_short`, the last line may be incomplete."""
    output = Output()
    lines = _Lines(text, cut_short)
    for _ in range(MAX_LINES):
        if not lines.left or len(output.readings) + output.strays >= MAX_LINES:
            break
        start = lines.position
        if not (line := lines.take()):
            continue
        try:
            items = lines.json(start, line) if line[0] in "{[" else [line]
        except BadInput as error:
            items = [error]
        for item in items:
            try:
                output.readings.append(_reading(item))
            except BadInput as error:
                output.strays += 1
                if output.strays <= MAX_REMARKS:
                    output.remarks.append(_remark(text, start, lines.position, str(error), masker))
    if lines.left:
        output.problem = f"printed more than {MAX_LINES:,} lines"
    output.readings = _folded(output.readings)
    return output


class _Lines:
    """A position in the output."""

    def __init__(self, text: str, cut_short: bool) -> None:
        if cut_short:
            whole, _, last = text.rpartition("\n")
            text = text if last.lstrip()[:1] in ("{", "[", "}", "]") and last[-1] in "}]" else whole
        self._text = text if text.endswith("\n") else text + "\n"
        self._broken_blocks = 0
        self.position = 0

    @property
    def left(self) -> bool:
        return self.position < len(self._text)

    def take(self) -> str:
        """The rest of the line."""
        start, self.position = self.position, self._text.index("\n", self.position) + 1
        return self._text[start : self.position].strip().lstrip("\ufeff")

    def json(self, start: int, line: str) -> list[Any]:
        """The objects of the JSON value that opens on the line just taken."""
        try:
            try:
                value = _DECODER.decode(line)
            except json.JSONDecodeError as error:
                if error.pos < len(line):
                    raise
                value = self._block(self._text.index(line[0], start))
        except json.JSONDecodeError as error:
            hint = "; print a Python dict with json.dumps" if line.lstrip("[").startswith("{'") else ""
            raise BadInput(f"not JSON ({error.msg.removesuffix(' at').lower()}){hint}") from None
        except (ValueError, RecursionError):
            raise BadInput("JSON that is nested too deep or has too long a number") from None
        items = value if isinstance(value, list) else [value]
        if len(items) > MAX_LINES or not all(isinstance(item, dict) for item in items):
            raise BadInput(f"a list must hold JSON objects, {MAX_LINES:,} at most")
        return items

    def _block(self, start: int) -> Any:
        try:
            if self._broken_blocks >= _MAX_BROKEN_BLOCKS:
                raise json.JSONDecodeError("unfinished", "", 0)
            value, self.position = _DECODER.raw_decode(self._text, start)
        except (ValueError, RecursionError):
            # What is indented below belongs to it, and must not pass for a reading of its own.
            self._broken_blocks += 1
            if inside := _INDENTED_LINES.match(self._text, self.position):
                self.position = inside.end()
            raise
        if self.take():
            raise json.JSONDecodeError("extra data", "", 0)
        return value


def _reading(item: str | dict[str, Any] | BadInput) -> Reading:
    if isinstance(item, BadInput):
        raise item
    if isinstance(item, str):
        return _change(item)
    reading_from_json(item)  # Checks the depth of `data` before it is walked, and names a NaN as one.
    reading = reading_from_json(
        {
            name: storable(value) if name == "data" or type(value) is str else value
            for name, value in item.items()
        }
    )
    if isinstance(reading, Value) and isinstance(reading.value, int) and abs(reading.value) > 1e300:
        raise BadInput("value is too large a number")
    return reading


def _change(line: str) -> Change:
    magnitude, pipe, message = line.partition("|")
    magnitude = magnitude.strip()
    if not pipe:
        raise BadInput('a reading is MAGNITUDE|TEXT, or a JSON object such as {"value": 21.5}')
    if _MAGNITUDE.fullmatch(magnitude):
        return Change(float(magnitude), message.strip())
    if _MAGNITUDE.fullmatch(magnitude.replace(",", ".", 1)):
        raise BadInput("the magnitude has a comma; write it with a decimal point, as LC_NUMERIC=C does")
    raise BadInput("the magnitude before the | must be a finite number, such as 2.0")


def _remark(text: str, start: int, end: int, cause: str, masker: Masker) -> str:
    shown = masker.text(text[start:end])
    if shown != text[start:end] and "'" in cause:  # The cause quotes a value, perhaps half of the secret.
        cause = cause.partition("'")[0].removesuffix(", not ")
    number = text.count("\n", 0, start) + 1
    return f"line {number}, `{one_line(shown, 100)}`: {one_line(cause, 200)}"


def _folded(readings: list[Reading]) -> list[Reading]:
    folded: list[Reading] = []
    for reading, same in groupby(readings):
        repeats = list(same)
        if len(repeats) > 1 and isinstance(reading, Change):
            repeats = [replace(reading, count=reading.count * len(repeats))]
        folded += repeats
    return folded
