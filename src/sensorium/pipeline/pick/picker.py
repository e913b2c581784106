"""Turns what a sensor hands over into readings for the gate.

Material is first sifted by the stages that need no memory (`stages.py`). What is left passes those that
remember: `each` keeps the new items, `per` counts, and lines that remain become changes by their templates.
Their memory is a set of rows, which are stored in one commit with the gate's.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.model.material import Gives, Lines, Material
from sensorium.model.readings import Change, Condition, Reading, Value
from sensorium.model.signals import Signal
from sensorium.model.text import Masker, cut
from sensorium.pipeline.gate.numbers import read_number
from sensorium.pipeline.logs.grouping import LineGrouper
from sensorium.pipeline.pick.blindness import Blindness, Flags
from sensorium.pipeline.pick.rates import Rates
from sensorium.pipeline.pick.seen import Seen
from sensorium.pipeline.pick.settings import LIMITS, PICKS, PickSettings
from sensorium.pipeline.pick.sifting import Event, Listing, Sifted, Sifter

ROW_PREFIX = "pick:"
TEMPLATE_PREFIX = f"{ROW_PREFIX}template:"

_SEEN, _RATE, _FLAG = (f"{ROW_PREFIX}{name}:" for name in ("seen", "rate", "flag"))
_HAS_VALUES = "values"
_SEPARATOR = ": "


@dataclass(slots=True)
class Picked:
    """What one run's material came to."""

    readings: list[Reading] = field(default_factory=list)
    error: str = ""
    """Why the sensor cannot see what it was asked to watch."""


