"""Follows one sensor's signals into incidents, and withholds them while it is muted or its cause is true.

A withheld signal is stored but goes to nobody. Its incident remembers that, and is told by a new signal, a
reminder, if it outlasts the suppression. A state is reminded of once the sensor has looked again, and a
change when its key next comes. Nothing repeats a fact, so under a cause it waits. The last signal of a
`once` or `until` sensor was asked for, so it waits out a mute as well.

Any other signal of a sensor with `depends_on` waits until each cause has been polled, so it does not matter
which of them noticed an outage first.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from sensorium.incidents.rules.incident import (
    ENDING_TYPES,
    OPENING_TYPES,
    RECURRENCE_SECONDS,
    Incident,
    Kind,
)
from sensorium.model.signals import Attention, Signal

MAX_CAUSE_WAIT_SECONDS = 15.0
"""How long a signal waits for its sensor's causes to be polled. A poll's default timeout fits in it."""
MAX_PENDING_WAIT_SECONDS = 90.0
"""How long it waits instead while a cause is true, but has not been so for its `for` yet."""
MAX_RECOVERY_SECONDS = 60.0
"""Once a cause has ended, a dependant gets its own `interval` to recover, but no longer than this."""


class Route(StrEnum):
    """Whether a signal may go on to consumers. The values are stored."""

    PASS = "pass"
    AWAIT_POLL = "await_poll"
    AWAIT_CAUSE = "await_cause"
    AWAIT_UNMUTE = "await_unmute"
    MUTED = "muted"
    COUNTED = "counted"
    UNANNOUNCED = "unannounced"

    @property
    def waits(self) -> bool:
        return self in (Route.AWAIT_POLL, Route.AWAIT_CAUSE, Route.AWAIT_UNMUTE)

    def reason(self, cause: str) -> str:
        """The sentence that `why` shows."""
        return _REASONS[self].format(cause=cause)


_REASONS = {
    Route.PASS: "",
    Route.AWAIT_POLL: "waits until the sensors in `depends_on` have answered",
    Route.AWAIT_CAUSE: "waits until {cause}, which its sensor depends on, has cleared",
    Route.AWAIT_UNMUTE: "waits until its sensor is unmuted",
    Route.MUTED: "its sensor was muted",
    Route.COUNTED: "counted under {cause}, which its sensor depends on",
    Route.UNANNOUNCED: "it ends a problem that nobody was told of",
}


@dataclass
class Suppression:
    """What keeps one sensor from waking anyone."""

    muted_until: float | None = None
    """The end of the mute. It stays set past that time, until the end has been told."""
    muted_after: int = 0
    """The newest signal when the mute began."""
    cause: str = ""
    """The name of the sensor whose condition hides this one, or last did."""
    cause_incident: int = 0
    """That condition's incident, until the dependant has had its time to recover."""
    recheck_at: float | None = None
    """The cause has ended, and the dependant is polled at this time."""
    lifted_at: float = 0.0
    """When the last suppression ended."""
    lifted_mute: bool = False
    """The suppression that ended last was a mute."""
    owes_reminders: bool = False
    """The states that outlasted it are still to be told, which waits until the sensor runs."""

    @property
    def is_active(self) -> bool:
        return self.muted_until is not None or bool(self.cause_incident)

    @property
    def is_hidden(self) -> bool:
        """Whether a cause is true now."""
        return bool(self.cause_incident) and self.recheck_at is None

    def is_muted(self, now: float) -> bool:
        return self.muted_until is not None and now < self.muted_until

    def mute_is_over(self, now: float) -> bool:
        return self.muted_until is not None and self.muted_until <= now

    def recovery_is_over(self, now: float) -> bool:
        return self.recheck_at is not None and self.recheck_at <= now

    def follow_cause(self, cause: tuple[str, int] | None, now: float, interval: float) -> None:
        """Note the name and incident of the cause that is true now, or that none is."""
        if cause:
            self.cause, self.cause_incident = cause
            self.recheck_at = None
        elif self.is_hidden:
            self.recheck_at = now + min(interval, MAX_RECOVERY_SECONDS)
        elif self.recheck_at:
            self.recheck_at = min(self.recheck_at, now + MAX_RECOVERY_SECONDS)  # The clock may be set back.


Reminder = tuple[Incident, str]
"""An incident to tell again, and the remark that says why."""


