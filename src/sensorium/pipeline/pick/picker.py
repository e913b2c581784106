"""Turns what a sensor hands over into readings for the gate.

Material is first sifted by the steps that need no memory (`item_steps.py`). What is left passes the list in
`stages.py`. The stages' memory is a set of rows, which are stored in one commit with the gate's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.model.material import Material
from sensorium.model.readings import Reading
from sensorium.model.text import Masker
from sensorium.pipeline.pick.blindness import Blindness, Flags
from sensorium.pipeline.pick.settings import LIMITS, PICKS, PickSettings
from sensorium.pipeline.pick.sifted import Sifted
from sensorium.pipeline.pick.sifting import Sifter
from sensorium.pipeline.pick.stage import ROW_PREFIX, PickRun, rows_under
from sensorium.pipeline.pick.stages import STAGES

_FLAG = f"{ROW_PREFIX}flag:"
_HAS_VALUES = "values"


@dataclass(slots=True)
class Picked:
    """The readings that one run's material gave."""

    readings: list[Reading]
    error: str
    """Why the sensor cannot see what it was asked to watch."""


class Picker:
    """One sensor's picking stages, with their memory."""

    def __init__(
        self,
        settings: PickSettings,
        saved: Mapping[str, Any],
        sources: Sequence[str] = (),
        *,
        tracing: bool = False,
    ) -> None:
        """`saved` is all that `take_changes` gave, merged. `sources` has the keys of a list of sources."""
        self.is_needed = bool(sources) or settings.is_given(*PICKS, "match", "exclude", "where", "per")
        """False if finished readings would all pass as they are."""
        self._sifter = Sifter(settings, tracing=tracing)
        self._stages = [
            stage(settings, saved, sources) for stage in STAGES if stage.is_used(settings, sources)
        ]
        self._flags = Flags(rows_under(saved, _FLAG))
        can_fail = self.is_needed or settings.is_given(*LIMITS)
        self._blindness = Blindness(settings, self._flags, can_fail=can_fail)

    def sift(self, materials: Sequence[Material], masker: Masker, source: str = "") -> Sifted:
        """The first half of picking. It may run in a thread."""
        has_values = _HAS_VALUES in self._flags
        return self._sifter.sift(materials, masker, source, has_values, self._blindness.unseen_fields)

    def may_be_slow(self, materials: Sequence[Material]) -> bool:
        """Whether `sift` could take long enough to be worth a thread."""
        return self._sifter.may_be_slow(materials)

    async def prepare(self, sifted: Sifted) -> None:
        """Let each stage await what it needs for this run, between the two halves."""
        for stage in self._stages:
            await stage.prepare(sifted)

    def finish(self, sifted: Sifted, now: float, source: str, since: float) -> Picked:
        """The second half of picking: put what was sifted through the stages."""
        error = self._blindness.judge(sifted, source)
        has_first_value = sifted.has_values and self.is_needed and self._flags.add(_HAS_VALUES)
        run = PickRun(sifted, source, since, now, has_first_value)
        items: list[Any] = sifted.kept
        for stage in self._stages:
            stage.begin(run)
            passed: list[Any] = []
            for item in items:
                if not isinstance(item, stage.TAKES):
                    passed.append(item)
                    continue
                try:
                    passed += stage.take(item, run)
                except BadInput as unreadable:
                    error = error or str(unreadable)
            passed += stage.end(run)
            items = passed
        return Picked(items, error)

    def is_blind(self, source: str) -> bool:
        """Whether it could not read its last lines, and no run has since shown that it can."""
        return self._blindness.is_blind(source)

    @property
    def next_call(self) -> float | None:
        """When to call `due`, if no run comes before."""
        return min((due for stage in self._stages if (due := stage.next_call) is not None), default=None)

    @property
    def latest_time(self) -> float:
        """The latest time in what the stages remember."""
        return max(stage.latest_time for stage in self._stages)

    def due(self, now: float) -> list[Reading]:
        """The readings that time alone has brought."""
        return [reading for stage in self._stages for reading in stage.due(now)]

    def take_changes(self) -> dict[str, Any | None]:
        """The rows that changed since the last take, with None for one to delete."""
        changes: dict[str, Any | None] = {_FLAG + flag: True for flag in self._flags.take_new()}
        for stage in self._stages:
            for name, row in stage.take_changes().items():
                changes[stage.PREFIX + name] = row
        return changes
