"""The journal a page at a time, newest first, with what became of each signal."""

from dataclasses import dataclass
from itertools import islice

from sensorium.api.context import AppContext
from sensorium.api.reporting.explanations import SignalOutcome, signal_outcomes
from sensorium.model.patterns import Pattern
from sensorium.model.signals import Attention, sensor_source
from sensorium.system.paths import USER_SCOPE

PAGE_SIZE = 50


@dataclass(frozen=True)
class Timeline:
    """One page of signals."""

    signal_outcomes: list[SignalOutcome]
    older: int | None
    """The `before` of the next page, if there is one."""


def timeline(
    app: AppContext,
    *,
    sensor: str = "",
    types: Pattern | None = None,
    attention: Attention | None = None,
    before: int | None = None,
) -> Timeline:
    """The user's signals and this project's. `sensor` is a name, or a whole source such as `/trigger`."""
    source = sensor if sensor.startswith("/") or not sensor else _source_named(app, sensor)
    found = app.journal.signals.backwards(
        [USER_SCOPE, app.scope], before=before, source=source or None, attention=attention, types=types
    )
    envelopes = list(islice(found, PAGE_SIZE + 1))
    older = envelopes[PAGE_SIZE - 1].signal.sequence if len(envelopes) > PAGE_SIZE else None
    return Timeline(signal_outcomes(app, envelopes[:PAGE_SIZE]), older)


def _source_named(app: AppContext, name: str) -> str:
    """The source that lists show under this name: a sensor, a consumer, or a built-in one such as `emit`."""
    sources = (sensor_source(name), f"/consumer/{name}", f"/{name}")
    return next((each for each in sources if app.journal.signals.newest(1, source=each)), sources[0])
