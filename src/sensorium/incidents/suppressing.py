"""Begins and ends suppressions: hides dependants under a true cause, ends mutes, and lets waiting signals go.

Each node does this for the sensors that it runs. A cause may run on another node, so the request to poll it
and the answer are rows of the journal.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.activity import pending_until
from sensorium.incidents.rules.tracking import (
    MAX_CAUSE_WAIT_SECONDS,
    MAX_PENDING_WAIT_SECONDS,
    Route,
    Suppression,
)
from sensorium.journal.database import SHARED
from sensorium.journal.nodes import SENSORS, Work
from sensorium.sensing.store import SensorRow, SensorStore

if TYPE_CHECKING:
    from sensorium.journal import Journal

Key = tuple[str, str]
"""A sensor's scope and name."""

_RECHECK_SECONDS = 30.0
"""While anything is suppressed, this bounds how late a jump of the clock or a silent node is noticed."""
_ALL = 2**62
_RUNS_SEARCHED = 10
_COMMIT_SECONDS = 2.0
"""When a `for` has run out, its signal gets this long to reach the journal."""


class Dependant(NamedTuple):
    """A sensor with `depends_on`."""

    causes: Sequence[Key]
    interval: float
    """Infinite if it does not poll."""


@dataclass
class Agenda:
    """What the runtime is to do before the next pass."""

    until: float = math.inf
    cause_polls: dict[Key, tuple[int, int]] = field(default_factory=dict)
    """Causes to poll, each with the arguments for `Incidents.note_polled`."""
    rechecks: set[Key] = field(default_factory=set)
    """Sensors to poll, because a suppression is over and what is still so must be told."""


def set_mute(journal: "Journal", sensors: Sequence[Key], until: float) -> None:
    """Mute these sensors until a time, or change the end of their mute."""
    with journal.announced():
        ids = [SensorStore(journal).ensure(*key).id for key in sensors]
        stored = IncidentStore(journal).suppressions(ids)
        for sensor in ids:
            suppression = stored.get(sensor) or Suppression()
            if suppression.muted_until is None:
                suppression.muted_after = journal.signals.head()
            suppression.muted_until = until
            IncidentStore(journal).save_suppression(sensor, suppression)


class _Wait(NamedTuple):
    """One sensor's signals that wait for its causes."""

    through: int
    """The newest of them when the wait began."""
    began: float


