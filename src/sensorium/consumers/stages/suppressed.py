"""The routing stage that applies `mute` and `depends_on`, as signals' marks have them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from sensorium.consumers.record import ConsumerRecord
from sensorium.consumers.rules.routing import Hold, Route, RoutingStage, Skip
from sensorium.incidents.rules.incident import Origin
from sensorium.incidents.rules.suppression import SignalMark, Suppression, Visibility
from sensorium.incidents.rules.wording import also_affected, with_suffix
from sensorium.incidents.table import ROUTES_VERSION
from sensorium.model.filters import Envelope
from sensorium.model.signals import MET


class Suppressed(RoutingStage):
    """Withholds what is muted, and what is under a cause that this consumer gets too."""

    def __init__(self, record: ConsumerRecord) -> None:
        self._record = record
        self._names_dependants = not record.subscription().batch
        self.constant = not self._names_dependants
        self._marks: dict[int, SignalMark] = {}
        self._suppressions: dict[int, Suppression] = {}
        self._counted: dict[int, dict[str, int]] = {}

    def version(self, now: float, skip_budget: bool) -> Hashable:
        return self._record.journal.counters()[ROUTES_VERSION], self._record.subscription().filter

    def prepare(self, page: Sequence[Envelope], now: float) -> None:
        incidents = self._record.incidents
        signals = [each.signal for each in page if each.signal.source.startswith("/sensor/")]
        marks = incidents.marks_of(signal.sequence for signal in signals)
        self._marks = {sequence: mark for sequence, mark in marks.items() if mark.sensor}
        self._suppressions = incidents.suppressions({mark.sensor for mark in self._marks.values()})
        conditions = (self._marks.get(signal.sequence) for signal in signals if signal.type == MET)
        self._counted = incidents.counted_under(
            {each.incident for each in conditions if each and self._names_dependants}
        )

    def route(self, envelope: Envelope, now: float) -> Route:
        signal = envelope.signal
        if not (mark := self._marks.get(signal.sequence)):
            return envelope
        if mark.reminder_for and not self._gets_any(mark.reminder_for):
            return Skip("it repeats a signal that this consumer was given")
        visibility = mark.visibility
        if mark.causes and not self._gets_any(mark.causes):
            visibility = Visibility.PASS
        if not (visibility is Visibility.PASS or visibility.waits):
            return Skip(mark.reason)
        if (suppression := self._suppressions.get(mark.sensor)) and suppression.is_muted(now):
            # It is owed all the same. A hold with an end keeps an idle runtime from exiting.
            return Hold(Visibility.AWAIT_UNMUTE.reason(), suppression.muted_until)
        if visibility.waits:
            return Hold(mark.reason)
        if signal.type == MET and (names := self._counted.get(mark.incident)):
            return replace(
                envelope, signal=replace(signal, summary=with_suffix(signal.summary, also_affected(names)))
            )
        return envelope

    def _gets_any(self, causes: Iterable[Origin]) -> bool:
        wanted = self._record.subscription().filter
        return any(wanted.admits(cause.example(MET, self._record.journal.node)) for cause in causes)
