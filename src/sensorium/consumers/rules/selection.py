"""Choosing a wake: when it is due, and which of the pending signals it holds. `replay` runs this too.

A listener gets the best ten lines, and the rest are counted. A delivery that a model or a person reads gets
the same with more room, except that no fact is left to the count. A program gets every signal, in order.
"""

from array import array
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import TYPE_CHECKING, NamedTuple, Protocol

from sensorium.consumers.rules.governor import Governor, Usage, sender_of
from sensorium.consumers.rules.queues import Listed, OrderedQueue, RankedQueue
from sensorium.model.durations import show_duration
from sensorium.model.filters import Envelope, Filter
from sensorium.model.patterns import Pattern
from sensorium.model.signals import FAILED, MAX_SUMMARY_CHARS, MET, Attention, Signal
from sensorium.model.text import cut
from sensorium.model.wakes import MAX_LISTED, MAX_WAKE_CHARS, Wake, age_of, line

if TYPE_CHECKING:
    from sensorium.model.governor_settings import GovernorSettings

_LAST_LINE_CHARS = 80


@dataclass(frozen=True)
class Room:
    """How much one wake can hold. A signal that is larger than all of it goes alone."""

    signals: int
    size: float = float("inf")
    measure: Callable[[Signal], int] | None = None
    """How much of `size` a signal takes."""


LISTENER_ROOM = Room(MAX_LISTED, MAX_WAKE_CHARS - _LAST_LINE_CHARS, lambda signal: len(line(signal)) + 1)


@dataclass(frozen=True)
class Subscription:
    """What a consumer gets, in what form, and how often."""

    filter: Filter
    governor: "GovernorSettings | None" = None
    batch: int | None = None
    """Every signal, unmerged and in order, this many at a time. None ranks and folds them."""
    prompt: bool = False
    """An `inform` signal starts a wake, instead of waiting to join one."""
    prompt_types: tuple[str, ...] = ()
    """Without `prompt`: the type patterns for which that holds."""
    room: Room | None = None
    gather: float = 0.0
    """How long a signal waits for others of the same cause."""
    acts: bool = False
    """Its wakes start work: urgent signals go first in a batch, and no fact is only counted."""


@dataclass(frozen=True)
class NotDue:
    """No wake is due. Check again when a signal arrives, or at `until`."""

    until: float | None = None
    reason: str = ""
    """Why pending signals wait, if any do."""
    throttled: bool = False
    """The governor has just begun to hold wakes for the hour or the day."""
    out_of_budget: bool = False
    """The hour's or the day's budget holds the wake, and not only the cooldown or the rate window."""


class Choice(NamedTuple):
    """A wake, and what it means for the pending signals."""

    wake: Wake
    taken: Sequence[int]
    """The sequences that it lists or counts."""
    left: Sequence[int]
    """The sequences that wait for a later wake."""
    senders: Collection[str]
    """Whose share of the budget it uses."""
    first: list[int]
    """The sequences in the order in which to try them, where that is not the journal's."""


class SensorLookup(Protocol):
    """What a selection asks about sensors. The journal answers, or a replay."""

    def any_retired(self, sensors: Collection[tuple[str, str]]) -> bool:
        """Whether one of these, by scope and name, has given its last signal, as `once` and `until` do."""

    def has_ended(self, signal: Signal) -> bool:
        """Whether the condition or failure that this signal reports is over."""


