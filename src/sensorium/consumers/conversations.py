"""Conversations: the listeners that are an agent's open window, and what their host reports of them."""

from collections.abc import Iterable

from sensorium.consumers.consumer import Consumer
from sensorium.consumers.presence import present
from sensorium.consumers.stages.attempts import Turns
from sensorium.consumers.store import ConsumerRow, ConsumerStore
from sensorium.journal import Journal
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import Attention

UNREAD = "consumer.unread"


def closed_conversations(journal: Journal, scope: str) -> list[ConsumerRow]:
    """A project's conversations that closed before they had read their inbox."""
    store = ConsumerStore(journal)
    here = {each.name for each in present(journal.run_dir) if each.scope == scope}
    rows = (row for row in store.in_scope(Role.CONVERSATION, scope) if row.name not in here)
    return [row for row in rows if Outcome.COUNTED in store.open_counts(row.id)]


class Conversation:
    """Takes a host's reports for the consumer of one conversation. The methods block."""

    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._record = consumer.record
        self._turns = Turns(consumer.record)

    def arrive(self) -> ConsumerRow:
        """Join. A new conversation hears of what those before it left unread."""
        record = self._record
        is_new = not record.store.get(record.role, record.scope, record.name)
        row = record.join()
        closed = closed_conversations(record.journal, record.scope) if is_new else []
        if left := max((record.store.open_counts(each.id)[Outcome.COUNTED] for each in closed), default=0):
            summary = f"an earlier conversation left {left} signals unread; `sensorium inbox` returns them"
            record.raise_notice(UNREAD, summary, {"unread": left}, Attention.INFORM, to=record.name)
        return row

    def touch(self) -> None:
        """Note that this is the most recently active conversation of its project."""
        record = self._record
        row = record.join()
        now = record.clock.now()
        peers = record.store.in_scope(record.role, record.scope)
        latest = max((other.active for other in peers if other.id != row.id), default=0.0)
        if row.active <= latest or now - row.active > 60:
            with record.journal.announced():
                record.store.update(row.id, active=max(now, latest + 0.001))

    def confirm(self, sequences: Iterable[int]) -> None:
        """The host has shown these signals to the model, perhaps after the wake was given up on."""
        self._resolve((Outcome.UNCONFIRMED, Outcome.AGAIN, Outcome.HELD), Outcome.TOLD, set(sequences))

    def send_again(self) -> None:
        """Make the unconfirmed signals pending again, since the host has dropped them."""
        self._resolve((Outcome.UNCONFIRMED,), Outcome.AGAIN)

    def end_turn(self) -> None:
        """Note that the model has stopped working on the wakes that it took."""
        self._turns.end(self._record.clock.now())

    def _resolve(self, states: Iterable[Outcome], outcome: Outcome, among: set[int] | None = None) -> None:
        record = self._record
        row = record.join()
        found = {
            each.signal.sequence for state in states for each in record.store.with_outcome(row.id, state)
        }
        if chosen := found if among is None else found & among:
            self._consumer.scanner.forget()
            now = record.clock.now()
            with record.journal.announced():
                record.store.give_receipts(row.id, chosen, outcome, now)
                if outcome is Outcome.TOLD:
                    self._turns.begin(sorted(chosen), now)
