"""A replay's incidents: the journal's `Tracker` for each sensor, in memory.

A recording cannot be asked to poll. So a dependant's signal waits for the next recorded run of each cause,
for as long as it would wait for a poll.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sensorium.incidents.rules.activity import pending_until
from sensorium.incidents.rules.incident import RECURRENCE_SECONDS, Incident, Kind
from sensorium.incidents.rules.tracking import (
    MAX_CAUSE_WAIT_SECONDS,
    MAX_PENDING_WAIT_SECONDS,
    Reminder,
    Route,
    Tracker,
)
from sensorium.model.signals import Signal
from sensorium.pipeline.gate.decisions import Decision

_MIN_PRUNED = 1000


@dataclass
class _Sensor:
    causes: Sequence[str]
    interval: float
    tracker: Tracker = field(default_factory=Tracker)
    waiting: list[tuple[Signal, Incident | None, Route]] = field(default_factory=list)
    last_run: float = -math.inf
    pending: dict[str | None, Decision] = field(default_factory=dict)
    """By key, the decisions that left a condition waiting out its `for`."""
    prune_at: int = _MIN_PRUNED


class ReplayedIncidents:
    """Is given each sensor's signals, and gives back those that go on to the listener."""

    def __init__(self) -> None:
        self.opened = 0
        """Incidents that began with a waking condition, failure or change."""
        self.withheld = 0
        """Signals that were counted under a cause."""
        self.dependants: dict[str, _Sensor] = {}
        self._sensors: dict[str, _Sensor] = {}

    def add_sensor(self, name: str, causes: Sequence[str], interval: float) -> None:
        self._sensors[name] = sensor = _Sensor(causes, interval)
        if causes:
            self.dependants[name] = sensor

    def note_run(self, name: str, changed_keys: Mapping[str, float], now: float, *, retired: bool) -> None:
        """Note which keys a run changed. Call it before `admits` for the same run's signals."""
        sensor = self._sensors[name]
        sensor.last_run = now
        sensor.tracker.retired = retired
        sensor.tracker.note_changes(changed_keys)
        if len(sensor.tracker.open) > sensor.prune_at:
            self._prune(sensor, now)

    def note_decisions(self, name: str, decisions: Sequence[Decision]) -> None:
        sensor = self._sensors[name]
        latest = sensor.pending | {each.key: each for each in decisions}
        sensor.pending = {key: each for key, each in latest.items() if pending_until([each])}

    def admits(self, name: str, signal: Signal, now: float) -> bool:
        """Track a finished signal, and say whether it goes on at once."""
        sensor = self._sensors[name]
        incident = sensor.tracker.track(signal, now)
        self.opened += bool(incident and incident.id == signal.sequence and signal.attention.wakes)
        return self._route(sensor, signal, incident, now, await_poll=bool(sensor.causes))

    def recurrences(self, name: str, changed_keys: Mapping[str, float]) -> list[Reminder]:
        return self._sensors[name].tracker.recurrences(changed_keys)

    def advance(self, name: str, now: float) -> tuple[list[Signal], list[Reminder]]:
        """Follow a dependant's causes. Return its signals that go on now, and what to tell again."""
        sensor = self.dependants[name]
        suppression = sensor.tracker.suppression
        suppression.follow_cause(next(self._true_causes(sensor), None), now, sensor.interval)
        if suppression.recovery_is_over(now):
            sensor.tracker.end_cause(now)
        reminders = sensor.tracker.outlasting_states() if suppression.owes_reminders else []
        runs = (
            self._sensors[cause].last_run if cause in self._sensors else -math.inf for cause in sensor.causes
        )
        polled_at = math.inf if suppression.is_hidden else max(min(runs), now - MAX_CAUSE_WAIT_SECONDS)
        if not suppression.is_hidden and (ends := self._pending_causes(sensor)):
            polled_at = min(polled_at, min(ends) - MAX_PENDING_WAIT_SECONDS)
        waiting, sensor.waiting, released = sensor.waiting, [], []
        for signal, incident, route in waiting:
            if (signal.time > polled_at) if route is Route.AWAIT_POLL else suppression.is_active:
                sensor.waiting.append((signal, incident, route))
            elif self._route(sensor, signal, incident, now, await_poll=False):
                released.append(signal)
        return released, reminders

    @property
    def due(self) -> float:
        """When to call `advance`, if no run comes before."""
        times = [math.inf]
        for sensor in self.dependants.values():
            times.append(sensor.tracker.suppression.recheck_at or math.inf)
            polls = (signal.time for signal, _, route in sensor.waiting if route is Route.AWAIT_POLL)
            oldest = next(polls, math.inf)
            # The end of a cause's `for` is a call of its gate, after which `advance` is called anyway.
            if not any(end <= oldest + MAX_PENDING_WAIT_SECONDS for end in self._pending_causes(sensor)):
                times.append(oldest + MAX_CAUSE_WAIT_SECONDS + 1e-3)
        return min(times)

    def _route(
        self, sensor: _Sensor, signal: Signal, incident: Incident | None, now: float, *, await_poll: bool
    ) -> bool:
        route = sensor.tracker.route(signal, incident, now, await_poll=await_poll)
        if route.waits:
            sensor.waiting.append((signal, incident, route))
        self.withheld += route is Route.COUNTED
        return route is Route.PASS

    def _pending_causes(self, sensor: _Sensor) -> list[float]:
        causes = filter(None, map(self._sensors.get, sensor.causes))
        pending = (cause.pending.values() for cause in causes if not cause.tracker.retired)
        return [end for decisions in pending for end in pending_until(decisions)]

    def _true_causes(self, sensor: _Sensor) -> Iterator[tuple[str, int]]:
        for name in sensor.causes:
            if (cause := self._sensors.get(name)) and not cause.tracker.retired:
                conditions = (each for each in cause.tracker.open.values() if each.kind is Kind.CONDITION)
                yield from ((name, incident.id) for incident in conditions)

    def _prune(self, sensor: _Sensor, now: float) -> None:
        """Forget the changes that could only begin new incidents, so that memory does not grow."""
        sensor.tracker.open = {
            key: incident
            for key, incident in sensor.tracker.open.items()
            if incident.kind.is_state or now - incident.last_seen <= RECURRENCE_SECONDS
        }
        sensor.prune_at = max(_MIN_PRUNED, 2 * len(sensor.tracker.open))
