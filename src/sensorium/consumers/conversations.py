"""Several conversations in one project: each signal wakes one of them, and the others are informed.

The elected one is the maker of the sensor if it is there, else the most recently active. The others hold the
signal until that one has been given it, so that it is not lost if that conversation closes first.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from sensorium.consumers.consumer import Consumer, PendingWake
from sensorium.consumers.escalation import TakenOver
from sensorium.consumers.presence import present
from sensorium.consumers.rules.routing import Hold, Route, Stage
from sensorium.consumers.rules.selection import Subscription
from sensorium.consumers.runs import ConsumerRun, RunStatus, RunStore
from sensorium.consumers.store import ConsumerRow, ConsumerStore
from sensorium.incidents.recording import IncidentStore
from sensorium.journal import Journal
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import Attention
from sensorium.system.clock import Clock
from sensorium.system.locks import FileLock
from sensorium.system.paths import file_name

UNREAD = "consumer.unread"

_RECHECK_SECONDS = 5.0
"""A conversation that is killed tells nobody, so the others look again this often."""


def closed_conversations(journal: Journal, scope: str) -> list[ConsumerRow]:
    """A project's conversations that closed before they had read their inbox."""
    here = {each.name for each in present(journal.run_dir) if each.scope == scope}
    rows = (row for row in ConsumerStore(journal).in_scope(Role.CONVERSATION, scope) if row.name not in here)
    return [row for row in rows if Outcome.COUNTED in ConsumerStore(journal).open_counts(row.id)]


class Election(Stage):
    """The routing stage that lets a signal wake only one of a project's conversations."""

    def __init__(self, journal: Journal, scope: str, name: str) -> None:
        self._journal = journal
        self._scope = scope
        self._name = name
        self.informed: set[int] = set()
        """The signals that were passed on as another conversation's work."""
        self._able: list[str] = []
        """The conversations that could take a signal now, the most recently active first."""
        self._open: set[str] = set()
        self._given: set[int] = set()
        self._sent: set[int] = set()
        self._any_held = False

    def version(self, now: float) -> Hashable:
        here = [each for each in present(self._journal.run_dir) if each.host and each.scope == self._scope]
        self._open = {each.name for each in here}
        # One that is in a turn can take a signal even if it cannot be woken.
        able = {each.name for each in here if each.wakeable} | ({self._name} if self.free else set())
        peers = ConsumerStore(self._journal).in_scope(Role.CONVERSATION, self._scope)
        peers.sort(key=lambda peer: (-peer.active, -peer.id))
        self._able = [peer.name for peer in peers if peer.name in able]
        if len(self._open) > 1 or self._any_held or self.informed:
            # Any receipt of another conversation may change the picture, so route everything afresh.
            self._any_held = False
            self.informed = set()
            return object()
        return tuple(self._able), tuple(peer.position for peer in peers)

    def prepare(self, page: Sequence[Envelope]) -> None:
        self._given, self._sent = set(), set()
        for receipt in ConsumerStore(self._journal).receipts([envelope.signal.sequence for envelope in page]):
            is_peer = (receipt.role, receipt.scope) == (Role.CONVERSATION, self._scope)
            if is_peer and receipt.consumer != self._name:
                if receipt.outcome in (Outcome.TOLD, Outcome.COUNTED):
                    self._given.add(receipt.sequence)
                elif receipt.outcome is Outcome.UNCONFIRMED and receipt.consumer in self._open:
                    self._sent.add(receipt.sequence)

    def route(self, envelope: Envelope, now: float) -> Route:
        signal = envelope.signal
        if envelope.target or not signal.attention.wakes:
            return envelope
        if signal.sequence in self._given:
            self.informed.add(signal.sequence)
            summary = f"(another conversation is handling this) {signal.summary}"
            return replace(
                envelope, signal=replace(signal, attention=Attention.INFORM, summary=summary, note="")
            )
        elected = envelope.maker if envelope.maker in self._able else next(iter(self._able), self._name)
        if signal.sequence not in self._sent and elected == self._name:
            return envelope
        self._any_held = True
        return Hold("another conversation of its project is woken for it", now + _RECHECK_SECONDS)


