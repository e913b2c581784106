"""The routing stages that pass an incident along: the open window, then `fallback`, then `after`.

Conversations, and the agents that `fallback` and `after` deliveries start, share incidents. While one of them
works on an incident, the others hold its signals.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from sensorium.config.plan import Plan
from sensorium.consumers.presence import present
from sensorium.consumers.rules.routing import Hold, Route, Skip, Stage, WaitStarts
from sensorium.consumers.rules.selection import Subscription
from sensorium.consumers.store import ConsumerStore
from sensorium.incidents.attempts import attempts_on, attempts_on_signals
from sensorium.incidents.escalations import escalated, incidents_of
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.incident import (
    ENDING_TYPES,
    STILL_GOING_ON,
    Attempt,
    Incident,
    Kind,
    Progress,
    came_back,
    ended_at,
    is_unresolved,
)
from sensorium.incidents.rules.tracking import Suppression
from sensorium.incidents.rules.wording import escalation_data, escalation_line
from sensorium.incidents.tables import ROUTES_VERSION
from sensorium.journal import Journal
from sensorium.model.durations import DAY
from sensorium.model.filters import Envelope
from sensorium.model.quiet_hours import show_moment
from sensorium.model.receipts import Role
from sensorium.model.signals import CHANGED, Attention
from sensorium.model.wakes import FRESH_SECONDS
from sensorium.sensing.store import SensorStore

CONFIRM_SECONDS = 120.0
"""How long an open conversation has to confirm a wake before a `fallback` delivery gets it."""
_RECHECK_SECONDS = 5.0
"""A conversation that is killed tells nobody, so what waits for one is routed again this often."""
_RECURRENCE_CHECK_SECONDS = 60.0
_MIN_SILENCE_SECONDS = 600.0
"""However short its `after`, a delivery watches this long for a change that was taken to come again."""
_PAUSE_SECONDS = 90.0
"""A key that is silent for this long after a run has stopped, rather than paused."""


class _IncidentStage(Stage):
    """Reads, for each page, the incidents of its waking signals and the attempts on them."""

    def __init__(self, journal: Journal, name: str) -> None:
        self._journal = journal
        self._name = name
        self._incidents: dict[int, Incident] = {}
        """By the sequence of a signal."""
        self._attempts: dict[int, list[Attempt]] = {}
        """By incident."""
        self._open: dict[str, tuple[str, str]] = {}
        """The node and scope of each open conversation, by name."""
        self._starts = WaitStarts()

    def version(self, now: float) -> Hashable:
        self._open = _open_conversations(self._journal)
        return self._journal.counters()[ROUTES_VERSION], tuple(self._open)

    def prepare(self, page: Sequence[Envelope]) -> None:
        self._incidents = incidents_of(self._journal, [each.signal for each in page if _may_begin_work(each)])
        self._attempts = attempts_on(
            self._journal, list({each.id: each for each in self._incidents.values()}.values())
        )

    def _hold_for_worker(self, incident: Incident, now: float, *, conversations: bool = True) -> Hold | None:
        """A hold, if another agent is working on the incident."""
        for attempt in self._attempts[incident.id]:
            is_there = attempt.consumer in self._open and conversations if attempt.is_conversation else True
            if attempt.exclusive and attempt.is_working(now) and is_there and attempt.consumer != self._name:
                return Hold(f"{attempt.consumer} is working on its incident", now + _RECHECK_SECONDS)
        return None


class SettledChanges(_IncidentStage):
    """For an agent: a change that "goes on" starts no run if it has not come since its last one ended.

    The gate tells of such a change on a timer, and so also of what it counted while the agent was at work.
    """

    def version(self, now: float) -> Hashable:
        return None

    def prepare(self, page: Sequence[Envelope]) -> None:
        signals = (each for each in page if each.signal.type == CHANGED)
        if retold := [each for each in signals if f"({STILL_GOING_ON} " in each.signal.summary]:
            SensorStore(
                self._journal
            ).try_merge_spool()  # A change that the gate only counted may still be there.
        super().prepare(retold)

    def route(self, envelope: Envelope, now: float) -> Route:
        if not (incident := self._incidents.get(envelope.signal.sequence)):
            return envelope
        own = [each for each in self._attempts[incident.id] if each.consumer == self._name]
        if not own or own[-1].progress is not Progress.DONE or is_unresolved(incident, own):
            return envelope
        reason = f"it has not come again since {self._name} worked on it"
        is_early = own[-1].time <= now < own[-1].time + _PAUSE_SECONDS
        return Hold(reason, now + _RECHECK_SECONDS) if is_early else Skip(reason)


class TakenOver(_IncidentStage):
    """For a conversation: what a headless agent has taken only informs it."""

    def __init__(self, journal: Journal, name: str) -> None:
        super().__init__(journal, name)
        self._on_signal: dict[int, list[Attempt]] = {}
        self.informed: set[int] = set()
        """The signals that were passed on as another agent's work."""

    def prepare(self, page: Sequence[Envelope]) -> None:
        super().prepare(page)
        self._on_signal = attempts_on_signals(self._journal, {each: [each] for each in self._incidents})

    def route(self, envelope: Envelope, now: float) -> Route:
        signal = envelope.signal
        if not (incident := self._incidents.get(signal.sequence)):
            return envelope
        for attempt in self._on_signal[signal.sequence]:
            if attempt.exclusive and not attempt.is_conversation and attempt.progress is Progress.DONE:
                self.informed.add(signal.sequence)
                summary = f"({attempt.consumer} has worked on this) {signal.summary}"
                return replace(
                    envelope, signal=replace(signal, attention=Attention.INFORM, summary=summary, note="")
                )
        return self._hold_for_worker(incident, now, conversations=False) or envelope


