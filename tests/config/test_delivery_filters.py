"""A delivery that asks for what it can never get is a mistake in the config."""

import pytest

from sensorium import Signal

SENSORS = """\
sensors:
  api: {command: 'true', exit_status: true}
  audit: {command: date, attention: log}
  news: {command: date, attention: inform}
"""


def lint(cli, project, settings, status):
    (project / "sensorium.yaml").write_text(f"{SENSORS}deliveries:\n  act: {{command: [cat], {settings}}}\n")
    done = cli("config", "lint", status=status)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "settings, key, fix",
    [
        ("sensors: [api, audit]", "sensors", "write `attention: inform` on audit"),
        ("sensors: [news], after: 5m", "sensors", "write `attention: wake` on news"),
        ("on: [incident.ended], after: 5m", "on", "leave out `on` or `after`"),
    ],
)
def test_what_can_never_reach_a_delivery_is_refused_with_what_to_write(cli, project, settings, key, fix):
    printed = lint(cli, project, settings, status=1)
    assert f"sensorium.yaml:6: deliveries.act.{key}: " in printed and fix in printed


@pytest.mark.parametrize(
    "settings", ["sensors: [audit], on: [sensor.failed]", "sensors: [audit], enabled: false"]
)
def test_a_logged_sensor_may_be_named_for_its_failures_or_by_an_entry_that_is_off(cli, project, settings):
    assert "audit" not in lint(cli, project, settings, status=0)


async def test_the_rest_of_such_a_filter_goes_on_working(daemon):
    daemon.configure(f"{SENSORS}deliveries: {{act: {{command: [tee, got], sensors: [emit, audit]}}}}")
    await daemon.start(listen=False)
    await daemon.emit(Signal("order.created"))
    assert "order.created" in (daemon.folder / "got").read_text()
    assert "audit has `attention: log`" in daemon.status().problems[0]
