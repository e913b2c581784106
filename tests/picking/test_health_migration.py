"""The health that 0.1.0 stored."""

from sensorium.journal.migrations.v3_health import converted
from sensorium.model.health import Health


def test_a_failure_still_ends_with_a_notice():
    stored = converted({"streak": 4})
    assert stored["troubles"][""]["told"]
    health = Health(**stored)
    assert health.is_broken and health.after_run("", 0).type == "sensor.recovered"


def test_health_that_needs_nothing_is_left_alone():
    for stored in ({}, {"streak": 0}, {"streak": 1, "troubles": {"a": {"streak": 1}}}):
        assert converted(stored) == stored
