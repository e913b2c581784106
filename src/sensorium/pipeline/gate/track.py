"""The order of the gate's stages, and the track that runs them for one key."""

from collections.abc import Mapping
from typing import Any

from sensorium.pipeline.gate.settings import GateSettings
from sensorium.pipeline.gate.stage import Context, GateEvent, GateStage
from sensorium.pipeline.gate.stages.anomaly import Anomaly
from sensorium.pipeline.gate.stages.cooldown import Cooldown
from sensorium.pipeline.gate.stages.difference import Difference
from sensorium.pipeline.gate.stages.habituation import Habituation
from sensorium.pipeline.gate.stages.limits import Limits
from sensorium.pipeline.gate.stages.novelty import Novelty
from sensorium.pipeline.gate.stages.pending import Pending
from sensorium.pipeline.gate.stages.threshold import Threshold
from sensorium.pipeline.gate.stages.trigger import Trigger

STAGES: dict[str, tuple[type[GateStage[Any, Any]], ...]] = {
    "change": (Novelty, Habituation, Threshold),
    "condition": (Limits, Anomaly, Pending, Trigger, Cooldown),
    "value": (Difference, Cooldown),
}
"""The stages for each form of reading. A value with a limit is a condition; facts have none."""

_TIMED = {form: [at for at, stage in enumerate(stages) if stage.WAITS] for form, stages in STAGES.items()}


class Track:
    """The stages of one key, in order, each with its own state."""

    __slots__ = ("_stages", "_timed", "key")

    def __init__(self, form: str, key: str | None, saved: Mapping[str, Any] = {}) -> None:
        self.key = key
        self._stages = [
            stage.from_json(saved[stage.NAME]) if stage.NAME in saved else stage() for stage in STAGES[form]
        ]
        self._timed = _TIMED[form]

    def take(self, item: Any, context: Context, first: int = 0) -> None:
        """Pass an item down the stages until one of them keeps it."""
        for stage in self._stages[first:] if first else self._stages:
            if item is None or (item := stage.take(item, context)) is None:
                break
        if context.fired:
            context.fired = False
            self.notify(GateEvent.KEY_FIRED, context)

    def due(self, settings: GateSettings) -> float | None:
        """The earliest time at which a stage has something to release."""
        earliest = None
        for at in self._timed:
            due = self._stages[at].due(settings)
            if due is not None and (earliest is None or due < earliest):
                earliest = due
        return earliest

    def release(self, context: Context) -> None:
        """Pass on what is due, each item to the stages after the one that held it."""
        for following, stage in enumerate(self._stages, 1):
            if (due := stage.due(context.settings)) is not None and due <= context.now:
                self.take(stage.release(context), context, following)

    def flush(self, context: Context) -> None:
        """Pass on everything that is held, due or not."""
        for following, stage in enumerate(self._stages, 1):
            self.take(stage.flush(context), context, following)

    def unwatch(self, cause: str, context: Context) -> None:
        """End a true condition, because its key can no longer be seen."""
        for following, stage in enumerate(self._stages, 1):
            self.take(stage.unwatch(cause, context), context, following)

    def notify(self, event: GateEvent, context: Context) -> None:
        for stage in self._stages:
            stage.notify(event, context)

    def restore(self, context: Context) -> None:
        for stage in self._stages:
            stage.restore(context)

    def to_json(self) -> dict[str, Any]:
        return {"key": self.key} | {stage.NAME: state for stage in self._stages if (state := stage.to_json())}