class Picker:
    """One sensor's picking stages, with their memory."""

    def __init__(
        self,
        settings: PickSettings,
        saved: Mapping[str, Any],
        sources: Sequence[str] = (),
        known_changes: Set[str] = frozenset(),
        *,
        tracing: bool = False,
    ) -> None:
        """`saved` is all that `take_changes` gave, merged. `sources` has the keys of a list of sources.

        `known_changes` has the keys of the changes that the gate knows, which lines then keep.
        """
        self._known_changes = known_changes
        self._settings = settings
        self._saved = saved
        self._sources = sources
        self.is_needed = bool(sources) or settings.is_given(*PICKS, "match", "exclude", "where", "per")
        """False if finished readings would all pass as they are."""
        self._sifter = Sifter(settings, tracing=tracing)
        self._seen = Seen(_rows(saved, _SEEN))
        self._rates = Rates(settings, _rows(saved, _RATE)) if settings.is_given("per") else None
        self._grouper: LineGrouper | None = None
        self._flags = Flags(_rows(saved, _FLAG))
        can_fail = self.is_needed or settings.is_given(*LIMITS)
        self._blindness = Blindness(settings, self._flags, can_fail=can_fail)
        self._waited_for: dict[str, Condition | None] = dict.fromkeys(sources)

    def sift(self, materials: Sequence[Material], masker: Masker, source: str = "") -> Sifted:
        """The first half of picking. It may run in a thread."""
        has_values = _HAS_VALUES in self._flags
        return self._sifter.sift(materials, masker, source, has_values, self._blindness.unseen_fields)

    def may_be_slow(self, materials: Sequence[Material]) -> bool:
        """Whether `sift` could take long enough to be worth a thread."""
        return self._sifter.may_be_slow(materials)

    def finish(self, sifted: Sifted, now: float, source: str = "", since: float | None = None) -> Picked:
        """The second half of picking. `since` is the start of the downtime in which this run's news came."""
        since = now if since is None else min(since, now)
        picked = Picked(error=self._blindness.judge(sifted, source))
        if sifted.has_values and self.is_needed and self._flags.add(_HAS_VALUES) and self._rates:
            self._rates.forget(source)
        for kept in sifted.kept:
            try:
                picked.readings += self._readings(kept, sifted, since, now, source)
            except BadInput as error:
                picked.error = picked.error or str(error)
        if self._rates:
            if self._counts_events(sifted):
                self._rates.count(source, 0, now, now)
            counts = self._rates.values(now)
            picked.readings += counts
            for value in counts:
                sifted.note("per", f"{value.message}: {value.value}")
        return picked

    def is_blind(self, source: str) -> bool:
        """Whether it could not read its last lines, and no run has since shown that it can."""
        return self._blindness.is_blind(source)

    @property
    def next_call(self) -> float | None:
        """When to call `due`, if no run comes before."""
        return self._rates.next_call if self._rates else None

    @property
    def latest_time(self) -> float:
        """The latest time in what the stages remember."""
        return self._rates.latest_time if self._rates else -math.inf

    def due(self, now: float) -> list[Value]:
        """The counts that time alone has changed."""
        return self._rates.values(now) if self._rates else []

    def take_changes(self) -> dict[str, Any | None]:
        """The rows that changed since the last take, with None for one to delete."""
        changes: dict[str, Any | None] = {_FLAG + flag: True for flag in self._flags.take_new()}
        for prefix, part in ((_SEEN, self._seen), (_RATE, self._rates), (TEMPLATE_PREFIX, self._grouper)):
            if part is not None:
                changes |= {prefix + name: row for name, row in part.take_changes().items()}
        return changes

    def _readings(
        self, kept: Material | Listing | Event, sifted: Sifted, since: float, now: float, source: str
    ) -> Iterator[Reading]:
        if isinstance(kept, Lines):
            yield from self._from_lines(kept, since, now, source)
        elif isinstance(kept, Listing):
            key = _joined(source, kept.key)
            new = [kept.facts[name] for name in self._seen.new_in_list(key or "", kept.facts)]
            sifted.note("each", f"{len(new):,} new; those at the first poll are silent")
            if not self._rates:
                yield from (replace(fact, subject=key) for fact in new)
            elif new:
                self._rates.count(source, len(new), since, now, new[-1].summary)
        elif isinstance(kept, Event):
            if kept.fact_id and not self._seen.is_new_fact(kept.fact_id):
                return
            if isinstance(event := kept.reading, Value):
                yield from self._readings(event, sifted, since, now, source)
            elif self._rates:
                count, text = (
                    (1, event.summary) if isinstance(event, Signal) else (event.count, event.message)
                )
                self._rates.count(source, count, since, now, cut(text, 400))
        elif isinstance(kept, Value) and self._rates:
            number = read_number(kept.value) if isinstance(kept.value, str) else kept.value
            key = _joined(source, kept.key)
            self._rates.read_counter(
                key or "", number, since, now, kept.message or self._settings.measured(key)
            )
        elif isinstance(kept, Condition) and source and self._settings.is_given("until"):
            yield from self._of_all_sources(kept, source)
        elif isinstance(kept, Signal):
            yield replace(kept, subject=source) if source and not kept.subject else kept
        elif isinstance(kept, Change | Condition | Value):
            yield replace(kept, key=_joined(source, kept.key)) if source else kept

    def _from_lines(self, lines: Lines, since: float, now: float, source: str) -> list[Change]:
        if self._rates:
            last = cut(lines.entries[-1], 400) if lines.entries else ""
            self._rates.count(source, len(lines.entries), since, now, last, lines.origin)
            return []
        if not lines.entries:
            return []
        if self._grouper is None:
            self._grouper = LineGrouper(_rows(self._saved, TEMPLATE_PREFIX), self._known_changes)
        changes = self._grouper.changes(replace(lines, origin=lines.origin or source))
        if prefix := _joined(source, lines.key):
            return [replace(change, key=_joined(prefix, change.key)) for change in changes]
        return changes

    def _of_all_sources(self, condition: Condition, source: str) -> list[Condition]:
        """One condition for all sources of a list, since `until` waits for every one."""
        self._waited_for[source] = condition
        known = [each for each in self._waited_for.values() if each]
        if failing := next((each for each in known if each.met), None):
            return [failing]
        if len(known) < len(self._waited_for):
            return []
        return [Condition(False, "; ".join(each.message for each in known))]

    def _counts_events(self, sifted: Sifted) -> bool:
        """Whether there is a count even while nothing comes, which there is not for a counter."""
        settings = self._settings
        if settings.is_given("each"):
            return True
        has_events = bool(settings.gives() & (Gives.LINES | Gives.FACTS))
        return has_events and not (sifted.has_values or settings.is_given("select", "extract", "css"))


def belongs_to(key: str | None, source: str) -> bool:
    """Whether a key is one that this source of a list gives."""
    return key is not None and (key == source or key.startswith(source + _SEPARATOR))


def _joined(outer: str, inner: str | None) -> str | None:
    return f"{outer}{_SEPARATOR}{inner}" if outer and inner else outer or inner


def _rows(saved: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): row for name, row in saved.items() if name.startswith(prefix)}
