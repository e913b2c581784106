"""One consumer's side of the journal: what is pending for it, whether it may be woken, and what it was given.

Every consumer goes `look`, send, `accept`, and `look` has the stages in order. Nothing counts as given until
`accept`, so a crash in between repeats a wake and never loses it. The methods block: call them through
`AsyncJournal`, holding `lock`.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any

from sensorium.consumers.rules.governor import Governor
from sensorium.consumers.rules.routing import Hold, Skip, Stage
from sensorium.consumers.rules.selection import Choice, NotDue, Selection, Subscription
from sensorium.consumers.rules.state import ConsumerState
from sensorium.consumers.scanning import Scan, Scanner
from sensorium.consumers.stages import DeliverySetup, routing_stages
from sensorium.consumers.store import ConsumerRow, ConsumerStore
from sensorium.journal import Journal
from sensorium.journal.nodes import DELIVERIES, Work
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import THROTTLED, Attention, Signal
from sensorium.model.wakes import Wake
from sensorium.system.clock import Clock
from sensorium.system.locks import FileLock
from sensorium.system.paths import file_name

OVERTAKEN = "consumer.overtaken"

_MAX_PASSED_SIGNALS = 1000
"""After this many signals that were not for it, a consumer's position is moved past them."""


@dataclass(frozen=True)
class PendingWake:
    """A wake that is due and has not been sent yet."""

    choice: Choice
    row: ConsumerRow
    position: int
    """Where the consumer stands once it is accepted."""
    free: bool
    """The wake costs no budget: it starts no turn, or its batch has been charged already."""

    @property
    def wake(self) -> Wake:
        return self.choice.wake

    @property
    def sequences(self) -> Sequence[int]:
        """All that it lists or counts."""
        return self.choice.taken


