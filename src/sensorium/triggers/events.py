"""An agent's lifecycle events, and which of their fields may be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from sensorium.model.signals import MAX_KEY_CHARS, Attention, Signal
from sensorium.model.text import Masker, cut
from sensorium.pipeline.intake import take_in

SOURCE = "/trigger"
TURN_COMPLETED = "turn.completed"
EVENT_TYPES = (
    "session.started",
    "session.ended",
    TURN_COMPLETED,
    "tool.executed",
    "file.changed",
    "memory.written",
    "skill.used",
    "error.raised",
)
KEPT_FIELDS = ("host", "tool", "skill", "path", "ok", "reason", "model", "duration_ms", "message")
"""The fields that are stored. An allow-list keeps out prompts and tool output under any name."""

MAX_FIELD_CHARS = 1000


@dataclass(frozen=True)
class LifecycleEvent:
    """Something that happened in an agent's conversation, such as the end of a turn."""

    type: str
    ts: int
    """Epoch milliseconds."""
    session: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    caused_by_us: bool = False
    """It belongs to a turn or a run that one of our wakes started."""
    id: str = ""
    """If given, a later event with the same id is a repeat and is dropped."""
    attention: Attention | None = None
    """If its sender chose one, that takes the place of the rule's."""

    def kept(self, masker: Masker) -> dict[str, Any]:
        """The event as it is stored: only known fields with plain values, masked and then cut."""
        kept: dict[str, Any] = {
            "type": self.type,
            "ts": self.ts,
            "session": cut(masker.text(self.session), MAX_KEY_CHARS) or None,
        }
        for name in KEPT_FIELDS:
            value = self.fields.get(name)
            if isinstance(value, str) and value:
                kept[name] = cut(masker.text(value), MAX_FIELD_CHARS)
            elif isinstance(value, int | float) and abs(value) < 2**53:
                kept[name] = value
        if self.caused_by_us:
            kept["caused_by_us"] = True
        return kept

    def as_signal(self, attention: Attention, masker: Masker) -> Signal:
        kept = self.kept(masker)
        details = [str(kept[name]) for name in ("tool", "skill", "path", "message") if name in kept]
        if kept.get("ok") is False:
            details.append("(failed)")
        summary = f"{self.type}: {' '.join(details)}" if details else self.type
        signal = Signal(self.type, kept, summary, kept["session"], self.id, attention, SOURCE, self.ts / 1000)
        return cast(Signal, take_in(signal, masker))


def as_lifecycle_event(signal: Signal, now: float) -> LifecycleEvent | None:
    """Read a fact from `emit` or Python as a lifecycle event, if its type is one of theirs."""
    if signal.type not in EVENT_TYPES or signal.source == SOURCE:
        return None
    fields = dict(signal.data) if isinstance(signal.data, Mapping) else {}
    if signal.summary not in ("", signal.type):
        fields["message"] = signal.summary
    session = fields.pop("session", None)
    return LifecycleEvent(
        signal.type,
        round((signal.time or now) * 1000),
        str(session) if isinstance(session, str | int) else "",
        fields,
        fields.pop("caused_by_us", False) is True,
        signal.id,
    )
