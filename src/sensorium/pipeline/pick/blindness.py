"""Decides when what the stages could not read shows that a sensor is blind, which fails its run.

One odd line is skipped. A source is blind if it has never had a readable line, or none for many runs.
Filtering and picking are judged apart, since a line that `where` drops says nothing about `select`.
"""

from collections import Counter

from sensorium.pipeline.pick import markup
from sensorium.pipeline.pick.expressions import FieldSearch, WhereField, fields_of_test
from sensorium.pipeline.pick.item_steps import NotFound
from sensorium.pipeline.pick.settings import PickSettings
from sensorium.pipeline.pick.sifted import Phase, Sifted

UNREADABLE_RUNS = 20
"""A source that could be read counts as blind once this many runs in a row gave nothing readable."""
ITEMS_WITHOUT_FIELDS = 200
"""A `where` that compares fields is taken to be wrong once this many items have had none of them."""


class Flags:
    """Names of what has happened at least once. Each is stored as a row when it is first raised."""

    def __init__(self, saved: dict[str, bool]) -> None:
        self._raised = set(saved)
        self._new: list[str] = []

    def __contains__(self, flag: str) -> bool:
        return flag in self._raised

    def add(self, flag: str) -> bool:
        """Raise a flag, and return whether it is new."""
        if is_new := flag not in self._raised:
            self._raised.add(flag)
            self._new.append(flag)
        return is_new

    def take_new(self) -> list[str]:
        new, self._new = self._new, []
        return new


class Blindness:
    """What each source of one sensor has shown that it can read."""

    def __init__(self, settings: PickSettings, flags: Flags, *, can_fail: bool) -> None:
        """`can_fail` says that some stage may find an item unreadable. If not, no flag is stored."""
        self._flags = flags
        self._can_fail = can_fail
        self._unreadable_runs: Counter[tuple[Phase, str]] = Counter()
        self._blind: dict[str, set[Phase]] = {}
        self._fields = fields_of_test(test) if (test := settings.shared("where")) else []
        self.unseen_fields = self._still_unseen()
        """The fields of `where` that no item has had, as long as no item has passed it."""
        self._mistakes: dict[str, str] = {}
        self._lacking = 0
        self._is_list = settings.is_given("each")
        """A list holds the same items at each poll, and they often leave out what is not so."""

    def is_blind(self, source: str) -> bool:
        """Whether it could not read its last items, and no run has since shown that it can."""
        return bool(self._blind.get(source))

    def judge(self, sifted: Sifted, source: str) -> str:
        """Why this run is a failure, or nothing."""
        blind = self._blind.setdefault(source, set())
        errors = []
        for phase in sifted.read:
            if self._can_fail:
                self._flags.add(f"{phase}:{source}")
            blind.discard(phase)
            self._unreadable_runs.pop((phase, source), None)
        if sifted.where and sifted.where.items and (mistake := self._wrong_field(sifted.where)):
            blind.add(Phase.FILTER)
            errors.append(mistake)
        for phase, error in sifted.unreadable.items():
            if phase not in sifted.read:
                self._unreadable_runs[phase, source] += not isinstance(error, NotFound)
                has_read = f"{phase}:{source}" in self._flags
                if not has_read or self._unreadable_runs[phase, source] >= UNREADABLE_RUNS:
                    blind.add(phase)
                    errors.append(str(error))
        for failure in sifted.failures:
            # An element that has held text may well be empty now.
            has_read = any(f"{phase}:{source}" in self._flags for phase in Phase)
            if not (isinstance(failure, markup.NoText) and has_read):
                errors.append(str(failure))
        return errors[0] if errors else ""

    def _wrong_field(self, found: FieldSearch) -> str:
        """What the items so far show to be wrong with `where`, or nothing."""
        for name in found.seen:
            self._flags.add(f"field:{name}")
        unseen = self.unseen_fields = self._still_unseen()
        self._mistakes |= found.mistakes
        self._lacking += found.items
        if mistake := next(filter(None, (self._mistakes.get(each.name) for each in unseen)), ""):
            return mistake
        are_all_missing = unseen and unseen == self._fields and all(each.is_compared for each in unseen)
        if are_all_missing and self._lacking >= ITEMS_WITHOUT_FIELDS and not self._is_list:
            return f"{unseen[0].never_seen}; correct it or, if it is that rare, write @.{unseen[0].name}"
        return ""

    def _still_unseen(self) -> list[WhereField]:
        return [each for each in self._fields if f"field:{each.name}" not in self._flags]
