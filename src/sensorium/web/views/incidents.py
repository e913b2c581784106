"""The incidents, open and resolved, for their own page and for the top of the first view."""

from dataclasses import dataclass
from functools import cached_property

from starlette.responses import Response

from sensorium.api.context import AppContext
from sensorium.api.reporting.consumers import ConsumerReport, consumer_reports
from sensorium.api.reporting.health import ConsumerStatus, SensorStatus, Status, status
from sensorium.api.reporting.incidents import IncidentStatus, incidents, resolved_incidents
from sensorium.model.receipts import Role
from sensorium.web.request import PageRequest

_OPEN_LISTED = 50
_RESOLVED_LISTED = 20
_STUCK_LISTED = 5


@dataclass(frozen=True)
class IncidentReport:
    """What needs the user, and what has been dealt with. Incidents are newest first."""

    unresolved: list[IncidentStatus]
    more: int
    """Unresolved ones that are not listed."""
    resolved: list[IncidentStatus]
    stuck: list[ConsumerStatus]
    """The consumers that fail, have parked signals, or have spent their budget."""
    status: Status

    def sensor_of(self, incident: IncidentStatus) -> SensorStatus | None:
        """None if the incident came from no sensor, or from one that is not listed here."""
        found = self._sensors.get((incident.scope, incident.sensor), ())
        return next((each for each in found if incident.node in ("", each.node)), None)

    def is_about_stuck(self, incident: IncidentStatus) -> bool:
        """Whether it is a notice of a consumer that has a row of its own."""
        names = {(each.scope, each.name) for each in self.stuck}
        return (incident.scope, incident.sensor) in names and not self.sensor_of(incident)

    @cached_property
    def _sensors(self) -> dict[tuple[str, str], list[SensorStatus]]:
        by_name: dict[tuple[str, str], list[SensorStatus]] = {}
        for each in self.status.sensors:
            by_name.setdefault((each.scope, each.name), []).append(each)
        return by_name

    def delivery_named(self, name: str) -> ConsumerStatus | None:
        """None if that consumer is no delivery of the user or of this project."""
        found = (each for each in self.status.consumers if each.role == Role.DELIVERY and each.name == name)
        return next(found, None)


def incident_report(app: AppContext, found: Status, most_open: int, most_resolved: int) -> IncidentReport:
    listed = incidents(app, limit=most_open)
    unresolved = sorted(listed.incidents, key=lambda each: (each.state != "open", -each.id))
    troubled = [each for each in found.consumers if each.trouble or each.parked]
    held = consumer_reports(app, [each for each in found.consumers if each.held and each not in troubled])
    stuck = [*troubled, *(each.consumer for each in held if _has_spent_budget(each))]
    return IncidentReport(
        unresolved, listed.more, resolved_incidents(app, most_resolved), stuck[:_STUCK_LISTED], found
    )


def incident_list(request: PageRequest) -> Response:
    report = incident_report(request.app, status(request.app), _OPEN_LISTED, _RESOLVED_LISTED)
    return request.render("incidents", report=report)


def _has_spent_budget(detail: ConsumerReport) -> bool:
    """Other waits, such as a cooldown or quiet hours, are routine."""
    if not (budget := detail.budget):
        return False
    limits = {"hour": budget.max_per_hour, "day": budget.max_per_day}
    return any(most is not None and detail.consumer.used[span] >= most for span, most in limits.items())
