"""Formats a sensor's run for `test` and `why`."""

import json
from collections.abc import Iterator

from sensorium.model.text import one_line
from sensorium.sensing.commits import Run

_MAX_LINES = 20
_WIDTH = 300


def run_lines(run: Run) -> Iterator[str]:
    yield from _labelled("output", run.output.splitlines())
    yield from _labelled("remark", list(run.remarks))
    yield from _labelled("failed", run.error.splitlines())
    for decision in run.decisions[:_MAX_LINES]:
        if decision.reading:
            yield from _labelled("reading", [json.dumps(decision.reading_json, ensure_ascii=False)])
        yield from _labelled("gate", [decision.explanation])
    if len(run.decisions) > _MAX_LINES:
        yield from _labelled("gate", [f"… {len(run.decisions) - _MAX_LINES} more decisions"])


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    if len(lines) > _MAX_LINES:
        lines = [*lines[:_MAX_LINES], f"… {len(lines) - _MAX_LINES} more lines"]
    return (f"{label:<12} {one_line(line, _WIDTH)}" for line in lines)