class Selection:
    """The signals that are pending for one consumer. Add them in journal order."""

    def __init__(self, subscription: Subscription, governor: Governor, now: float) -> None:
        self._subscription = subscription
        self._governor = governor
        self._began = now
        self._room = subscription.room or (Room(subscription.batch) if subscription.batch else LISTENER_ROOM)
        self._prompt_patterns = [Pattern(text) for text in subscription.prompt_types]
        self._queue = (
            OrderedQueue(self._room.signals, subscription.acts, governed=bool(subscription.governor))
            if subscription.batch
            else RankedQueue(self._room.signals, subscription.acts)
        )
        self.sequences = array("q")
        self._origins: dict[Hashable, tuple[Usage, bool]] = {}
        """The result of `_register` for each origin, cached because a flood has few origins."""
        self._first_usage: dict[str, Usage] = {}
        """Each sender's usage at its first signal, kept so that its later signals cannot overtake it."""
        self._usage: dict[str, Usage] = {}
        """The same, for the senders with a signal that starts a wake."""
        self._sensors: set[tuple[str, str]] = set()
        self._oldest = float("inf")
        self._prompted = False

    def add(self, envelope: Envelope) -> None:
        """Add the next pending signal."""
        signal = envelope.signal
        self.sequences.append(signal.sequence)
        origin = signal.source, signal.type, signal.attention, signal.node, envelope.scope
        if (known := self._origins.get(origin)) is None:
            known = self._origins[origin] = self._register(envelope)
        usage, starts_wake = known
        if starts_wake and signal.time < self._oldest:
            self._oldest = signal.time
        self._queue.add(signal, usage)

    @property
    def attention(self) -> Attention | None:
        """The highest attention among the pending signals."""
        return self._queue.attention

    @property
    def starts_wake(self) -> bool:
        """Whether any pending signal asks for a wake, rather than only joining one."""
        return (attention := self.attention) is not None and (attention.wakes or self._prompted)

    @property
    def usage(self) -> Usage:
        """The budget usage of the quietest sender."""
        return min(self._usage.values(), default=Usage.NOISY)

    def wait(self, governor: Governor, now: float, sensors: SensorLookup) -> NotDue | None:
        """Why no wake may leave now, or None if one may."""
        if not (attention := self.attention) or not self.starts_wake:
            return NotDue()
        # A signal with a time in the future, as after the clock was set back, is not waited for.
        gathering = self._oldest <= now < self._oldest + (gather := self._subscription.gather)
        gathering &= attention is not Attention.URGENT
        is_held = gathering or not governor.peek(now, attention, self.usage).open
        awaited = is_held and bool(self._sensors) and sensors.any_retired(self._sensors)
        admission = governor.admit(attention, now, self.usage, awaited=awaited)
        if not admission.open:
            return NotDue(admission.until, admission.reason, admission.throttled, admission.out_of_budget)
        if gathering and not awaited:
            return NotDue(self._oldest + gather, f"it gathers signals for {show_duration(gather)}")
        return None

    def choose(
        self, now: float, sensors: SensorLookup, *, most: int = 0, first: Sequence[int] = ()
    ) -> Choice:
        """The wake that would leave now, of at most `most` lines, starting with the sequences `first`."""
        limit = min(most or self._room.signals, self._room.signals)
        places = {sequence: at for at, sequence in enumerate(first)}
        if isinstance(queue := self._queue, OrderedQueue):
            return self._batch(queue, now, limit, places)
        return self._digest(queue, now, limit, places, sensors)

    def _batch(self, queue: OrderedQueue, now: float, limit: int, places: dict[int, int]) -> Choice:
        signals = queue.next_signals()
        if places:
            signals.sort(key=lambda signal: places.get(signal.sequence, len(places)))
        signals = queue.arranged(signals[: self._fitting(signals[:limit], now)])
        order = [signal.sequence for signal in signals]
        taken = sorted(order)
        wake = Wake(now, tuple(signals), 0, frozenset(order), self.attention is Attention.URGENT)
        senders = self._usage.keys() & map(sender_of, signals) if self._subscription.governor else ()
        return Choice(wake, taken, self._left(wake.covered), senders, [] if order == taken else order)

    def _digest(
        self, queue: RankedQueue, now: float, limit: int, places: dict[int, int], sensors: SensorLookup
    ) -> Choice:
        ranked = queue.ranked(self._governor, self._usage)
        ranked.sort(key=lambda each: places.get(each[0].latest.sequence, len(places)))
        listed = [
            Listed(_marked_if_ended(each.signal(), sensors), each.covered, told)
            for each, told in ranked[:limit]
        ]
        del listed[self._fitting([each.signal for each in listed], now) :]
        covered = frozenset(chain.from_iterable(each.covered for each in listed))
        # After a failure a part of the lines is tried alone, and the rest must not be counted with it.
        counted = set(queue.countable) - covered if limit == self._room.signals else set()
        signals = queue.arranged(listed, bool(counted))
        wake = Wake(now, signals, len(counted), covered, self.attention is Attention.URGENT)
        taken = covered | counted
        order = [each.signal.sequence for each in listed]
        return Choice(wake, sorted(taken), self._left(taken), list(self._usage), order)

    def _fitting(self, signals: Sequence[Signal], now: float) -> int:
        """How many of these the room has space for."""
        if not (measure := self._room.measure):
            return len(signals)
        totals = enumerate(accumulate(measure(signal) + len(age_of(signal, now)) for signal in signals))
        return next((max(count, 1) for count, total in totals if total > self._room.size), len(signals))

    def _left(self, taken: frozenset[int]) -> list[int]:
        return (
            []
            if len(taken) == len(self.sequences)
            else [each for each in self.sequences if each not in taken]
        )

    def _register(self, envelope: Envelope) -> tuple[Usage, bool]:
        """Record the first signal of an origin. Return its sender's usage, and whether it starts a wake."""
        signal = envelope.signal
        sender = sender_of(signal)
        usage = self._governor.usage_of(sender, max(self._began, signal.time))
        usage = self._first_usage.setdefault(sender, usage)
        if starts_wake := signal.attention.wakes or self._prompts(signal):
            self._prompted |= not signal.attention.wakes
            self._usage.setdefault(sender, usage)
            if signal.source.startswith("/sensor/") and not signal.remote:
                self._sensors.add((envelope.scope, signal.sensor))
        return usage, starts_wake

    def _prompts(self, signal: Signal) -> bool:
        return self._subscription.prompt or any(each.matches(signal.type) for each in self._prompt_patterns)


def _marked_if_ended(signal: Signal, sensors: SensorLookup) -> Signal:
    """The signal, marked as cleared if its problem is over and no line of the wake says so."""
    if signal.type not in (MET, FAILED) or not sensors.has_ended(signal):
        return signal
    remark = " (cleared since)" if signal.type == MET else " (recovered since)"
    return replace(signal, summary=cut(signal.summary, MAX_SUMMARY_CHARS - 100) + remark)
