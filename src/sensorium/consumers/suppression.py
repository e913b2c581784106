"""The routing stage that applies `mute` and `depends_on`, as the journal has decided them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from sensorium.consumers.rules.routing import Hold, Route, Skip, Stage
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules import tracking
from sensorium.incidents.tables import ROUTES_VERSION, SignalRoute
from sensorium.journal import Journal
from sensorium.model.filters import Envelope
from sensorium.model.signals import MAX_SUMMARY_CHARS, MET
from sensorium.model.text import cut

_MAX_NAMES_CHARS = 120


class Suppressed(Stage):
    """Applies mutes and causes. With `names_dependants`, a cause's line names the sensors it hides."""

    def __init__(self, journal: Journal, *, names_dependants: bool) -> None:
        self._journal = journal
        self._names_dependants = names_dependants
        self.constant = not names_dependants
        self._routes: dict[int, SignalRoute] = {}
        self._suppressions: dict[int, tracking.Suppression] = {}
        self._counted: dict[int, dict[str, int]] = {}

    def version(self, now: float) -> Hashable:
        return self._journal.counters()[ROUTES_VERSION]

    def prepare(self, page: Sequence[Envelope]) -> None:
        incidents = IncidentStore(self._journal)
        of_sensors = [each.signal for each in page if each.signal.source.startswith("/sensor/")]
        self._routes = incidents.routes_of([signal.sequence for signal in of_sensors])
        self._suppressions = incidents.suppressions({route.sensor for route in self._routes.values()})
        conditions = (self._routes.get(signal.sequence) for signal in of_sensors if signal.type == MET)
        causes = {route.incident for route in conditions if route and self._names_dependants}
        self._counted = incidents.counted_under(causes)

    def route(self, envelope: Envelope, now: float) -> Route:
        signal = envelope.signal
        if not (stored := self._routes.get(signal.sequence)):
            return envelope
        if not (stored.route is tracking.Route.PASS or stored.route.waits):
            return Skip(stored.reason)
        suppression = self._suppressions.get(stored.sensor)
        if suppression and (end := suppression.muted_until) is not None:
            # It is owed all the same. A hold with an end keeps an idle runtime from exiting.
            return Hold(tracking.Route.AWAIT_UNMUTE.reason(""), end if end > now else None)
        if stored.route.waits:
            return Hold(stored.reason)
        if signal.type == MET and (names := self._counted.get(stored.incident)):
            remark = f" (also affected: {cut(', '.join(names), _MAX_NAMES_CHARS)})"
            summary = cut(signal.summary, MAX_SUMMARY_CHARS - len(remark)) + remark
            return replace(envelope, signal=replace(signal, summary=summary))
        return envelope
