"""What Sensorium 0.1.0 stored is found whole, on SQLite and on PostgreSQL."""

import json

import pytest

from sensorium.api.configuring import approvals
from sensorium.api.deliveries import retry
from sensorium.api.listening import pull
from sensorium.api.reporting.health import status
from sensorium.api.reporting.incidents import incidents
from sensorium.api.signals import Emitter
from sensorium.config.secrets import Secrets
from sensorium.journal.migrations import FORMAT
from sensorium.model.signals import Signal
from sensorium.sensing.store import SensorStore
from tests.cli_harness import eventually
from tests.upgrade import program_0_1_0 as program
from tests.upgrade.fixtures import restore


@pytest.fixture
def released(restore_home):
    return restore_home("0.1.0")


def signals(app, after=0):
    return [each.signal for each in app.journal.signals.since(after, app.journal.signals.head())]


def test_what_was_stored_reads_as_it_did(released):
    app = released.app
    assert app.journal.counters()["version"] == FORMAT
    for signal, before in zip(signals(app), released.signals, strict=True):
        assert before.items() <= signal.to_json().items()

    report = status(app)
    consumers = {each.name: each for each in report.consumers}
    for before in released.consumers:
        for field in ("pending", "inbox", "parked", "wakes", "used"):
            assert getattr(consumers[before["name"]], field) == before[field], (before["name"], field)
    assert consumers["archive"].used["day"] == 1
    sensors = {each.name: each for each in report.sensors}
    assert (sensors["ready"].state, sensors["paused"].state) == ("retired", "paused")
    assert sensors["paused"].quiet_exits > 0
    first, *_ = SensorStore(app.journal).history("", "disk")
    assert (first.output, [decision.fired for decision in first.decisions]) == ("95", [True])

    conditions = [each for each in incidents(app).incidents if each.kind == "condition"]
    assert sorted(each.sensor for each in conditions) == ["disk", "tests"]

    (invoice,) = [signal for signal in signals(app) if signal.summary == "invoice 17"]
    assert retry(app, "printer", [invoice.sequence]) == 1
    with pull(app, "reader") as wake:
        assert [signal.summary for signal in wake.signals] == ["not yet read"]
    assert Emitter(app, user=True).emit([Signal("order.made", id="A1")]) == [None]

    assert Secrets(app.home).all()["TOKEN"] == "not-a-real-token"
    plan = app.plan()
    assert plan.problems == ()
    names = ("tests", "inside", "approved", "undecided", "refused")
    assert [name for name in names if plan.sensors[app.scope, name].runnable] == list(names[:3])
    assert [request.name for request in approvals.requests(app)] == ["undecided"]


async def test_the_runtime_goes_on_where_it_was_and_tells_only_what_is_new(released):
    app = released.app
    home = app.home.config
    known = len(released.signals)
    with (home / "app.log").open("a") as log:
        log.write("ERROR written during the upgrade\n")
    # A state stays with its sensor, whatever becomes of the names of its script and its class.
    (home / "builds.sh").rename(home / "moved.sh")
    for file in (home / "config.yaml", home / "own_sensors.py"):
        file.write_text(file.read_text().replace("Polls", "Renamed").replace("builds.sh", "moved.sh"))

    harness = released.harness
    await harness.start(listen=False)
    await harness.advance(3)
    (home / "build.txt").write_text("8\n")
    await harness.emit(Signal("order.made", id="A2"))
    await harness.advance(3)
    await eventually(lambda: any(signal.sensor == "errors" for signal in signals(app, known)))
    await eventually(lambda: "A2" in (home / "archive.jsonl").read_text())
    await harness.stop()

    new = signals(app, known)
    assert sorted(signal.sensor for signal in new) == ["builds", "emit", "errors", "polls"]
    by_sensor = {signal.sensor: signal for signal in new}
    assert by_sensor["builds"].data == {"build": 8, "before": 7}
    assert "written during the upgrade" in by_sensor["errors"].summary
    assert by_sensor["polls"].data == {"starts": 2}
    wakes = map(json.loads, (home / "archive.jsonl").read_text().splitlines())
    assert [signal["id"] for wake in wakes for signal in wake["signals"]] == ["A1", "A2"]
    # The two conditions that stayed silent were polled, and found still true.
    last_runs = {each.name: each.last_run for each in status(app).sensors}
    assert min(last_runs["disk"], last_runs["tests"]) > released.time


def test_a_state_that_was_stored_under_a_class_name_goes_to_its_kind_alone(released):
    store = SensorStore(released.app.journal)
    for name, kind in (("builds", "script"), ("errors", "log"), ("polls", "python")):
        sensor = store.get("", name).id
        assert store.saved(sensor, kind)[0] and not store.saved(sensor, "http")[0], name


async def test_a_python_program_resumes_from_its_journal(tmp_path):
    class RenamedMeter(program.Meter):
        pass

    restore("0.1.0/embedded", tmp_path, tmp_path / "app.db")
    found = await program.run(tmp_path / "app.db", RenamedMeter)
    assert found == {"counts": [1, 2], "conditions": 1, "new_ids": [], "orders": 4, "first_read": "B"}
