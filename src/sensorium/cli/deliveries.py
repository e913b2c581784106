"""Formats a delivery's runs for `why`."""

from collections.abc import Iterator
from datetime import datetime

from sensorium.api.reporting.deliveries import DeliveryHistory
from sensorium.cli.common import counted
from sensorium.model.durations import show_duration
from sensorium.model.text import one_line

_MAX_OUTPUT_LINES = 20
_MAX_LINE_CHARS = 1000


def history_lines(name: str, history: DeliveryHistory) -> Iterator[str]:
    if delivery := history.delivery:
        wakes = counted(delivery.wakes, "wake")
        yield f"{name}: {wakes}, {delivery.pending:,} pending, {delivery.parked:,} parked"
        if remark := delivery.trouble or delivery.held:
            yield one_line(remark, 500)
    if not history.runs:
        yield f"{name} has not run yet."
    for run in history.runs:
        took = "" if run.ended is None else f" after {show_duration(max(run.ended - run.started, 0))}"
        started = datetime.fromtimestamp(run.started)
        yield f"\n{started:%Y-%m-%d %H:%M:%S}  run {run.number}: {run.status}{took}"
        shown = [history.signals[sequence] for sequence in run.signals if sequence in history.signals]
        for signal in shown:
            yield f"  {f'signal {signal.sequence}':<12} {one_line(f'{signal.sensor}: {signal.summary}', 500)}"
        if run.count > len(shown):
            yield f"  {'':<12} and {run.count - len(shown):,} more"
        if run.error:
            yield f"  {'error':<12} {one_line(run.error, _MAX_LINE_CHARS)}"
        lines = run.output.strip().splitlines()
        if len(lines) > _MAX_OUTPUT_LINES:
            lines = ["… (--json has more)", *lines[-_MAX_OUTPUT_LINES:]]
        for at, line in enumerate(lines):
            yield f"  {'' if at else 'output':<12} {one_line(line, _MAX_LINE_CHARS)}"
