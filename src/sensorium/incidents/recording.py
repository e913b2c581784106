"""Runs `core.incidents.tracking` on the stored rows, in the transaction that stores the signals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from sensorium.incidents.rules.incident import ENDING_TYPES, OPENING_TYPES, Incident, Kind
from sensorium.incidents.rules.tracking import Reminder, Route, Suppression, Tracker
from sensorium.incidents.tables import IncidentTables, SignalRoute
from sensorium.journal import Journal
from sensorium.model.filters import Envelope
from sensorium.model.signals import Attention, Signal, sensor_source

if TYPE_CHECKING:
    from sensorium.sensing.store import SensorRow

MUTE_ENDED = "mute.ended"

_KINDS = OPENING_TYPES | ENDING_TYPES


class SensorStep(NamedTuple):
    """What one stored commit of a sensor means for its incidents."""

    sensor: int
    signals: Sequence[Signal]
    changed_keys: Mapping[str, float]
    has_causes: bool
    retired: bool


class IncidentStore(IncidentTables):
    """The journal's incidents. Call the methods that write inside a transaction."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.database)
        self._signals = journal.signals

    def record(self, steps: Iterable[SensorStep], now: float) -> None:
        """Follow the signals that these commits stored into incidents, and route them."""
        news = [step for step in steps if step.signals or step.changed_keys or step.retired]
        suppressions = self.suppressions({step.sensor for step in news})
        for step in news:
            suppression = suppressions.get(step.sensor) or Suppression()
            keys = {(_KINDS[s.type], s.subject or "") for s in step.signals if s.type in _KINDS}
            keys.update((Kind.CHANGE, key) for key in step.changed_keys)
            if not (keys or step.retired or step.has_causes or suppression.is_active):
                continue
            with self.tracking(step.sensor, suppression, keys, states=step.retired) as update:
                update.tracker.retired = step.retired
                update.tracker.note_changes(step.changed_keys)
                update.track(step.signals, now, has_causes=step.has_causes)
                update.remind(update.tracker.recurrences(step.changed_keys), now, has_causes=step.has_causes)
                for incident in update.tracker.open.values() if step.retired else ():
                    incident.one_off = incident.kind.is_state

    @contextmanager
    def tracking(
        self, sensor: int, suppression: Suppression, keys: Iterable[tuple[Kind, str]] = (), *, states: bool
    ) -> Iterator["TrackerUpdate"]:
        """Load the open incidents of these keys, and with `states` every state. Store what changes."""
        wanted: dict[Kind, set[str] | None] = {}
        for kind, key in keys:
            if (known := wanted.setdefault(kind, set())) is not None:
                known.add(key)
        if states:
            wanted |= {Kind.CONDITION: None, Kind.FAILURE: None}
        loaded = [incident for kind, some in wanted.items() for incident in self.open_of(sensor, kind, some)]
        update = TrackerUpdate(self, sensor, suppression, loaded)
        yield update
        update.save()

    def append_reminders(self, sensor: int, reminders: Sequence[Reminder], now: float) -> list[Signal]:
        """Store a new signal for each incident, addressed as its latest one was."""
        query = "SELECT owner, scope, name FROM sensors WHERE id = ?"
        ((owner, scope, name),) = self._database.execute(query, (sensor,))
        envelopes = []
        for incident, remark in reminders:
            latest = self._signals.get(incident.latest)
            signal = replace(
                incident.reminder(remark, latest and latest.signal.data), source=sensor_source(name)
            )
            envelopes.append(replace(latest, signal=signal) if latest else Envelope(signal, scope))
        return [signal for signal in self._signals.append(envelopes, now, [owner] * len(envelopes)) if signal]

    def tell_muted_facts(self, sensor: "SensorRow", after: int, now: float) -> None:
        """Store a notice of how many of a sensor's facts a mute has kept from consumers, if any."""
        if count := self.count_muted_facts(sensor.id, after):
            summary = (
                f"{count:,} {'fact' if count == 1 else 'facts'} of {sensor.name} came while it was muted and "
                "went to nobody; `sensorium tail` prints what is stored"
            )
            data = {"sensor": sensor.name, "count": count}
            notice = Signal(MUTE_ENDED, data, summary, attention=Attention.INFORM, source="/mute")
            self._signals.append_one(notice, now, sensor.scope)

    def signal(self, sequence: int) -> Signal | None:
        envelope = self._signals.get(sequence)
        return envelope.signal if envelope else None


class TrackerUpdate:
    """One sensor's `Tracker` for the length of a transaction, and the rows that it changes."""

    def __init__(
        self, incidents: IncidentStore, sensor: int, suppression: Suppression, loaded: Sequence[Incident]
    ) -> None:
        self._incidents = incidents
        self._sensor = sensor
        self.tracker = Tracker(suppression, {(each.kind, each.key): each for each in loaded})
        self._known = {each.id: each for each in loaded}
        self._stored = {each.id: replace(each) for each in loaded}
        self._routes: list[SignalRoute] = []

    def track(self, signals: Iterable[Signal], now: float, *, has_causes: bool) -> None:
        for signal in signals:
            if incident := self.tracker.track(signal, now):
                self._known[incident.id] = incident
            route = self.tracker.route(signal, incident, now, await_poll=has_causes)
            if incident or route is not Route.PASS:
                self._note(signal.sequence, incident, route)

    def remind(self, reminders: Sequence[Reminder], now: float, *, has_causes: bool) -> None:
        if reminders:
            self.track(
                self._incidents.append_reminders(self._sensor, reminders, now), now, has_causes=has_causes
            )

    def release(self, waiting: Route, through: int, now: float) -> bool:
        """Route anew the signals up to `through` that wait in this way. Return whether there were any."""
        routes = self._incidents.waiting(self._sensor, waiting, through)
        for row in self._incidents.by_id({each.incident for each in routes} - self._known.keys()).values():
            self._known[row.incident.id] = row.incident
            self._stored[row.incident.id] = replace(row.incident)
        for each in routes:
            incident = self._known.get(each.incident)
            signal = self._incidents.signal(each.sequence)
            route = self.tracker.route(signal, incident, now, await_poll=False) if signal else Route.PASS
            self._note(each.sequence, incident, route, released=now)
        if routes:
            self._incidents.mark_routes_changed()
        return bool(routes)

    def save(self) -> None:
        changed = [each for each in self._known.values() if each != self._stored.get(each.id)]
        self._incidents.save(self._sensor, changed)
        self._incidents.save_routes({each.sequence: each for each in self._routes}.values())
        if any(each.kind.is_state for each in changed) or any(each.route.waits for each in self._routes):
            self._incidents.mark_changed()

    def _note(self, sequence: int, incident: Incident | None, route: Route, released: float = 0.0) -> None:
        suppression = self.tracker.suppression
        under_cause = route in (Route.COUNTED, Route.AWAIT_CAUSE)
        cause = (suppression.cause, suppression.cause_incident) if under_cause else ("", 0)
        self._routes.append(
            SignalRoute(sequence, self._sensor, incident.id if incident else 0, route, *cause, released)
        )
