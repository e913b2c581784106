"""The picking stages. `STAGES`, at the end, gives their order."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from sensorium.model.material import Gives, Lines
from sensorium.model.readings import Change, Condition, Reading, Value
from sensorium.model.signals import Signal
from sensorium.model.text import cut
from sensorium.pipeline.gate.numbers import read_number
from sensorium.pipeline.logs.grouping import LineGrouper
from sensorium.pipeline.pick.rates import Rates
from sensorium.pipeline.pick.seen import Seen
from sensorium.pipeline.pick.sifted import Listing, Occurrence
from sensorium.pipeline.pick.stage import ROW_PREFIX, PickRun, PickStage, joined_key, rows_under

if TYPE_CHECKING:
    from sensorium.pipeline.pick.settings import PickSettings

_UNPICKED = Gives.CHANGES | Gives.CONDITIONS
_LAST_TEXT_CHARS = 400


class Amount(NamedTuple):
    """A number of new facts or changes for `per` to count, with the text of the last."""

    number: int
    last_text: str


class KeepNew(PickStage):
    """Keeps the items of a list, and the facts with an id, that have not been seen before."""

    TAKES = (Listing, Occurrence)
    PREFIX = f"{ROW_PREFIX}seen:"

    def __init__(self, settings: PickSettings, saved: Mapping[str, Any], sources: Sequence[str]) -> None:
        self._seen = Seen(rows_under(saved, self.PREFIX))
        self._counts = settings.is_given("per")

    @staticmethod
    def is_used(settings: PickSettings, sources: Sequence[str]) -> bool:
        return settings.is_given("each", "per", "select", "extract", "css")

    @staticmethod
    def gives(forms: Gives, given: Collection[str]) -> Gives:
        return forms & _UNPICKED | Gives.FACTS if "each" in given and Gives.DOCUMENTS in forms else forms

    def take(self, item: Listing | Occurrence, run: PickRun) -> Iterator[Reading | Amount]:
        if isinstance(item, Listing):
            key = joined_key(run.source, item.key)
            new = [item.facts[name] for name in self._seen.new_in_list(key or "", item.facts)]
            run.sifted.note("each", f"{len(new):,} new; those at the first poll are silent")
            if not self._counts:
                yield from (replace(fact, subject=key) for fact in new)
            elif new:
                yield Amount(len(new), new[-1].summary)
        elif not item.fact_id or self._seen.is_new_fact(item.fact_id):
            if isinstance(reading := item.reading, Value):
                yield reading
            elif isinstance(reading, Signal):
                yield Amount(1, cut(reading.summary, _LAST_TEXT_CHARS))
            else:
                yield Amount(reading.count, cut(reading.message, _LAST_TEXT_CHARS))

    def take_changes(self) -> Mapping[str, Any | None]:
        return self._seen.take_changes()


class KeyBySource(PickStage):
    """Keeps the readings of a list of sources apart. With `until` their conditions become one."""

    TAKES = (Change, Condition, Signal, Value)

    def __init__(self, settings: PickSettings, saved: Mapping[str, Any], sources: Sequence[str]) -> None:
        self._waits_for_all = settings.is_given("until")
        self._conditions: dict[str, Condition | None] = dict.fromkeys(sources)

    @staticmethod
    def is_used(settings: PickSettings, sources: Sequence[str]) -> bool:
        return bool(sources)

    def take(self, item: Reading, run: PickRun) -> Sequence[Reading]:
        if not run.source:
            return [item]
        if isinstance(item, Signal):
            return [item if item.subject else replace(item, subject=run.source)]
        if isinstance(item, Condition) and self._waits_for_all:
            return self._of_all_sources(item, run.source)
        return [replace(item, key=joined_key(run.source, item.key))]

    def _of_all_sources(self, condition: Condition, source: str) -> list[Condition]:
        self._conditions[source] = condition
        known = [each for each in self._conditions.values() if each]
        if failing := next((each for each in known if each.met), None):
            return [failing]
        if len(known) < len(self._conditions):
            return []
        return [Condition(False, "; ".join(each.message for each in known))]


class Count(PickStage):
    """`per`: turns lines, facts and counters into how many came in the last while."""

    TAKES = (Lines, Amount, Value)
    PREFIX = f"{ROW_PREFIX}rate:"

    def __init__(self, settings: PickSettings, saved: Mapping[str, Any], sources: Sequence[str]) -> None:
        self._settings = settings
        self._rates = Rates(settings, rows_under(saved, self.PREFIX))

    @staticmethod
    def is_used(settings: PickSettings, sources: Sequence[str]) -> bool:
        return settings.is_given("per")

    @staticmethod
    def gives(forms: Gives, given: Collection[str]) -> Gives:
        return forms & _UNPICKED | Gives.VALUES if "per" in given and forms & ~_UNPICKED else forms

    def begin(self, run: PickRun) -> None:
        if run.has_first_value:  # It is a counter, so the count of events that was begun for it is void.
            self._rates.forget(run.source)

    def take(self, item: Lines | Amount | Value, run: PickRun) -> Sequence[Value]:
        if isinstance(item, Lines):
            last = cut(item.entries[-1], _LAST_TEXT_CHARS) if item.entries else ""
            self._rates.count(run.source, len(item.entries), run.since, run.now, last, item.origin)
        elif isinstance(item, Amount):
            self._rates.count(run.source, item.number, run.since, run.now, item.last_text)
        else:
            number = read_number(item.value) if isinstance(item.value, str) else item.value
            name = item.message or self._settings.measured(item.key)
            self._rates.read_counter(item.key or "", number, run.since, run.now, name)
        return ()

    def end(self, run: PickRun) -> list[Value]:
        if self._counts_events(run):
            self._rates.count(run.source, 0, run.now, run.now)
        counts = self._rates.values(run.now)
        for value in counts:
            run.sifted.note("per", f"{value.message}: {value.value}")
        return counts

    @property
    def next_call(self) -> float | None:
        return self._rates.next_call

    def due(self, now: float) -> list[Value]:
        return self._rates.values(now)

    @property
    def latest_time(self) -> float:
        return self._rates.latest_time

    def take_changes(self) -> Mapping[str, Any | None]:
        return self._rates.take_changes()

    def _counts_events(self, run: PickRun) -> bool:
        """Whether there is a count even while nothing comes, which there is not for a counter."""
        settings = self._settings
        if settings.is_given("each"):
            return True
        has_events = bool(settings.gives() & (Gives.LINES | Gives.FACTS))
        return has_events and not (run.sifted.has_values or settings.is_given("select", "extract", "css"))


class GroupLines(PickStage):
    """Turns the lines that remain into changes, with one key for lines that are alike."""

    TAKES = (Lines,)
    PREFIX = f"{ROW_PREFIX}template:"

    def __init__(self, settings: PickSettings, saved: Mapping[str, Any], sources: Sequence[str]) -> None:
        self._saved = saved
        self._grouper: LineGrouper | None = None

    @staticmethod
    def gives(forms: Gives, given: Collection[str]) -> Gives:
        return forms & ~Gives.LINES | Gives.CHANGES if Gives.LINES in forms else forms

    def take(self, item: Lines, run: PickRun) -> list[Change]:
        if not item.entries:
            return []
        if self._grouper is None:
            self._grouper = LineGrouper(rows_under(self._saved, self.PREFIX))
        changes = self._grouper.changes(replace(item, origin=item.origin or run.source))
        if prefix := joined_key(run.source, item.key):
            return [replace(change, key=joined_key(prefix, change.key)) for change in changes]
        return changes

    def take_changes(self) -> Mapping[str, Any | None]:
        return {} if self._grouper is None else self._grouper.take_changes()


STAGES: list[type[PickStage]] = [KeepNew, KeyBySource, Count, GroupLines]
