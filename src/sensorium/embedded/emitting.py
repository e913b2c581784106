"""How the facts that a Python program or its agents emit get into the journal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sensorium.journal import Journal
from sensorium.model.errors import BadInput
from sensorium.model.signals import Signal
from sensorium.model.text import Masker
from sensorium.pipeline.intake import take_in_fact
from sensorium.sensing.emitting import FactSink
from sensorium.system.clock import Clock
from sensorium.triggers.rules import Rule

Rules = Iterable[Rule | Mapping[str, Any]]


class FactWriter:
    """Checks a fact when it is emitted, and stores it later with the rest of its transaction."""

    def __init__(self, journal: Journal, clock: Clock, masker: Masker, rules: list[Rule] | None) -> None:
        self._clock = clock
        self._masker = masker
        numbered = None if rules is None else lambda: list(enumerate(rules))
        self._sink = FactSink(journal, masker, check=lambda fact: fact, rules=numbered)

    def checked(self, signal: Signal, source: str) -> Signal:
        """A copy with this source, its secrets masked, that can be stored."""
        if not isinstance(signal, Signal):
            raise BadInput(f'emit takes a Signal, such as Signal("order.created"), not {signal!r:.40}')
        return take_in_fact(signal, self._masker, source)

    def store(self, signals: Sequence[Signal], target: str = "") -> list[Signal | None]:
        """Return each as stored, or None for a repeated id or a lifecycle event that no rule wants."""
        return self._sink.store(signals, self._clock.now(), target)
