"""`per`: how many lines or facts came in the last while, or how much a counter rose in it.

A key keeps its recent amounts as a bounded list of spans. Lines and facts count at the moment when they are
read. What gathered during downtime is spread evenly over it, and so is the rise of a polled counter over the
time between two polls, so that neither makes a spike.
"""

import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from sensorium.model.durations import show_duration
from sensorium.model.material import Gives
from sensorium.model.pace import PaceSettings
from sensorium.model.readings import Value
from sensorium.model.records import load_record

if TYPE_CHECKING:
    from sensorium.pipeline.pick.settings import PickSettings

MAX_KEYS = 10_000

_SPANS = 60
"""Amounts that come within this fraction of the window are kept as one."""
_SAMPLES = 4
"""How often in a window `unusual` is given the count. It learns from even samples, quiet times included."""
_MAX_GRACE_SECONDS = 3600.0
"""After a restart or a sleep, a low count is not believed for a window, or for this long if that is less."""
_ASLEEP_SECONDS = 60.0
"""A timer that is this late shows that the machine slept."""


@dataclass(slots=True)
class _Window:
    since: float
    """When counting began."""
    name: str = ""
    spans: list[list[float]] = field(default_factory=list)
    """Start, end and amount, oldest first."""
    counter: float | None = None
    read_at: float = 0.0
    last_text: str = ""


class Rates:
    """The windows of one sensor, by key. The key "" is for a sensor with a single one."""

    def __init__(self, settings: "PickSettings", saved: dict[str, Any]) -> None:
        self._settings = settings
        usage = settings.picking_usage()
        self._length = settings.per or 0.0
        self._is_polled = isinstance(settings, PaceSettings)
        self._noun = "lines" if Gives.LINES in usage.gives else "events"
        if usage.has("match", "exclude", "where"):
            self._noun = f"matching {self._noun}"
        self._is_sampled = usage.has("unusual")
        self._windows = {key: load_record(_Window, state) for key, state in saved.items()}
        self._due: dict[str, float] = {}
        self._fresh: dict[str, None] = {}
        self._changed: set[str] = set()
        self._grace_until: float | None = None
        self.next_call: float | None = None

    def count(
        self, key: str, amount: int, since: float, now: float, last_text: str = "", origin: str = ""
    ) -> None:
        """Add lines or facts that came after `since`. An amount of 0 makes sure that the key is counted."""
        window = self._window(key, now)
        if origin and not self._settings.measured(key or None):  # The files of a glob share one count.
            window.name = f"{self._noun} of {origin}"
        if amount:
            window.last_text = last_text
            self._add(key, window, since, now, amount)

    def read_counter(self, key: str, counter: float, since: float, now: float, name: str) -> None:
        window = self._window(key, now)
        if window.counter is not None:
            # A counter that fell was reset, and has counted up from zero since.
            rise = counter - window.counter if counter >= window.counter else max(counter, 0)
            if rise:
                self._add(key, window, window.read_at if self._is_polled else since, now, rise)
        if counter != window.counter:
            self._changed.add(key)
        window.name = f"rise of {name}" if name else "rise"
        window.counter = counter
        window.read_at = now
        self._fresh[key] = None

    def forget(self, key: str) -> None:
        if self._windows.pop(key, None):
            self._due.pop(key, None)
            self._fresh.pop(key, None)
            self._changed.add(key)

    def values(self, now: float) -> list[Value]:
        """The value of each key that has had news since the last call, or whose time has come."""
        is_due = self.next_call is not None and self.next_call <= now
        if self._grace_until is None or (self.next_call and now - self.next_call > _ASLEEP_SECONDS):
            self._grace_until = now + min(self._length, _MAX_GRACE_SECONDS)
            self._fresh |= {key: None for key, window in self._windows.items() if self._is_timed(window)}
        if not (self._fresh or is_due):
            return []
        keys, self._fresh = self._fresh, {}
        keys |= {key: None for key, due in self._due.items() if due <= now}
        values = [value for key in keys if (value := self._value(key, now, self._grace_until))]
        self.next_call = min(self._due.values(), default=None)
        return values

    @property
    def latest_time(self) -> float:
        """The latest time in any window."""
        times = (
            max(window.since, window.read_at, *(end for _, end, _ in window.spans))
            for window in self._windows.values()
        )
        return max(times, default=-math.inf)

    def take_changes(self) -> dict[str, Any | None]:
        changed, self._changed = self._changed, set()
        return {key: asdict(self._windows[key]) if key in self._windows else None for key in changed}

    def _is_timed(self, window: _Window) -> bool:
        """Whether time alone gives it new values. Of a polled counter nothing is known between polls."""
        return window.counter is None or not self._is_polled

    def _window(self, key: str, now: float) -> _Window:
        if key not in self._windows:
            if len(self._windows) >= MAX_KEYS:
                self.forget(next(iter(self._windows)))
            self._windows[key] = _Window(now)
            self._fresh[key] = None
            self._changed.add(key)
        window = self._windows[key] = self._windows.pop(key)
        return window

    def _add(self, key: str, window: _Window, start: float, end: float, amount: float) -> None:
        spans = window.spans
        if spans and start < end and spans[-1][0] == start:  # One more part of the same backlog.
            spans[-1][1:] = end, spans[-1][2] + amount
        elif spans and start >= spans[-1][0] and 0 <= end - spans[-1][0] < self._length / _SPANS:
            spans[-1][2] += amount
            if start < end:
                spans[-1][1] = end
        else:
            spans.append([start, end, amount])
        self._fresh[key] = None
        self._changed.add(key)

    def _value(self, key: str, now: float, grace_until: float) -> Value | None:
        window = self._windows[key]
        length = self._length
        spans = window.spans = [span for span in window.spans if span[1] + length > now]
        whole_at = max(window.since + length, grace_until)
        if self._is_timed(window):
            if self._is_sampled:
                if now < self._due.get(key, now):
                    return None
                due = now + length / _SAMPLES
            else:
                due = min(
                    spans[0][1] + length if spans else math.inf, whole_at if now < whole_at else math.inf
                )
            self._due[key] = due
            if due == math.inf:
                del self._due[key]
        total = sum(_part_after(now - length, *span) for span in spans)
        total = round(total, 2 if total >= 1 else 6)
        below = self._settings.below
        if now < whole_at and (self._is_sampled or (below is not None and total < below)):
            return None  # Only a part of the window has been watched, so a low count shows nothing.
        name = window.name or self._noun
        if not (window.name or key) and (measured := self._settings.measured(None)):
            name = f"{name} of {measured}"
        data = {"last": window.last_text} if total and window.last_text else None
        name = f"{name} in {show_duration(length)}"
        return Value(int(total) if total == int(total) else total, name, key or None, data)


def _part_after(moment: float, start: float, end: float, amount: float) -> float:
    return amount if start >= moment else amount * max(end - moment, 0.0) / (end - start or 1.0)
