"""The list of signals with its filters, and one signal's page."""

from starlette.responses import Response

from sensorium.api.reporting.signals import Timeline, is_from_local_sensor, signal_report, timeline
from sensorium.model.errors import BadInput, SensoriumError
from sensorium.model.patterns import Pattern
from sensorium.model.signals import Attention
from sensorium.web.request import PageRequest


def signal_list(request: PageRequest) -> Response:
    try:
        found = _filtered(request)
    except SensoriumError as error:  # Shown beside the filters, so that they can be corrected.
        return request.render("signals", 400, timeline=None, error=str(error))
    return request.render("signals", timeline=found, error="", nodes=request.app.journal.nodes.all())


def signal(request: PageRequest, sequence: int) -> Response:
    outcome = signal_report(request.app, sequence)
    return request.render("signal", outcome=outcome, has_page=is_from_local_sensor(request.app, sequence))


def _filtered(request: PageRequest) -> Timeline:
    """A signal's number overrides the other filters."""
    app = request.app
    if (sequence := request.number("number")) is not None:
        return Timeline([signal_report(app, sequence)], None)
    asked = {key: text.strip() for key, text in request.query.items()}
    if (attention := asked.get("attention")) and attention not in list(Attention):
        raise BadInput(f"attention is one of {', '.join(Attention)}")
    return timeline(
        app,
        sensor=asked.get("sensor", ""),
        types=Pattern(asked["type"]) if asked.get("type") else None,
        attention=Attention(attention) if attention else None,
        before=request.number("before"),
    )
