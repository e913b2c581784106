"""What sifting leaves of one run's material, and what became of the rest."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from sensorium.model.errors import BadInput
from sensorium.model.health import SAMPLES_KEPT
from sensorium.model.material import Material
from sensorium.model.readings import Change, Value
from sensorium.model.signals import Signal
from sensorium.model.text import one_line
from sensorium.pipeline.pick.expressions import FieldSearch

MAX_TRACE_LINES = 40

_TRACE_CHARS = 320


class Phase(StrEnum):
    """The two halves of the stages, either of which may be unable to read an item. The values are stored."""

    FILTER = "filtered"
    PICK = "read"


class Listing(NamedTuple):
    """The items that a list holds now, under `each`, as facts by identity."""

    key: str | None
    facts: dict[str, Signal]


class Occurrence(NamedTuple):
    """A fact or change that passed the filters and is to be counted, or the value picked from a fact."""

    reading: Change | Signal | Value
    fact_id: str = ""


@dataclass(slots=True)
class Dropped:
    """How many items were dropped for one reason, and the last few of them."""

    count: int = 0
    samples: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Sifted:
    """What is left of one run's material, and what became of the rest."""

    kept: list[Material | Listing | Occurrence] = field(default_factory=list)
    dropped: dict[str, Dropped] = field(default_factory=dict)
    failures: list[BadInput] = field(default_factory=list)
    """Why documents could not be read."""
    unreadable: dict[Phase, BadInput] = field(default_factory=dict)
    """Why a line or fact could not be read. One of those is no failure, unless none can be."""
    read: set[Phase] = field(default_factory=set)
    """The phases that could read some item."""
    where: FieldSearch | None = None
    has_values: bool = False
    output: str = ""
    """The value picked from a document."""
    trace: list[str] | None = None
    """What each stage made of the input, if that was asked for."""

    def drop(self, reason: str, sample: str, count: int = 1) -> None:
        dropped = self.dropped.get(reason) or self.dropped.setdefault(reason, Dropped())
        dropped.count += count
        if sample:
            dropped.samples.append(sample)
            del dropped.samples[:-SAMPLES_KEPT]

    def note(self, stage: str, outcome: str) -> None:
        if self.trace is not None and len(self.trace) < MAX_TRACE_LINES:
            self.trace.append(f"{stage}: {one_line(outcome, _TRACE_CHARS)}")