@dataclass
class Tracker:
    """One sensor's open incidents. It needs only those that the call at hand concerns."""

    suppression: Suppression = field(default_factory=Suppression)
    open: dict[tuple[Kind, str], Incident] = field(default_factory=dict)
    retired: bool = False
    """The sensor has given its last signal."""

    def note_changes(self, changed_keys: Mapping[str, float]) -> None:
        """Note when each key last changed. Call it before `track` with the same run's signals."""
        for key, time in changed_keys.items():
            if incident := self.open.get((Kind.CHANGE, key)):
                if time - incident.last_seen > RECURRENCE_SECONDS and not incident.withheld:
                    del self.open[Kind.CHANGE, key]
                else:
                    incident.last_seen = time

    def track(self, signal: Signal, now: float) -> Incident | None:
        """Open, continue or end the incident of a stored signal, and return it. A fact has none here."""
        key = signal.subject or ""
        if kind := ENDING_TYPES.get(signal.type):
            if ended := self.open.pop((kind, key), None):
                ended.ended = now
            return ended
        if not (kind := OPENING_TYPES.get(signal.type)):
            return None
        if incident := self.open.get((kind, key)):
            incident.update(signal)
        elif kind is Kind.CONDITION or signal.attention.wakes:  # A quiet condition can still be a cause.
            incident = self.open[kind, key] = Incident.of_signal(signal, kind, now)
        return incident

    def route(self, signal: Signal, incident: Incident | None, now: float, *, await_poll: bool) -> Route:
        """Decide a signal's route. `await_poll` is for a dependant whose causes are yet to be polled."""
        if signal.attention is Attention.LOG:
            return Route.PASS
        if incident and signal.type in ENDING_TYPES:
            return self._route_ending(incident, now, await_poll)
        route = self._route_report(signal, incident, now, await_poll)
        if incident and not route.waits and signal.attention.rank >= incident.attention.rank:
            incident.withheld = route is not Route.PASS
            if route is Route.PASS and not incident.announced:
                incident.announced = signal.sequence
                incident.announced_at = now
        return route

    def recurrences(self, keys: Iterable[str]) -> list[Reminder]:
        """The withheld changes among these keys that have come again since the suppression ended."""
        if self.suppression.is_active:
            return []
        incidents = (self.open.get((Kind.CHANGE, key)) for key in keys)
        return self._remind(
            (each for each in incidents if each and each.last_seen > self.suppression.lifted_at), "goes on"
        )

    def end_mute(self, now: float) -> None:
        """End the mute. Each state that is still so is owed a reminder, also one that was told before."""
        self.suppression.muted_until = None
        for incident in self._states():
            incident.withheld |= incident.attention.wakes and not incident.one_off
        self._lift(now, mute=True)

    def end_cause(self, now: float) -> None:
        """End the time to recover."""
        self.suppression.cause_incident = 0
        self.suppression.recheck_at = None
        self._lift(now, mute=False)

    def outlasting_states(self) -> list[Reminder]:
        """The withheld states, if nothing suppresses them any more. Poll the sensor first."""
        if self.suppression.is_active:
            return []
        self.suppression.owes_reminders = False
        return self._remind(self._states(), "still so")

    def _lift(self, now: float, *, mute: bool) -> None:
        self.suppression.lifted_at = now
        self.suppression.lifted_mute = mute
        self.suppression.owes_reminders = any(incident.withheld for incident in self._states())

    def _remind(self, incidents: Iterable[Incident], words: str) -> list[Reminder]:
        after = "the mute" if self.suppression.lifted_mute else f"{self.suppression.cause} cleared"
        due = [incident for incident in incidents if incident.withheld]
        for incident in due:
            incident.withheld = False
        return [(incident, f"{words} after {after}") for incident in due]

    def _states(self) -> list[Incident]:
        return [incident for incident in self.open.values() if incident.kind.is_state]

    def _was_seen_while_suppressed(self, incident: Incident, now: float) -> bool:
        """Whether the change was seen while suppressed. The gate can hold its signal until later."""
        is_withheld_change = incident.kind is Kind.CHANGE and incident.withheld
        return is_withheld_change and incident.last_seen <= self.suppression.lifted_at <= now

    def _route_ending(self, incident: Incident, now: float, await_poll: bool) -> Route:
        if incident.withheld and not incident.announced:
            return Route.UNANNOUNCED
        if self.suppression.is_muted(now):
            return Route.AWAIT_UNMUTE  # Whoever was told of the problem is owed its end.
        return Route.AWAIT_POLL if await_poll else Route.PASS

    def _route_report(self, signal: Signal, incident: Incident | None, now: float, await_poll: bool) -> Route:
        suppression = self.suppression
        if self.retired and suppression.is_active:
            return Route.AWAIT_CAUSE if suppression.muted_until is None else Route.AWAIT_UNMUTE
        # A state that the poll at the end of a mute finds is told by its reminder.
        is_state = incident is not None and incident.kind.is_state
        if suppression.is_muted(now) or (is_state and suppression.mute_is_over(now)):
            return Route.MUTED
        if suppression.cause_incident:
            if signal.type not in OPENING_TYPES and signal.type not in ENDING_TYPES:
                return Route.AWAIT_CAUSE
            # In the time to recover, a change under a new key is news. A state waits for the poll at its end.
            if suppression.is_hidden or not incident or incident.withheld or is_state:
                return Route.COUNTED
        elif incident and not self.retired and self._was_seen_while_suppressed(incident, now):
            return Route.MUTED if suppression.lifted_mute else Route.COUNTED
        return Route.AWAIT_POLL if await_poll else Route.PASS
