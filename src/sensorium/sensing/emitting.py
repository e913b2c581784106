"""How emitted facts get into the journal, from the command line, a Python program or its agents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sensorium.journal import Journal
from sensorium.model.filters import Envelope
from sensorium.model.signals import Attention, Signal
from sensorium.model.text import Masker
from sensorium.system.paths import USER_SCOPE, Home
from sensorium.triggers.events import LifecycleEvent, as_lifecycle_event
from sensorium.triggers.recording import record

if TYPE_CHECKING:
    from sensorium.triggers.rules import Rule


class WakingFact(Signal):
    """A fact whose sender named `wake`, which a plain `Signal` cannot tell from its default."""

    __slots__ = ()


@dataclass(frozen=True)
class FactSink:
    """Stores the facts of one sender. Those with a lifecycle event's type go through the trigger rules."""

    journal: Journal
    masker: Masker
    check: Callable[[Signal], Signal]
    """Returns a fact as it may be stored: with its source, and masked."""
    rules: Callable[[], Sequence[tuple[int, "Rule"]]] | None
    """Asked only when a lifecycle event comes. None means that such types are facts like any other."""
    scope: str = USER_SCOPE
    home: Home | None = None
    """Whose trigger log gets the matches."""
    in_delivery: bool = False
    """The sender was started by one of our deliveries."""

    def store(self, facts: Sequence[Signal], now: float, target: str = "") -> list[Signal | None]:
        """Return each fact as stored, or None for a repeated id or a lifecycle event that no rule wants."""
        append = self.journal.signals.append
        stored: list[Signal | None] = []
        batch: list[Envelope] = []
        for fact in facts:
            if self.rules and (event := as_lifecycle_event(fact, now)):
                chosen = fact.attention is not Attention.WAKE or isinstance(fact, WakingFact)
                event = replace(event, attention=fact.attention if chosen else None)
                # A sender that names an attention or a recipient means it to be stored, rule or no rule.
                if not target and (not chosen or self._has_rule(event)):
                    stored += [*append(batch, now), self._record(event, now)]
                    batch = []
                    continue
            batch.append(Envelope(self.check(fact), self.scope, target))
        return stored + append(batch, now)

    def _has_rule(self, event: LifecycleEvent) -> bool:
        from sensorium.triggers.rules import first_match

        rules = self.rules() if self.rules else ()
        return bool(first_match(rules, event.type, tool=event.fields.get("tool"), session=event.session))

    def _record(self, event: LifecycleEvent, now: float) -> Signal | None:
        if self.in_delivery:
            event = replace(event, caused_by_us=True)
        rules = self.rules() if self.rules else ()
        matched = record(self.journal, self.home, rules, self.scope, [event], self.masker, now=now)
        return matched[0] if matched else None