class Fallback(_IncidentStage):
    """For a delivery with `fallback`: it gets only what no open conversation takes."""

    def __init__(self, journal: Journal, name: str, *, is_agent: bool) -> None:
        super().__init__(journal, name)
        self._is_agent = is_agent
        self._on_signal: dict[int, list[Attempt]] = {}
        self._since: dict[int, float] = {}

    def prepare(self, page: Sequence[Envelope]) -> None:
        super().prepare(page)
        sequences = [envelope.signal.sequence for envelope in page]
        self._on_signal = attempts_on_signals(self._journal, {each: [each] for each in sequences})
        self._since = IncidentStore(self._journal).available_since(sequences) if self._open else {}

    def route(self, envelope: Envelope, now: float) -> Route:
        signal = envelope.signal
        if envelope.target:
            return envelope
        for attempt in self._on_signal[signal.sequence]:
            if attempt.takes and (attempt.is_conversation or (attempt.exclusive and self._is_agent)):
                return Skip(f"{attempt.consumer} took it")
        due = self._starts.of(self._since.get(signal.sequence, now), now) + CONFIRM_SECONDS
        if now < due and any(_may_get(*location, envelope) for location in self._open.values()):
            reason = f"an open conversation has until {show_moment(due)} to take it"
            return Hold(reason, min(due, now + _RECHECK_SECONDS))
        incident = self._incidents.get(signal.sequence)
        return (incident and self._is_agent and self._hold_for_worker(incident, now)) or envelope


