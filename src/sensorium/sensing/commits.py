"""A commit is all that one step of a sensor changed. The journal stores it whole or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from sensorium.model.filters import Envelope
from sensorium.model.records import load_record
from sensorium.model.signals import Signal

if TYPE_CHECKING:
    from sensorium.pipeline.gate.decisions import Decision


@dataclass(frozen=True)
class Run:
    """One recorded run of a sensor: `why`, the page and `tune` read these."""

    time: float
    error: str = ""
    output: str = ""
    remarks: Sequence[str] = ()
    decisions: Sequence["Decision"] = ()
    signals: Sequence[int] = ()
    """The sequences of the first signals that it raised."""
    unwatched_since: float | None = None
    """On the first run after a start or a pause: when the sensor had last run before."""

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"decisions": [each.to_json() for each in self.decisions]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Run":
        from sensorium.pipeline.gate.decisions import Decision  # The gate loads pydantic.

        decisions = [Decision.from_json(each) for each in stored.get("decisions", ())]
        return load_record(cls, {**stored, "decisions": decisions}, time=0.0)


@dataclass(slots=True)
class Commit:
    """The health, state, gate keys, signals and recorded run that one step of a sensor leaves."""

    sensor: int
    epoch: int
    time: float
    health: str
    """The sensor's health, as JSON."""
    runs: int = 1
    started: bool = True
    flush_settings: str = ""
    state: tuple[str, str] | None = None
    """The name of the sensor's kind and its state as JSON, if that changed."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    envelopes: Sequence[Envelope] = ()
    run: Run | None = None
    repeat: bool = False
    """The run looks just like the one before, so it is kept only if it raised a signal."""
    retire: bool = False
    retire_if_fired: bool = False
    changed_keys: Mapping[str, float] = field(default_factory=dict)
    """By key, when it last changed, also if the gate only counted that."""
    has_causes: bool = False
    """The sensor has `depends_on`."""
    holds_news: bool = False
    """The gate began to hold something in this step, which a power cut must not lose."""
    number: int = 0
    """Rises within an epoch. A commit that has one can be offered any number of times, and is stored once."""

    def to_json(self) -> dict[str, Any]:
        """Fields that have their default are left out."""
        stored = {
            name: value for name, default in _DEFAULTS.items() if (value := getattr(self, name)) != default
        }
        if stored.pop("envelopes", None):
            stored["envelopes"] = [
                _fields_of(envelope) | {"signal": _fields_of(envelope.signal)} for envelope in self.envelopes
            ]
        if self.run:
            stored["run"] = self.run.to_json()
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Commit":
        commit = load_record(cls, stored)
        commit.envelopes = [
            load_record(Envelope, envelope | {"signal": load_record(Signal, envelope["signal"])})
            for envelope in stored.get("envelopes", ())
        ]
        commit.run = Run.from_json(stored["run"]) if "run" in stored else None
        return commit


@dataclass(frozen=True, slots=True)
class Committed:
    """The result of a commit. It is rejected if the sensor was removed or claimed again meanwhile."""

    accepted: bool
    signals: Sequence[Signal] = ()
    retired: bool = False


def _fields_of(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record)}


_DEFAULTS = {
    each.name: each.default_factory() if callable(each.default_factory) else each.default
    for each in fields(Commit)
}
