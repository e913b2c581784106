"""Routing: the stages that decide, for one signal and one consumer, whether it goes into the next wake.

A signal that a consumer's filter admits goes through the consumer's stages in order. Each stage passes it on,
perhaps reworded, holds it, or skips it for good. A held signal keeps no later one waiting.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from sensorium.model.filters import Envelope, Filter
from sensorium.model.patterns import Pattern
from sensorium.model.signals import Signal

FINISHED = "consumer.finished"

_MAX_SKEW_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Hold:
    """Keep the signal back for now."""

    reason: str
    """Stored in the receipt, for `why` to show. It is written again whenever it differs."""
    until: float | None = None
    """When to route the signal again, at the latest."""


@dataclass(frozen=True, slots=True)
class Skip:
    """The consumer never gets the signal."""

    reason: str


Route = Envelope | Hold | Skip


class Stage:
    """One routing rule.

    A signal may be routed many times: when `version` changes, when a hold's time is up, just before a wake
    that has waited leaves, and before each retry. So a stage must not count on seeing a signal only once.
    """

    constant = False
    """The stage's answer depends on the signal alone, so it is not asked again before a wake."""

    free = False
    """The look is for a reader that asks, or that is in a turn anyway. The consumer sets it."""

    def version(self, now: float) -> Hashable:
        """A value read at each look. When it changes, pending and held signals are routed again."""
        return None

    def prepare(self, page: Sequence[Envelope]) -> None:
        """Called with the signals that `route` gets next, to read what it needs of them in one query."""

    def route(self, envelope: Envelope, now: float) -> Route:
        raise NotImplementedError


class WaitStarts:
    """Says when a wait began, so that setting the clock back does not make it longer."""

    def __init__(self) -> None:
        self._noticed: dict[float, float] = {}

    def of(self, stored: float, now: float) -> float:
        """The `stored` time or, if that lies in the future, the time at which this was first noticed."""
        if stored > now + _MAX_SKEW_SECONDS:
            self._noticed[stored] = min(self._noticed.get(stored, now), now)
        return self._noticed.get(stored, stored)


def route_page(stages: Sequence[Stage], page: Sequence[Envelope], now: float) -> list[Route]:
    """The route of each of these signals. The first stage that holds or skips one decides."""
    routes: list[Route] = list(page)
    for stage in stages:
        if passed := [route for route in routes if isinstance(route, Envelope)]:
            stage.prepare(passed)
            routes = [stage.route(route, now) if isinstance(route, Envelope) else route for route in routes]
    return routes


def is_notice(signal: Signal) -> bool:
    """Whether the signal tells of a consumer's own trouble or work."""
    return signal.source.startswith("/consumer/")


class Notices(Stage):
    """A consumer that acts gets other consumers' notices only if it asks for types, and never its own."""

    constant = True

    def __init__(self, wanted: Filter) -> None:
        self._wanted = wanted

    def route(self, envelope: Envelope, now: float) -> Route:
        if envelope.target or not is_notice(envelope.signal):
            return envelope
        if (envelope.scope, envelope.signal.sensor) == (self._wanted.scope, self._wanted.consumer):
            return Skip("it is this consumer's own notice")
        if envelope.signal.type == FINISHED and not any(
            Pattern(text).matches(FINISHED) for text in self._wanted.types if text != "**"
        ):
            return Skip("it is a delivery's answer, and `on` does not name its type")
        return envelope if self._wanted.types else Skip("it is a notice, and this consumer asks for none")