class Consumer:
    """A named reader of the journal."""

    def __init__(
        self,
        journal: Journal,
        clock: Clock,
        role: Role,
        subscription: Callable[[], Subscription],
        setup: DeliverySetup | None = None,
    ) -> None:
        self.journal = journal
        self.clock = clock
        self.role = role
        self.subscription = subscription
        wanted = subscription().filter
        self.scope = wanted.scope
        self.name = wanted.consumer
        self.stages: list[Stage] = routing_stages(journal, role, subscription, setup)
        self.lock = FileLock(journal.run_dir / "locks" / file_name(role, self.scope, self.name))
        self.scanner = Scanner(journal, self.stages)

    def join(self) -> ConsumerRow:
        """The consumer's row, which is made if it is new."""
        return ConsumerStore(self.journal).join(self.role, self.subscription().filter, self.clock.now())

    def look(self, *, free: bool = False) -> PendingWake | NotDue:
        """The wake that should leave now. With `free`, whatever is pending, for a turn that runs anyway."""
        row = self.join()
        now = self.clock.now()
        if row.missed:
            self._tell_missed(row)
        for stage in self.stages:
            stage.free = free
        # 1. Filter the new signals, and route each: passed, held or skipped.
        row, scan = self.scan(row, now)
        selection = scan.selection
        # Showing `inform` on a terminal is free. Running a delivery for it is not.
        only_informs = selection.starts_wake and selection.attention is Attention.INFORM
        is_free = free or (only_informs and self.role is Role.LISTENER)
        # 2. Wait for a signal that wakes, for `gather` and for the governor.
        if not (is_free and selection.sequences) and (waiting := self.wait_for(selection, row, now)):
            self._note_wait(row, waiting)
            until = min(waiting.until or inf, scan.restarts_at)
            return NotDue(until if until < inf else None, waiting.reason)
        self.rescan()
        if scan.may_be_stale:
            return Consumer.look(self, free=free)
        # 3. Choose what the wake lists, what it counts, and what waits for the next.
        choice = selection.choose(now, ConsumerStore(self.journal).sensors, most=self.most_signals(row))
        position = max(row.position, choice.taken[-1]) if choice.left else scan.through
        return PendingWake(choice, row, position, is_free)

    def most_signals(self, row: ConsumerRow) -> int:
        """A limit on the next wake that is tighter than its room, or 0."""
        return 0

    def spend(self, pending: PendingWake) -> None:
        """Count a wake against the budget."""
        if not pending.free:
            with self.editing() as state:
                ConsumerStore(self.journal).count_wake(pending.row.id)
                governor = Governor(self.subscription().governor, state.governor)
                governor.spend(pending.wake, pending.wake.time, pending.choice.senders)
                ahead = governor.peek(pending.wake.time)
                state.held, state.next_at = ("", None) if ahead.open else (ahead.reason, ahead.until)

    def accept(self, pending: PendingWake, outcome: Outcome = Outcome.TOLD) -> None:
        """Move past a wake. What it listed gets `outcome`, and what it only counted waits in the inbox."""
        row = pending.row
        covered = pending.wake.covered
        counted = [sequence for sequence in pending.sequences if sequence not in covered]
        passed = [sequence for sequence in pending.choice.left if row.position < sequence <= pending.position]
        with self.journal.transaction():
            self.give_receipts(row, covered, outcome)
            self.give_receipts(row, counted, Outcome.COUNTED if self.role.listens else outcome)
            self.give_receipts(row, passed, Outcome.AGAIN)
            self._move(row, pending.position)

    def give_receipts(
        self, row: ConsumerRow, sequences: Collection[int], outcome: Outcome, detail: str = ""
    ) -> None:
        ConsumerStore(self.journal).give_receipts(
            row.id, sequences, outcome, self.clock.now(), detail, own=True
        )

    @contextmanager
    def editing(self) -> Iterator[ConsumerState]:
        """A transaction in which to change its stored state."""
        with self.journal.transaction():
            self.require_lease()
            row = self.join()
            yield row.state
            ConsumerStore(self.journal).update(row.id, state=row.state)

    def raise_notice(
        self, signal_type: str, summary: str, data: Any, attention: Attention, to: str = ""
    ) -> None:
        signal = Signal(signal_type, data, summary, attention=attention, source=f"/consumer/{self.name}")
        self.journal.signals.append([Envelope(signal, self.scope, to)], self.clock.now())

    def scan(self, row: ConsumerRow, now: float) -> tuple[ConsumerRow, Scan]:
        """Read and route what is new, and store the holds and skips. The row is returned as it is then."""
        scan = self.scanner.read(row, self.subscription(), now)
        is_far_behind = not scan.selection.sequences and scan.through - row.position >= _MAX_PASSED_SIGNALS
        if scan.unstored or is_far_behind:
            row = self._store_routes(row, scan)
        self.scanner.keep(scan)
        return row, scan

    def rescan(self) -> None:
        """Have the next look read everything again."""
        self.scanner.keep(None)

    def wait_for(self, selection: Selection, row: ConsumerRow, now: float) -> NotDue | None:
        """Why these signals start no wake now, or None if they do."""
        spent = row.state.governor
        before = spent.wakes, spent.urgent
        governor = Governor(self.subscription().governor, spent)
        waiting = selection.wait(governor, now, ConsumerStore(self.journal).sensors)
        throttled = waiting is not None and waiting.throttled
        if throttled or before != (spent.wakes, spent.urgent):  # The clock may have been set back.
            with self.editing() as state:
                state.governor = spent
                if waiting and throttled:
                    summary = f"{self.name} is throttled: {waiting.reason}; its signals are held"
                    data = {"consumer": self.name, "until": waiting.until, **governor.usage(now)}
                    self.raise_notice(THROTTLED, summary, data, Attention.INFORM)
        return waiting

    def store_route(self, row: ConsumerRow, sequences: Collection[int], route: Hold | Skip | None) -> None:
        """Write the receipts of signals that were held or skipped or, with None, are merely pending."""
        if route is None:
            self.give_receipts(row, sequences, Outcome.AGAIN)
        else:
            outcome = Outcome.HELD if isinstance(route, Hold) else Outcome.SKIPPED
            self.give_receipts(row, sequences, outcome, route.reason)

    def _store_routes(self, row: ConsumerRow, scan: Scan) -> ConsumerRow:
        """Store holds and skips as receipts. That needs the position moved past all that was read."""
        by_route: dict[Hold | Skip | None, list[int]] = {
            None: [sequence for sequence in scan.selection.sequences if sequence > row.position]
        }
        for sequence, route in scan.unstored.items():
            by_route.setdefault(route, []).append(sequence)
        with self.journal.transaction():
            for route, sequences in by_route.items():
                self.store_route(row, sequences, route)
            self._move(row, scan.through)
        scan.unstored = {}
        scan.position = scan.through
        return self.join()

    def _move(self, row: ConsumerRow, position: int) -> None:
        self.require_lease()
        ConsumerStore(self.journal).update(row.id, position=position)

    def _note_wait(self, row: ConsumerRow, waiting: NotDue) -> None:
        """Store why signals wait, for `status` and `why`, which run in other processes."""
        if waiting.reason and (waiting.reason, waiting.until) != (row.state.held, row.state.next_at):
            with self.editing() as state:
                state.held, state.next_at = waiting.reason, waiting.until

    def require_lease(self) -> None:
        """Check the lease, so that a node that was frozen cannot move a delivery that it has lost."""
        if self.role is Role.DELIVERY:
            self.journal.nodes.require(Work(DELIVERIES, self.scope, self.name))

    def _tell_missed(self, row: ConsumerRow) -> None:
        with self.journal.transaction():
            missed = self.join().missed
            ConsumerStore(self.journal).update(row.id, missed=0)
            summary = f"{missed} signals left the journal before {self.name} got them"
            self.raise_notice(OVERTAKEN, summary, {"missed": missed}, Attention.WAKE, to=self.name)
