"""Chooses the report that answers `why NAME`, for the command and the MCP tool."""

from sensorium.api.context import AppContext
from sensorium.api.reporting.deliveries import DeliveryReport, delivery_report
from sensorium.api.reporting.sensors import SensorReport, sensor_report
from sensorium.system.paths import USER_SCOPE


def report_on(app: AppContext, name: str, last: int) -> SensorReport | DeliveryReport:
    """Report on the sensor of this name, or else the delivery. Raises `NoSuchSensor` if there is neither."""
    sensors = app.plan().sensors
    is_sensor = (app.scope, name) in sensors or (USER_SCOPE, name) in sensors
    if not is_sensor and (report := delivery_report(app, name, last)):
        return report
    return sensor_report(app, name, last)
