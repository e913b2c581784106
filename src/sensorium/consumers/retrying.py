"""A consumer whose runs can fail: a delivery, an agent or a named stream.

A batch is charged to the budget once, then marked in flight until each of its signals has succeeded or is
parked. So all that a restart must know is in the journal.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from sensorium.consumers.consumer import Consumer, PendingWake
from sensorium.consumers.echoes import EchoGuard
from sensorium.consumers.rules.breaker import SUSPECT_BATCH, Breaker
from sensorium.consumers.rules.governor import Governor, Usage
from sensorium.consumers.rules.routing import Hold, is_notice, route_page
from sensorium.consumers.rules.selection import Choice, NotDue, Selection, Subscription
from sensorium.consumers.scanning import Scan
from sensorium.consumers.stages import DeliverySetup
from sensorium.consumers.store import ConsumerRow, ConsumerStore
from sensorium.deliveries.contract import Undelivered, Unreachable
from sensorium.journal import Journal
from sensorium.journal.signals import PAGE
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import Attention
from sensorium.model.text import one_line
from sensorium.model.wakes import FRESH_SECONDS, Wake
from sensorium.system.clock import Clock

BATCH = 100
PARKED = "consumer.parked"
PAUSED = "consumer.paused"
CONSUMER_FAILED = "consumer.failed"
CONSUMER_RECOVERED = "consumer.recovered"

_MAX_ERROR_CHARS = 400

log = logging.getLogger(__name__)


def send_again(journal: Journal, row: ConsumerRow, sequences: Sequence[int], now: float) -> int:
    """Have parked signals go again, all if none is named, and end any wait. Return how many."""
    with journal.announced():
        parked = [
            each.signal.sequence for each in ConsumerStore(journal).with_outcome(row.id, Outcome.PARKED)
        ]
        chosen = set(parked).intersection(sequences or parked)
        ConsumerStore(journal).give_receipts(row.id, chosen, Outcome.AGAIN, now)
        state = (ConsumerStore(journal).get(row.role, row.scope, row.name) or row).state
        state.trouble = ""
        state.retries = replace(state.retries, wait=0.0, times=[])
        state.breaker = Breaker()
        ConsumerStore(journal).update(row.id, state=state)
    return len(chosen)


class RetryingConsumer(Consumer):
    """A consumer with retries. Close each run that `look` gives with `succeeded` or `failed`."""

    def __init__(
        self,
        journal: Journal,
        clock: Clock,
        role: Role,
        subscription: Callable[[], Subscription],
        setup: DeliverySetup | None = None,
        *,
        each: bool = True,
        waits: tuple[float, ...] = (5.0, 30.0),
        guard: EchoGuard | None = None,
    ) -> None:
        """With `each` a run takes one signal. `waits` lie between the tries of a signal that fails."""
        super().__init__(journal, clock, role, subscription, setup)
        self._each = each
        self._waits = waits
        self._guard = guard
        self._retry_stages = [] if all(stage.constant for stage in self.stages) else list(self.stages)
        self.stages += [guard] if guard else []
        self._has_batch = False
        self._overtaken_at: float | None = None
        self.paid = False
        """The next run is no retry. After a restart nobody knows, so it is taken for one."""

    def look(self, *, free: bool = False) -> PendingWake | NotDue:
        row = self.join()
        if run := self._in_flight(row):
            if self._is_overtaken(row, run):
                self._put_back(row)
            elif self.paid:
                return run
            elif waiting := self._begin_retry():
                return self._unless_overtaken(waiting)
            elif self._is_stale(row, run):
                self._put_back(row)
                free = True
            else:
                return run
        found = super().look(free=free)
        if isinstance(found, NotDue):
            self._note_trouble(row)
            return found
        self._take(found)
        self.paid = True
        if self._each:
            return self._in_flight(self.join()) or self.look()
        return replace(found, free=True)

    def scan(self, row: ConsumerRow, now: float) -> tuple[ConsumerRow, Scan]:
        if not self._guard:
            return super().scan(row, now)
        self._guard.follow(row.state.breaker, now)
        row, scan = super().scan(row, now)
        if not self._has_batch and self._review_echoes(row, now):
            return self.scan(self.join(), now)
        return row, scan

    def most_signals(self, row: ConsumerRow) -> int:
        return SUSPECT_BATCH if self._each and row.state.breaker.suspects_loop else 0

    def succeeded(self, run: PendingWake) -> None:
        row = run.row
        covered = run.wake.covered
        with self.journal.transaction():
            self.require_lease()
            self.give_receipts(row, covered, Outcome.TOLD)
            counted = [sequence for sequence in run.sequences if sequence not in covered]
            self.give_receipts(row, counted, Outcome.TOLD, "counted, as the wake had no room for it")
            retries = row.state.retries
            if self._guard or retries.error or retries.streak or retries.portion:
                with self.editing() as state:
                    if state.retries.announced:
                        self._tell(CONSUMER_RECOVERED, f"{self.name} delivers again", {}, Attention.INFORM)
                    state.retries.succeed()
                    state.trouble = ""
                    self._note_end(state.breaker)
        self.paid = self._each

    def failed(self, run: PendingWake, failure: Undelivered) -> None:
        error = one_line(str(failure), _MAX_ERROR_CHARS)
        now = self.clock.now()
        signals = run.wake.signals
        parks = False
        with self.editing() as state:
            retries = state.retries
            down = isinstance(failure, Unreachable)
            if isinstance(failure, Unreachable):
                retries.find_down(error, now, failure.retry_after, costly=failure.costly)
            else:
                parks = retries.fail([signal.sequence for signal in signals], error, now, self._waits)
            # Two deliveries that fail on each other's notices would otherwise feed each other for ever.
            is_news = down or (self.role is Role.DELIVERY and not all(map(is_notice, signals)))
            if is_news and retries.keeps_failing and not retries.announced:
                retries.announced = True
                what = "cannot deliver, and its signals are held" if down else "keeps failing"
                self._tell(CONSUMER_FAILED, f"{self.name} {what}: {error}", {"error": error})
            state.trouble = error
            self._note_end(state.breaker)
            if parks:
                self.park(run, error)
        self.paid = parks and self._each
        log.warning("%s %s failed: %s", self.role, self.name, error)

    def broke_off(self, cause: str) -> None:
        """Show and tell a failure outside a run, such as in choosing its signals."""
        error = one_line(cause, _MAX_ERROR_CHARS)
        with self.editing() as state:
            state.retries.find_down(error, self.clock.now(), 0.0, costly=False)
            state.trouble = error
            if not state.retries.announced:
                state.retries.announced = True
                summary = f"{self.name} cannot deliver, and its signals are held: {error}"
                self._tell(CONSUMER_FAILED, summary, {"error": error})

    def park(self, run: PendingWake, error: str) -> None:
        signal = run.wake.signals[0]
        self.give_receipts(run.row, run.wake.covered, Outcome.PARKED, error)
        if not is_notice(signal):
            hint = f"; `sensorium retry {self.name}` sends it again" if self.role is Role.DELIVERY else ""
            what = f"signal {signal.sequence} ({one_line(signal.summary, 80)})"
            summary = f"{self.name} parked {what}: {one_line(error, 160)}{hint}"
            self._tell(PARKED, summary, {"sequence": signal.sequence, "error": error})

    def _take(self, pending: PendingWake) -> None:
        """Charge a batch to the budget, and mark it in flight."""
        with self.journal.transaction():
            if self.subscription().governor or self.role is Role.DELIVERY:
                self.spend(pending)
            self.accept(pending, Outcome.IN_FLIGHT)
            with self.editing() as state:
                state.retries.start_batch()
                state.first = pending.choice.first
                state.trouble = ""
                if self._guard:
                    self._guard.start(state.breaker, pending.wake, self.clock.now())

    def _in_flight(self, row: ConsumerRow) -> PendingWake | None:
        """The next run of the batch that is in flight. Its signals are routed and worded afresh."""
        subscription = self.subscription()
        state = row.state
        now = self.clock.now()
        most = 1 if self._each else state.retries.portion
        is_next_enough = self._each and not state.first
        size = 1 if is_next_enough else PAGE
        stored = ConsumerStore(self.journal).with_outcome(row.id, Outcome.IN_FLIGHT, size)
        passed = self._route_again(row, stored, size) if self._retry_stages else stored
        envelopes = list(islice(passed, 1 if is_next_enough else None))
        self._has_batch = bool(envelopes)
        if not envelopes:
            return None
        if is_next_enough:
            signal = envelopes[0].signal
            is_urgent = signal.attention is Attention.URGENT
            wake = Wake(now, (signal,), 0, frozenset([signal.sequence]), is_urgent)
            return PendingWake(Choice(wake, [signal.sequence], (), (), []), row, row.position, free=True)
        selection = Selection(subscription, Governor(None), now)
        for envelope in envelopes:
            selection.add(envelope)
        choice = selection.choose(now, ConsumerStore(self.journal).sensors, most=most, first=state.first)
        return PendingWake(choice, row, row.position, free=True)

    def _route_again(self, row: ConsumerRow, stored: Iterator[Envelope], size: int) -> Iterator[Envelope]:
        """The batch's signals that the stages still pass, read `size` at a time. The others leave it."""
        now = self.clock.now()
        while page := list(islice(stored, size)):
            for stage in self._retry_stages:
                stage.version(now)
            for envelope, route in zip(page, route_page(self._retry_stages, page, now), strict=True):
                if isinstance(route, Envelope):
                    yield route
                else:
                    if isinstance(route, Hold) and not (self.paid or row.state.retries.error):
                        with self.editing() as state:
                            state.interrupted = [*state.interrupted, envelope.signal.sequence][-BATCH:]
                    self.store_route(row, [envelope.signal.sequence], route)
                    self.rescan()

    def _is_overtaken(self, row: ConsumerRow, run: PendingWake) -> bool:
        """Whether news must not wait for this batch: an urgent signal or, for a reader, a first alarm."""
        subscription = self.subscription()
        now = self.clock.now()
        self._overtaken_at = None
        if not subscription.acts or run.wake.hurried or row.state.retries.asked_to_wait:
            return False
        only_urgent_counts = subscription.batch and not subscription.governor
        if only_urgent_counts and not self.scanner.may_hold_urgent(self.journal.signals.head()):
            return False
        row, scan = self.scan(row, now)
        selection = scan.selection
        first_alarm = not subscription.batch and subscription.governor and selection.usage is Usage.QUIET
        if not (first_alarm or selection.attention is Attention.URGENT):
            return False
        waiting = self.wait_for(selection, row, now)
        self._overtaken_at = waiting.until if waiting else None
        return waiting is None

    def _unless_overtaken(self, waiting: NotDue) -> NotDue:
        """The wait for a retry, which ends early if news may overtake the batch before then."""
        return replace(waiting, until=min(filter(None, [waiting.until, self._overtaken_at])))

    def _is_stale(self, row: ConsumerRow, run: PendingWake) -> bool:
        """Whether an outage has made the batch stale, since a reader should get the present state."""
        if self.subscription().batch or not row.state.retries.outages:
            return False
        now = self.clock.now()
        is_old = any(now - signal.time > FRESH_SECONDS for signal in run.wake.signals)
        return is_old and bool(self.scan(row, now)[1].selection.sequences)

    def _put_back(self, row: ConsumerRow) -> None:
        """Make the batch that is in flight pending again, so that the next wake is chosen from everything."""
        batch = [
            each.signal.sequence
            for each in ConsumerStore(self.journal).with_outcome(row.id, Outcome.IN_FLIGHT)
        ]
        with self.editing():
            self.give_receipts(row, batch, Outcome.AGAIN)
        self._has_batch = False
        self.rescan()

    def _begin_retry(self) -> NotDue | None:
        """Count a retry, or say why it must wait."""
        row = self.join()
        now = self.clock.now()
        retries = row.state.retries
        failed_at = retries.failed_at
        due = retries.due(now, self.subscription().governor)
        waiting = None
        if due > now:
            is_paced = due > retries.failed_at + retries.wait
            waiting = NotDue(due, "its retries are spaced out to last" if is_paced else "")
            if (row.state.next_at, retries.failed_at) == (due, failed_at):
                return waiting
        with self.editing() as state:
            state.retries.due(now, self.subscription().governor)
            if waiting:
                state.trouble = retries.error or "a batch is unfinished"
                state.held, state.next_at = waiting.reason, due
            else:
                state.retries.begin(now)
                state.held, state.next_at = "", None
        return waiting

    def _review_echoes(self, row: ConsumerRow, now: float) -> bool:
        """Have the breaker judge what has come since the last batch. True means that its holds changed."""
        assert self._guard
        breaker = row.state.breaker
        arrivals = self._guard.arrivals()
        before = repr(breaker)
        tripped = breaker.review(arrivals, now)
        if repr(breaker) == before:
            return False
        with self.editing() as state:
            state.breaker = breaker
            for sender in tripped:
                summary = (
                    f"{self.name} is paused for {self._guard.name_of(sender)}: each run caused the "
                    "signals that started the next; have the sensor ignore what it does"
                )
                self._tell(PAUSED, summary, {"until": breaker.suspects[sender].until})
        return True

    def _note_trouble(self, row: ConsumerRow) -> None:
        """Update the stored trouble. With no batch in flight, only a tripped breaker counts."""
        trouble = self._guard.trouble() if self._guard else ""
        if trouble != row.state.trouble:
            with self.editing() as state:
                state.trouble = trouble

    def _note_end(self, breaker: Breaker) -> None:
        if self._guard:
            breaker.end(self.journal.signals.head(), self.clock.now())

    def _tell(
        self, signal_type: str, summary: str, data: dict[str, object], attention: Attention = Attention.WAKE
    ) -> None:
        self.raise_notice(signal_type, summary, {"consumer": self.name} | data, attention)
