"""The picking stages and the gate as one unit, which the runtime and `replay` both run."""

from collections.abc import Mapping, Sequence
from typing import Any

from sensorium.model.digests import digest
from sensorium.model.material import Document, Lines, Material, PickedReadings
from sensorium.model.readings import Reading
from sensorium.model.text import Masker
from sensorium.pipeline.gate import Gate, Verdict
from sensorium.pipeline.pick.picker import ROW_PREFIX, TEMPLATE_PREFIX, Picker, belongs_to
from sensorium.pipeline.pick.settings import PICKS, PickSettings

TARGET_ROW = "aim"  # As release 0.1.0 stored it.
QUESTION_ROW = "question"

_NO_SECRETS = Masker()
_RAW_TYPES = frozenset({Lines, Document})


class PickingGate:
    """One sensor's `Picker` and `Gate`, with one set of stored rows and one timer."""

    def __init__(
        self,
        settings: PickSettings,
        saved: Mapping[str, Any] | None = None,
        sources: Sequence[str] = (),
        *,
        tracing: bool = False,
    ) -> None:
        """`saved` is all that `take_changes` gave, merged. None is for one that will never be saved."""
        self._settings = settings
        self._sources = sources
        self._tracing = tracing
        self._is_saved = saved is not None
        rows = dict(saved or {})
        self._asked = {name: rows.pop(name, None) for name in (TARGET_ROW, QUESTION_ROW)}
        self._picker_rows = {name: rows.pop(name) for name in list(rows) if name.startswith(ROW_PREFIX)}
        self._changes: dict[str, Any | None] = {}
        self._gate = Gate(settings.for_gate(), rows if self._is_saved else None)
        self._known_changes = {name.partition(":")[2] for name in rows if name.startswith("change:")}
        self.picker = self._new_picker()
        self.picker_used = False
        """Until the picker has had material it has no timer and no rows to store."""
        self.picks_changed = False

    def resume(self, target: str, now: float) -> Verdict:
        """Forget what was learned under other settings. `target` is a digest of what the sensor watches.

        Another target makes all of it void. Another question about the same target makes conditions and
        values start afresh, while the errors that a log has shown stay known.
        """
        question = _question(self._settings, self._sources)
        asked = self._asked[QUESTION_ROW] or question
        rows = {TARGET_ROW: target, QUESTION_ROW: question}
        self._changes |= {name: row for name, row in rows.items() if row != self._asked[name]}
        is_new_target = self._asked[TARGET_ROW] not in (None, target)
        self.picks_changed = is_new_target or asked["picks"] != question["picks"]
        is_new_question = self.picks_changed or asked["limits"] != question["limits"]
        gone = [source for source in asked["sources"] if source not in self._sources]
        if not (is_new_question or gone):
            return Verdict()

        void = [
            name
            for name in self._picker_rows
            if (is_new_target if name.startswith(TEMPLATE_PREFIX) else self.picks_changed)
            or any(belongs_to(name.split(":", 2)[2], source) for source in gone)
        ]
        for name in void:
            del self._picker_rows[name]
            self._changes[name] = None
        self.picker = self._new_picker()

        def is_void(form: str, key: str | None) -> bool:
            return (is_new_question and form != "change") or any(belongs_to(key, source) for source in gone)

        return self._gate.forget(now, None if is_new_target else is_void)

    def feed(self, materials: Sequence[Material], now: float) -> Verdict:
        """Pick from one run's material and judge what is left. With no material it is the timer's call."""
        if not materials:
            return self._gate.feed(self.due(now), now)
        are_finished = not self.picker.is_needed and _RAW_TYPES.isdisjoint(map(type, materials))
        if are_finished or type(materials) is PickedReadings:
            return self._gate.feed(materials, now)  # type: ignore[arg-type]
        self.picker_used = True
        picked = self.picker.finish(self.picker.sift(materials, _NO_SECRETS), now)
        if not self._is_saved:
            self.picker.take_changes()
        verdict = self._gate.feed(picked.readings, now)
        if picked.error:
            verdict.unjudged.append(picked.error)
        return verdict

    def due(self, now: float) -> Sequence[Reading]:
        """The counts that time alone has changed, for `judge`."""
        return self.picker.due(now) if self.picker_used else ()

    def judge(self, readings: Sequence[Reading], now: float) -> Verdict:
        """Judge readings that have been picked already."""
        return self._gate.feed(readings, now)

    def stop_counting(self) -> None:
        """A recording has ended. The counts of `per` stand, since nothing is known of the time after it."""
        self.picker_used = False

    def relax(self, now: float) -> None:
        self._gate.relax(now)

    def flush(self, now: float) -> Verdict:
        return self._gate.flush(now)

    @property
    def holds_something(self) -> bool:
        """Whether `flush` may have a signal to release."""
        return self._gate.next_call is not None

    @property
    def next_call(self) -> float | None:
        """When to call `feed`, if no run comes before. It may be past."""
        due = self._gate.next_call
        if not self.picker_used or (count_due := self.picker.next_call) is None:
            return due
        return count_due if due is None else min(due, count_due)

    def take_changes(self) -> dict[str, Any | None]:
        """The rows that changed since the last take, with None for one to delete."""
        changes = self._gate.take_changes()
        if self._changes:
            changes = self._changes | changes
            self._changes = {}
        return changes | self.picker.take_changes() if self.picker_used else changes

    def _new_picker(self) -> Picker:
        return Picker(
            self._settings, self._picker_rows, self._sources, self._known_changes, tracing=self._tracing
        )


def _question(settings: PickSettings, sources: Sequence[str]) -> dict[str, Any]:
    """What is asked about the target. Only settings in use count, so that a new setting changes nothing."""

    def digest_of(*names: str) -> str:
        given = {name: settings.shared(name) for name in names if settings.is_given(name)}
        return digest({name: getattr(value, "pattern", value) for name, value in given.items()})

    filters = [] if settings.match_is_condition() else ["match"]
    return {
        "picks": digest_of(*PICKS, *filters, "exclude", "where", "per"),
        "limits": digest_of("above", "below", "match", "until"),
        "sources": list(sources),
    }
