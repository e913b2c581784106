"""The two orders in which pending signals get into a wake: journal order, or ranked by importance."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, zip_longest
from typing import NamedTuple

from sensorium.consumers.rules.backlog import Backlog, Line, topic_of
from sensorium.consumers.rules.governor import Governor, Usage, sender_of
from sensorium.model.signals import CHANGED, CLEARED, FAILED, HEARTBEAT, MET, RECOVERED, Attention, Signal

_STATES = frozenset({MET, CLEARED, FAILED, RECOVERED})
_NOT_FACTS = _STATES | {CHANGED, HEARTBEAT}
_NEWS_PER_FACT = 4
"""While both wait, a fact gets one line for this many of news, so that endless news starves no work."""
_LAST = Usage.NOISY + len(Usage)
"""The lowest precedence: that of every line but a sender's best."""
_FIRST_OF_QUIET = 10
"""This many signals of a quiet source get room in a program's batch before any flood does."""
_MAX_KEPT = 10_000
"""The most signals that a queue keeps in memory beside those of the next wake."""

Candidate = tuple[Line, bool]
"""A line, and whether the consumer has been told of its kind before."""


class Listed(NamedTuple):
    """A line that a wake has room for."""

    signal: Signal
    covered: Sequence[int]
    told: bool


class OrderedQueue:
    """The queue for a program: every signal, unmerged and in order.

    With `acts`, urgent signals go first. If it is also `governed` and a batch has no room for all, the first
    few signals of each quiet source get room first, and noisy senders last.
    """

    def __init__(self, room: int, acts: bool, *, governed: bool) -> None:
        self._room = room
        self._acts = acts
        self._shares_room = acts and governed
        self._first_of_source: dict[tuple[str, str], list[Signal] | None] = {}
        """The first few signals of each source, or None for one that was not quiet."""
        self.attention: Attention | None = None
        self._urgent: dict[int, Signal] = {}
        self._others: dict[bool, list[Signal]] = {False: [], True: []}
        """The other signals, keyed by whether they give way in a full batch."""
        self._states: defaultdict[object, list[Signal]] = defaultdict(list)
        self._states_kept = 0

    def add(self, signal: Signal, usage: Usage) -> None:
        if (
            signal.attention is not self.attention
            and signal.attention.rank > (self.attention or Attention.LOG).rank
        ):
            self.attention = signal.attention
        if self._acts and signal.attention is Attention.URGENT:
            # If an earlier "cleared" arrived after it, the program would be left with the wrong state.
            for each in (*self._states.pop(topic_of(signal), ()), signal):
                if len(self._urgent) < self._room:
                    self._urgent[each.sequence] = each
            return
        if self._shares_room:
            source = signal.node, signal.source
            first = self._first_of_source.setdefault(source, [] if usage is Usage.QUIET else None)
            if first is not None and len(first) < _FIRST_OF_QUIET:
                first.append(signal)
        if len(others := self._others[self._acts and usage is Usage.NOISY]) < self._room:
            others.append(signal)
        if self._acts and signal.type in _STATES and self._states_kept < _MAX_KEPT:
            self._states[topic_of(signal)].append(signal)
            self._states_kept += 1

    def next_signals(self) -> list[Signal]:
        """Enough for a batch, in the order in which they get its room."""
        quiet = _round_robin(filter(None, self._first_of_source.values()))
        signals = chain(self._urgent.values(), quiet, *self._others.values())
        return list({each.sequence: each for each in signals}.values())

    def arranged(self, signals: list[Signal]) -> list[Signal]:
        """A batch in the order in which the program gets it."""
        if not self._acts:
            return signals
        return sorted(signals, key=lambda each: (each.sequence not in self._urgent, each.sequence))


class RankedQueue:
    """The queue for a model or a person: folded lines in order of rank, and a count of the rest.

    With `acts`, facts are work. They are never only counted, and take turns behind the other signals.
    """

    def __init__(self, room: int, acts: bool) -> None:
        self._room = room
        self._acts = acts
        self._backlog = Backlog(room)
        self._facts: dict[Attention, dict[str, list[Signal]]] = {}
        self._facts_kept = 0
        self.countable = array("q")
        """The sequences that a wake may count in place of listing them."""

    @property
    def attention(self) -> Attention | None:
        asked = filter(None, [self._backlog.attention, *self._facts])
        return max(asked, key=lambda attention: attention.rank, default=None)

    def add(self, signal: Signal, usage: Usage) -> None:
        if not self._is_work(signal):
            self._backlog.add(signal)
            self.countable.append(signal.sequence)
            return
        facts = self._facts.setdefault(signal.attention, {}).setdefault(sender_of(signal), [])
        if not facts or (len(facts) < self._room and self._facts_kept < _MAX_KEPT):
            facts.append(signal)
            self._facts_kept += 1

    def ranked(self, governor: Governor, usage: Mapping[str, Usage]) -> list[Candidate]:
        """Every line, in the order in which they get room. `usage` is by sender."""
        places: defaultdict[Attention, count[int]] = defaultdict(count)
        merged = [(next(places[each[0].attention]), each) for each in self._backlog.ranked(governor.has_told)]
        for by_sender in self._facts.values():
            interleaved = _round_robin(by_sender.values())
            merged += [
                (at * _NEWS_PER_FACT, (Line.of(fact), False)) for at, fact in enumerate(interleaved, 1)
            ]
        merged.sort(key=lambda pair: (-pair[1][0].attention.rank, pair[0]))
        unlisted = dict(usage)

        def precedence(candidate: Candidate) -> tuple[int, int]:
            """A sort key. A sender's best line moves up if it is new, or its sender quiet or calm."""
            line, told = candidate
            used = unlisted.pop(sender_of(line.latest), None)
            is_news = not told or (used is Usage.CALM and line.latest.type != CHANGED)
            ahead = _LAST if used is None else used if is_news or used is Usage.QUIET else used + len(Usage)
            return -line.attention.rank, min(ahead, _LAST)

        return sorted((each for _, each in merged), key=precedence)

    def arranged(self, listed: list[Listed], counted: bool) -> tuple[Signal, ...]:
        """Order a wake's lines: by attention, then in journal order unless some are left out."""

        def sort_key(each: Listed) -> tuple[int, bool, int]:
            later = self._is_work(each.signal) if self._acts else counted and each.told
            return -each.signal.attention.rank, later, each.signal.sequence

        return tuple(each.signal for each in sorted(listed, key=sort_key))

    def _is_work(self, signal: Signal) -> bool:
        return self._acts and signal.type not in _NOT_FACTS


def _round_robin(lists: Iterable[list[Signal]]) -> Iterator[Signal]:
    """The first signal of each list, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*lists)))