class After(_IncidentStage):
    """For a delivery with `after`: it gets one signal of each incident that is still unresolved by then.

    A change that was taken and then stayed away for as long again is over. If it returns, it waits anew.
    """

    def __init__(
        self, journal: Journal, wants: Subscription, wait: float, plan: Callable[[], Plan], *, is_agent: bool
    ) -> None:
        super().__init__(journal, wants.filter.consumer)
        self._scope = wants.filter.scope
        self._wait = wait
        self._max_age = max(FRESH_SECONDS, wants.gather)
        """An escalation is worded afresh, so it counts as no older than it must to have gathered."""
        self._plan = plan
        self._is_agent = is_agent
        self._escalated: set[int] = set()
        self._interrupted: Sequence[int] = ()
        self._since: dict[int, float] = {}
        self._suppressions: dict[int, Suppression] = {}
        """By the sequence of a signal, that of its sensor."""
        self._first: dict[int, int] = {}
        """By incident, the one signal that is held for it."""

    def version(self, now: float) -> Hashable:
        return super().version(now), id(self._plan())

    def prepare(self, page: Sequence[Envelope]) -> None:
        journal = self._journal
        if any(each.signal.type == CHANGED for each in page):
            SensorStore(journal).try_merge_spool()  # A change that the gate only counted may still be there.
        super().prepare(page)
        row = ConsumerStore(journal).get(Role.DELIVERY, self._scope, self._name)
        self._escalated = escalated(journal, row.id, self._attempts.keys()) if row else set()
        self._interrupted = row.state.interrupted if row else ()
        later = [sequence for sequence, each in self._incidents.items() if sequence != each.announced]
        self._since = IncidentStore(journal).available_since(later)
        by_sensor = IncidentStore(journal).suppressions()
        routes = IncidentStore(journal).routes_of(self._incidents.keys()) if by_sensor else {}
        self._suppressions = {
            at: by_sensor[each.sensor] for at, each in routes.items() if each.sensor in by_sensor
        }

    def route(self, envelope: Envelope, now: float) -> Route:
        sequence = envelope.signal.sequence
        if envelope.target:
            return envelope
        if not (incident := self._incidents.get(sequence)):
            return Skip("it begins no incident, and this delivery has `after`")
        if incident.id in self._escalated:
            self._first.pop(incident.id, None)
            return Skip("its incident has been escalated")
        if incident.kind is not Kind.FACT:
            self._first[incident.id] = first = min(self._first.get(incident.id, sequence), sequence)
            if first != sequence:
                return Skip(f"signal {first} stands for its incident")
        if isinstance(route := self._escalate(envelope, incident, now), Skip):
            self._first.pop(incident.id, None)
        return route

    def _escalate(self, envelope: Envelope, incident: Incident, now: float) -> Route:
        signal = envelope.signal
        attempts = [each for each in self._attempts[incident.id] if each.consumer != self._name]
        own = [each.progress for each in self._attempts[incident.id] if each.consumer == self._name]
        since = self._since.get(signal.sequence) if incident.kind is Kind.CHANGE else None
        due = self._starts.of(since or incident.announced_at, now) + self._wait
        # A page that a crash cut short may have arrived. It is sent again, so that its end follows.
        was_cut_short = Progress.WORKING in own or signal.sequence in self._interrupted
        may_have_arrived = was_cut_short and not self._is_agent
        if not may_have_arrived and (stop := self._stop(envelope, incident, attempts, due, now)):
            return stop
        escalation = replace(
            signal,
            summary=escalation_line(incident, attempts, now),
            data=escalation_data(incident, attempts, signal.data),
            attention=max(signal.attention, incident.attention, key=lambda each: each.rank),
            note=incident.note if self._is_agent else "",
            time=max(due, now - self._max_age),
        )
        return replace(envelope, signal=escalation)

    def _stop(
        self, envelope: Envelope, incident: Incident, attempts: Sequence[Attempt], due: float, now: float
    ) -> Hold | Skip | None:
        """Why the incident is not escalated now, if there is a reason."""
        signal = envelope.signal
        if ended_at(incident, attempts, now, max(self._wait, _MIN_SILENCE_SECONDS)) is not None:
            return Skip("it was resolved in time")
        if due > now:
            return Hold(f"it is sent on {show_moment(due)} if it is still unresolved", due)
        if not (is_unresolved(incident, attempts) or came_back(incident, attempts, due)):
            again = now + min(max(self._wait / 10, 1), _RECURRENCE_CHECK_SECONDS)
            return Hold("it was taken, and is sent only if it soon comes again", again)
        if not (
            incident.ends_when_taken or signal.remote or self._plan().watches(envelope.scope, signal.sensor)
        ):
            # An edit of the config may take a sensor out for only a moment.
            return (Hold if now < due + DAY else Skip)("its sensor was removed or turned off")
        suppression = self._suppressions.get(signal.sequence)
        if suppression and suppression.cause_incident:
            return Hold(f"{suppression.cause}, which its sensor depends on, stands for it")
        return self._hold_for_worker(incident, now) if self._is_agent else None


def _may_begin_work(envelope: Envelope) -> bool:
    signal = envelope.signal
    return signal.attention.wakes and signal.type not in ENDING_TYPES and not envelope.target


def _may_get(node: str, scope: str, envelope: Envelope) -> bool:
    """Whether a conversation there gets this signal. Another node's signals go to every project."""
    return envelope.scope in (scope, "") or envelope.signal.node != node


def _open_conversations(journal: Journal) -> dict[str, tuple[str, str]]:
    found = {each.name: (journal.node, each.scope) for each in present(journal.run_dir) if each.host}
    if journal.nodes.is_shared:
        up = [node for node in journal.nodes.all().values() if node.up and node.name != journal.node]
        listening = {(node.name, *each) for node in up for each in node.report.get("listening", ())}
        for row in ConsumerStore(journal).all() if listening else ():
            if row.role is Role.CONVERSATION and (row.node, row.scope, row.name) in listening:
                found[row.name] = row.node, row.scope
    return found
