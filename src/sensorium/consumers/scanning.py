"""Reading a consumer's pending signals from the journal, through its filter and its routing stages.

What has been read is kept between looks, so that a consumer which waits reads each signal only once.
"""

import heapq
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from math import inf

from sensorium.consumers.rules.governor import Governor
from sensorium.consumers.rules.routing import Hold, Route, Skip, Stage, route_page
from sensorium.consumers.rules.selection import Selection, Subscription
from sensorium.consumers.store import ConsumerRow, ConsumerStore
from sensorium.journal import Journal
from sensorium.journal.database import CONTROL_VERSION
from sensorium.journal.signals import PAGE
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome
from sensorium.model.signals import Attention

_MANY_HOLDS = 1000
_REST_PER_HOLD = 0.002
_MAX_REST_SECONDS = 60.0


@dataclass
class Scan:
    """What has been read and routed so far."""

    basis: Hashable
    """All that it depends on beside the consumer's position. When either changes, it starts again."""
    position: int
    selection: Selection
    through: int
    """The last sequence that was read."""
    began: float
    versions: Hashable
    """Those of the stages. When one changes, it starts again as soon as it has rested."""
    holds: int = 0
    held_until: float = inf
    """The earliest end of a hold."""
    may_be_stale: bool = False
    """It holds signals from an earlier look, which a stage or another reader may have taken since."""
    unstored: dict[int, Hold | Skip | None] = field(default_factory=dict)
    """The routes that differ from their receipts. None stands for a hold that has ended."""

    @property
    def rests_until(self) -> float:
        """With many signals held, each new start reads them all, so starts are spaced in proportion."""
        rest = min(self.holds * _REST_PER_HOLD, _MAX_REST_SECONDS) if self.holds > _MANY_HOLDS else 0.0
        return self.began + rest

    @property
    def restarts_at(self) -> float:
        return max(self.held_until, self.rests_until)

    def add(self, page: list[Envelope], routes: list[Route], held: dict[int, str]) -> None:
        """`held` has the reasons that are stored."""
        for envelope, route in zip(page, routes, strict=True):
            sequence = envelope.signal.sequence
            if isinstance(route, Envelope):
                self.selection.add(route)
                if sequence in held:
                    self.unstored[sequence] = None
                continue
            if isinstance(route, Hold):
                self.holds += 1
                self.held_until = min(self.held_until, route.until or inf)
            if isinstance(route, Skip) or held.get(sequence) != route.reason:
                self.unstored[sequence] = route


class Scanner:
    """Reads for one consumer, and writes nothing."""

    def __init__(self, journal: Journal, stages: Sequence[Stage]) -> None:
        self._journal = journal
        self._stages = stages
        self._kept: Scan | None = None
        self._no_urgent_through: int | None = None

    def keep(self, scan: Scan | None) -> None:
        """Have the next `read` go on from this scan or, with None, start again."""
        self._kept = scan

    def read(self, row: ConsumerRow, subscription: Subscription, now: float) -> Scan:
        head = self._journal.signals.head()
        versions = tuple(stage.version(now) for stage in self._stages)
        # The count of wakes shows when another reader under this name has had one.
        basis = subscription, self._journal.counters()[CONTROL_VERSION], row.wakes
        scan, self._kept = self._kept, None
        # Others may be given old signals at any time, so a new listener's scan cannot be kept.
        is_current = (
            scan and (scan.basis, scan.position) == (basis, row.position) and row.position >= row.start
        )
        if scan and scan.versions != versions:
            scan.held_until = -inf
            is_current = is_current and not any(stage.free for stage in self._stages)
        if scan and is_current and scan.began <= now < scan.restarts_at:
            held: dict[int, str] = {}
            envelopes = self._ahead(row, scan.through, head)
            if pending := scan.selection.sequences:
                is_constant = all(stage.constant for stage in self._stages)
                scan.may_be_stale = pending[0] <= row.position or not is_constant
            # A new signal must not overtake those whose hold has ended during the rest.
            scan.may_be_stale |= scan.held_until <= now
        else:
            selection = Selection(subscription, Governor(subscription.governor, row.state.governor), now)
            scan = Scan(basis, row.position, selection, row.position, now, versions)
            held = ConsumerStore(self._journal).holds(row.id)
            envelopes = chain(self._behind(row, bool(held)), self._ahead(row, row.position, head))
        # With no budget to share and nothing urgent, what lies behind a full batch cannot change the wake.
        reads_all = subscription.governor or (subscription.acts and self.may_hold_urgent(head))
        enough = 0 if reads_all else subscription.batch or 0
        scan.through = head
        while page := list(islice(envelopes, min(enough or PAGE, PAGE))):
            scan.add(page, route_page(self._stages, page, now), held)
            if 0 < enough <= len(scan.selection.sequences) and scan.selection.starts_wake:
                scan.through = max(row.position, page[-1].signal.sequence)
                scan.basis = None
                break
        if not enough and scan.selection.attention is not Attention.URGENT:
            self._no_urgent_through = head
        return scan

    def may_hold_urgent(self, head: int) -> bool:
        """False if no urgent signal up to `head` is pending, which is found without reading the backlog."""
        after = self._no_urgent_through
        unknown = after is None or (head > after and ConsumerStore(self._journal).any_urgent(after, head))
        self._no_urgent_through = None if unknown else head
        return unknown

    def _behind(self, row: ConsumerRow, any_held: bool) -> Iterator[Envelope]:
        """The pending and held signals that the consumer's position has passed, in order."""
        outcomes = (Outcome.AGAIN, Outcome.HELD) if any_held else (Outcome.AGAIN,)
        streams = (ConsumerStore(self._journal).with_outcome(row.id, outcome) for outcome in outcomes)
        return heapq.merge(*streams, key=lambda envelope: envelope.signal.sequence)

    def _ahead(self, row: ConsumerRow, after: int, through: int) -> Iterator[Envelope]:
        """The signals for it in this stretch of the journal."""
        heard = ConsumerStore(self._journal).heard(after, row.start) if after < row.start else ()
        for envelope in self._journal.signals.between(after, through, row.id):
            if row.filter.admits(envelope) and envelope.signal.sequence not in heard:
                yield envelope
