"""The stage behind `for`: a condition is pending until it has been true for long enough."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from sensorium.model.durations import show_duration
from sensorium.model.records import load_record
from sensorium.pipeline.gate.decisions import Code
from sensorium.pipeline.gate.items import Observation
from sensorium.pipeline.gate.settings import GateSettings
from sensorium.pipeline.gate.stage import Context, GateStage

GRACE_SECONDS = 60.0
"""A `for` overdue by more than this ended in downtime, and waits as long for a fresh reading."""


@dataclass(slots=True)
class Pending(GateStage[Observation, Observation]):
    """Holds a true observation back until `for` has passed, with or without a further reading."""

    NAME = "pending"
    WAITS = True

    has_held: bool = False
    since: float | None = None
    waiting: Observation | None = None
    grace_until: float | None = None
    recount_until: float | None = None
    """An edit has restarted the count of `per`, so until then a low one does not end the condition."""

    def take(self, item: Observation, context: Context) -> Observation | None:
        if item.met is None:
            item.met = self.has_held
        if item.met == self.has_held and not self.waiting:
            return item
        if self.recount_until is not None and context.now < self.recount_until:
            reason = "still true: the count began again at an edit, and does not yet cover its time"
            context.verdict.decisions.append(item.decision(context.key, Code.STILL_TRUE, reason))
            return None
        duration = context.settings.for_
        if item.met:
            since = context.now if self.since is None else self.since
            if context.now >= since + duration:
                return self._pass(item, context)
            context.changed |= item != self.waiting
            self.since = since
            self.waiting = item
            reason = f"true, but it must hold for {show_duration(duration)}"
            context.verdict.decisions.append(
                item.decision(context.key, Code.PENDING, reason, until=since + duration)
            )
            return None
        was_waiting = self.waiting is not None
        self._pass(item, context)
        if not was_waiting:
            return item
        reason = f"false again before it had held for {show_duration(duration)}"
        context.verdict.decisions.append(item.decision(context.key, Code.FALSE, reason))
        return None

    def due(self, settings: GateSettings) -> float | None:
        return None if self.since is None else max(self.since + settings.for_, self.grace_until or 0.0)

    def release(self, context: Context) -> Observation | None:
        due = self.due(context.settings)
        if self.waiting and due is not None and context.now <= due + GRACE_SECONDS:
            return self._pass(replace(self.waiting, is_fresh=False), context)
        self.grace_until = context.now + GRACE_SECONDS
        return None

    def unwatch(self, cause: str, context: Context) -> None:
        self.has_held = False
        self.since = self.waiting = self.grace_until = self.recount_until = None

    def to_json(self) -> dict[str, Any]:
        return GateStage.to_json(self) | ({"waiting": self.waiting.to_json()} if self.waiting else {})

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        waiting = Observation.from_json(saved["waiting"]) if "waiting" in saved else None
        return load_record(cls, {**saved, "waiting": waiting})

    def _pass(self, observation: Observation, context: Context) -> Observation:
        context.changed = True
        self.has_held = bool(observation.met)
        self.since = self.waiting = self.grace_until = self.recount_until = None
        observation.held_for = context.settings.for_
        return observation