class Suppressor:
    """Makes one pass over a node's sensors at each call of `advance`. Its methods block."""

    def __init__(self, journal: "Journal") -> None:
        self._journal = journal
        self._incidents = IncidentStore(journal)
        self._waits: dict[int, _Wait] = {}
        self._pending: dict[int, list[float]] = {}
        """By cause, for the length of a pass: when each of its `for`s runs out."""

    def advance(
        self,
        dependants: Mapping[Key, Dependant],
        running: Collection[Key],
        rechecked: Collection[Key],
        now: float,
    ) -> Agenda:
        """`running` are the sensors that run here, and `rechecked` those polled for the last agenda."""
        agenda = Agenda()
        self._pending = {}
        if self._waits:
            SensorStore(
                self._journal
            ).try_merge_spool()  # A run that leaves a condition pending raises no signal.
        with self._journal.transaction():
            stored = self._incidents.suppressions()
            suppressed = {sensor for sensor, each in stored.items() if each.is_active or each.owes_reminders}
            awaiting = self._incidents.awaiting_poll()
            requests = self._incidents.poll_requests()
            self._waits = {sensor: wait for sensor, wait in self._waits.items() if sensor in awaiting}
            if not (dependants or awaiting or requests or suppressed):
                return agenda
            rows = SensorStore(self._journal).all()
            leased = self._leased(rows)
            for key, row in rows.items():
                wanted, done = requests.get(row.id, (0, 0))
                if wanted > done and key in running:
                    agenda.cause_polls[key] = row.id, wanted
                is_concerned = key in dependants or row.id in suppressed or row.id in awaiting
                if not is_concerned or (key in leased and leased[key] != self._journal.node):
                    continue
                # An embedded program that restarts may be about to start it again, with its `depends_on`.
                dependant = dependants.get(key) or Dependant((), 0.0 if key in running else math.inf)
                alive = (rows.get(cause) for cause in dependant.causes if cause in running or cause in leased)
                causes = [cause for cause in alive if cause and _can_see(cause, now)]
                suppression = stored.get(row.id) or Suppression()
                before = replace(suppression)
                suppression.follow_cause(self._true_cause(causes), now, dependant.interval)
                may_remind = key in running or row.retired
                if _is_ending(suppression, now, may_remind):
                    if key in running and key not in rechecked and self._incidents.has_open_state(row.id):
                        agenda.rechecks.add(key)
                    else:
                        self._lift(row, suppression, now, has_causes=bool(causes), may_remind=may_remind)
                if row.id in awaiting:
                    until = self._await_causes(row, suppression, awaiting[row.id], causes, requests, now)
                    agenda.until = min(agenda.until, until)
                if suppression != before:
                    with self._journal.announced():
                        self._incidents.save_suppression(row.id, suppression)
                if suppression.is_active:
                    ends = (at for at in (suppression.muted_until, suppression.recheck_at) if at and at > now)
                    agenda.until = min([agenda.until, now + _RECHECK_SECONDS, *ends])
        return agenda

    def _leased(self, rows: Mapping[Key, SensorRow]) -> dict[Key, str]:
        """The sensors that some node can run under a lease, with who holds it: "" while it changes hands."""
        if not (shared := {Work(SENSORS, *key) for key, row in rows.items() if row.owner == SHARED}):
            return {}
        nodes = self._journal.nodes
        up = {name for name, node in nodes.all().items() if node.up}
        leases = nodes.leases()
        return {
            (work.scope, work.name): leases[work].node if work in leases else ""
            for work, by_node in nodes.declarations().items()
            if work in shared and any(each.able and node in up for node, each in by_node.items())
        }

    def _true_cause(self, causes: Sequence[SensorRow]) -> tuple[str, int] | None:
        found = ((cause.name, self._incidents.true_condition(cause.id)) for cause in causes)
        return next(((name, incident) for name, incident in found if incident), None)

    def _lift(
        self, row: SensorRow, suppression: Suppression, now: float, *, has_causes: bool, may_remind: bool
    ) -> None:
        """End the mute and the time to recover, if they are over, and tell what has outlasted them."""
        with self._journal.announced(), self._incidents.tracking(row.id, suppression, states=True) as update:
            tracker = update.tracker
            tracker.retired = row.retired
            if suppression.recovery_is_over(now):
                tracker.end_cause(now)
            if suppression.mute_is_over(now):
                tracker.end_mute(now)
                update.release(Route.AWAIT_UNMUTE, _ALL, now)
                self._incidents.tell_muted_facts(row, suppression.muted_after, now)
            if not suppression.is_active:
                update.release(Route.AWAIT_CAUSE, _ALL, now)
            if may_remind:
                update.remind(tracker.outlasting_states(), now, has_causes=has_causes)

    def _await_causes(
        self,
        row: SensorRow,
        suppression: Suppression,
        newest: int,
        causes: Sequence[SensorRow],
        requests: dict[int, tuple[int, int]],
        now: float,
    ) -> float:
        """Have the causes polled, and route what need wait no longer. Return when to look again."""
        wait = self._waits.pop(row.id, _Wait(newest, now))
        through = newest
        deadline = wait.began + MAX_CAUSE_WAIT_SECONDS
        for cause in () if suppression.is_hidden else causes:
            wanted, done = requests.get(cause.id, (0, 0))
            through = min(through, done)
            if wanted < newest:
                requests[cause.id] = newest, done
                with self._journal.announced():
                    self._incidents.request_poll(cause.id, newest)
            for due in self._pending_of(cause):
                if now < due + _COMMIT_SECONDS and due <= wait.began + MAX_PENDING_WAIT_SECONDS:
                    through = 0
                    deadline = max(deadline, due + _COMMIT_SECONDS)
        if not wait.began <= now < deadline:
            through = max(through, wait.through)
        if through >= wait.through:
            wait = _Wait(newest, now)
            deadline = now + MAX_CAUSE_WAIT_SECONDS
        with self._incidents.tracking(row.id, suppression, states=False) as update:
            update.tracker.retired = row.retired
            if update.release(Route.AWAIT_POLL, through, now):
                with self._journal.announced():
                    self._incidents.mark_changed()
        if through >= newest:
            return math.inf
        self._waits[row.id] = wait
        return deadline

    def _pending_of(self, cause: SensorRow) -> list[float]:
        if cause.id not in self._pending:
            runs = SensorStore(self._journal).history(cause.scope, cause.name, _RUNS_SEARCHED)
            self._pending[cause.id] = pending_until(each for run in runs for each in run.decisions)
        return self._pending[cause.id]


def _can_see(cause: SensorRow, now: float) -> bool:
    """A cause that is broken, paused or retired hides nothing, since its condition may be out of date."""
    return not (cause.retired or cause.paused_until > now or cause.health.is_broken)


def _is_ending(suppression: Suppression, now: float, may_remind: bool) -> bool:
    is_owed = may_remind and suppression.owes_reminders and not suppression.is_active
    return is_owed or suppression.mute_is_over(now) or suppression.recovery_is_over(now)