class Conversation(Consumer):
    """A listener that is an agent's open window. Those of one project share a lock."""

    def __init__(self, journal: Journal, clock: Clock, subscription: Callable[[], Subscription]) -> None:
        super().__init__(journal, clock, Role.CONVERSATION, subscription)
        self.lock = FileLock(journal.run_dir / "locks" / file_name(self.role, self.scope))
        self._election = Election(journal, self.scope, self.name)
        self._taken_over = TakenOver(journal, self.name)
        self.stages += [self._taken_over, self._election]

    def arrive(self) -> ConsumerRow:
        """Join. A new conversation hears of what those before it left unread."""
        consumers = ConsumerStore(self.journal)
        is_new = not consumers.get(self.role, self.scope, self.name)
        row = self.join()
        closed = closed_conversations(self.journal, self.scope) if is_new else []
        if left := max((consumers.open_counts(each.id)[Outcome.COUNTED] for each in closed), default=0):
            summary = f"an earlier conversation left {left} signals unread; `sensorium inbox` returns them"
            self.raise_notice(UNREAD, summary, {"unread": left}, Attention.INFORM, to=self.name)
        return row

    def touch(self) -> None:
        """Note that this is the most recently active conversation of its project."""
        row = self.join()
        now = self.clock.now()
        peers = ConsumerStore(self.journal).in_scope(self.role, self.scope)
        latest = max((other.active for other in peers if other.id != row.id), default=0.0)
        if row.active <= latest or now - row.active > 60:
            with self.journal.announced():
                ConsumerStore(self.journal).update(row.id, active=max(now, latest + 0.001))

    def confirm(self, sequences: Iterable[int]) -> None:
        """The host has shown these signals to the model, perhaps after the wake was given up on."""
        self._resolve((Outcome.UNCONFIRMED, Outcome.AGAIN, Outcome.HELD), Outcome.TOLD, set(sequences))

    def send_again(self) -> None:
        """Make the unconfirmed signals pending again, since the host has dropped them."""
        self._resolve((Outcome.UNCONFIRMED,), Outcome.AGAIN)

    def end_turn(self) -> None:
        """Note that the model has stopped working on the wakes that it took."""
        row = self.join()
        runs = RunStore(self.journal)
        if runs.unfinished(row.id):
            with self.journal.announced():
                runs.finish(row.id, RunStatus.OK, self.clock.now())
                IncidentStore(self.journal).mark_routes_changed()

    def accept(self, pending: PendingWake, outcome: Outcome = Outcome.TOLD) -> None:
        with self.journal.announced():
            informed = (self._election.informed | self._taken_over.informed).intersection(pending.sequences)
            self._taken_over.informed -= informed
            self.give_receipts(pending.row, informed, Outcome.INFORMED)
            super().accept(pending, outcome)
            if outcome is Outcome.TOLD and any(signal.attention.wakes for signal in pending.wake.signals):
                self._begin_turn(pending.row, [each for each in pending.sequences if each not in informed])

    def _begin_turn(self, row: ConsumerRow, sequences: Sequence[int]) -> None:
        """Record that the model is working on these signals, until `end_turn`."""
        turn = ConsumerRun.on_signals(sequences, sequences, self.clock.now(), exclusive=True)
        RunStore(self.journal).add(row.id, turn)
        IncidentStore(self.journal).mark_routes_changed()

    def _resolve(self, states: Iterable[Outcome], outcome: Outcome, among: set[int] | None = None) -> None:
        row = self.join()
        consumers = ConsumerStore(self.journal)
        found = {each.signal.sequence for state in states for each in consumers.with_outcome(row.id, state)}
        if chosen := found if among is None else found & among:
            self.rescan()
            with self.journal.announced():
                consumers.give_receipts(row.id, chosen, outcome, self.clock.now())
                if outcome is Outcome.TOLD:
                    self._begin_turn(row, sorted(chosen))
