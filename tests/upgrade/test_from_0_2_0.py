"""What Sensorium 0.2.0 stored is found whole, on SQLite and on PostgreSQL.

`record_0_2_0.py` has the config, and `session_0_2_0.py` what happened under it.
"""

import json

import pytest

from sensorium import Signal
from sensorium.api.configuring import approvals
from sensorium.api.reporting.health import status
from sensorium.api.reporting.incidents import incidents
from tests.upgrade import program_0_2_0 as program
from tests.upgrade.fixtures import restore
from tests.upgrade.services import MAIL_USER, message, publish, services


@pytest.fixture
def servers():
    with services() as running:
        yield running


def append(file, *lines):
    with file.open("a") as log:
        log.writelines(f"{line}\n" for line in lines)


def gained(released, name):
    """What a delivery has added to its file since the upgrade."""
    return (released.harness.folder / name).read_text().removeprefix(released.files[f"home/{name}"])


def waking(released):
    """The sensor and type of each waking signal since the upgrade. A reminder of `errors` was due anyway."""
    new = released.harness.stored()[len(released.signals) :]
    return sorted(
        (each.sensor, each.type) for each in new if each.attention.wakes and each.sensor != "errors"
    )


async def test_what_was_stored_reads_as_it_did(restore_home):
    released = restore_home("0.2.0")
    app = released.app
    for signal, before in zip(released.harness.stored(), released.signals, strict=True):
        assert before.items() <= signal.to_json().items()

    report = status(app)
    sensors = {each.name: each for each in report.sensors}
    for before in released.status["sensors"]:  # On SQLite, the last runs are only in the spool.
        for field in ("runs", "failures", "last_run", "last_reading", "last_error", "muted_until"):
            assert getattr(sensors[before["name"]], field) == before[field], (before["name"], field)
    consumers = {each.name: each for each in report.consumers}
    for before in released.status["consumers"]:
        now = consumers[before["name"]]
        assert (now.parked, now.wakes) == (before["parked"], before["wakes"]), now.name
        assert now.used["day"] == before["used"]["day"], now.name
    assert (consumers["archive"].pending, consumers["printer"].parked) == (1, 1)

    # The others are news that no `fallback` or `after` delivery would get.
    followed = ("redis", "api", "fan", "backup", "errors", "inbox", "tests")
    found = {each.id: each for each in incidents(app).incidents}
    for before in (each for each in released.incidents if each["sensor"] in followed):
        for field in ("sensor", "kind", "key", "since", "ended"):
            assert getattr(found[before["id"]], field) == before[field], (before["sensor"], field)
    (redis,) = [each for each in found.values() if each.sensor == "redis"]
    assert {each.consumer: each.answer for each in redis.told} == {"oncall": "I restarted it", "phone": ""}

    plan = app.plan()
    assert plan.problems == ()
    names = ("tests", "inside", "approved", "undecided", "refused")
    assert [name for name in names if plan.sensors[app.scope, name].runnable] == list(names[:3])
    assert [request.name for request in approvals.requests(app)] == ["undecided"]


async def test_sensors_go_on_where_they_were_and_nobody_is_woken_anew(servers, restore_home):
    released = restore_home("0.2.0", servers.placeholders)
    harness = released.harness
    servers.mail.deliver(MAIL_USER, message("first"), arrived=released.time - 2300)
    append(harness.folder / "latency.log", "took 21 ms")
    await harness.start(listen=False)
    await harness.emit(Signal("order.made", id="A1"))
    await harness.advance(6 * 60)
    sensors = harness.status().sensors
    assert [each.name for each in sensors if each.failures] == ["backup"]
    assert all(each.last_run > released.time for each in sensors)
    assert waking(released) == []
    assert gained(released, "archive.jsonl") == ""
    assert not [
        name for name in ("redis", "fan", "backup") if f"{name}.txt" in gained(released, "oncall.txt")
    ]
    # The person may now hear of the dependant, which 0.2.0 kept from them.
    assert {signal["source"] for signal in paged(released)} <= {"/sensor/api"}

    await harness.stop()
    append(harness.folder / "latency.log", "took 900 ms")
    servers.mail.deliver(MAIL_USER, message("second"), arrived=released.time)
    publish(servers.web, "New post", "Old post")
    servers.web.clock = harness.clock
    servers.web.say(servers.web.comments, "reviewer", "Please add a test.")
    await harness.start(listen=False)
    await harness.advance(6 * 60)
    assert waking(released) == [
        ("inbox", "mail.received"),
        ("latency", "condition.met"),
        ("news", "feed.item"),
        ("pull", "github.comment"),
    ]


def paged(released):
    return [
        each for line in gained(released, "phone.jsonl").splitlines() for each in json.loads(line)["signals"]
    ]


async def test_incidents_mutes_and_parked_signals_are_followed_to_their_end(servers, restore_home):
    released = restore_home("0.2.0", servers.placeholders)
    harness = released.harness
    (redis,) = [each["id"] for each in released.incidents if each["sensor"] == "redis"]
    (harness.folder / "redis.txt").write_text("up\n")
    (harness.folder / "paper.txt").touch()
    await harness.start(listen=False)
    assert await harness.retry("printer") == 1
    await harness.advance(13 * 60)
    endings = [signal["data"]["incident"] for signal in paged(released) if signal["type"] == "incident.ended"]
    assert endings.count(redis) == 1
    assert "api.txt" in gained(released, "oncall.txt")
    assert "fan.txt" not in gained(released, "oncall.txt") + gained(released, "phone.jsonl")
    (printer,) = [each for each in harness.status().consumers if each.name == "printer"]
    assert (printer.parked, printer.pending, printer.trouble) == (0, 0, "")

    await harness.unmute("fan")
    await harness.advance(3 * 60)
    assert "fan.txt" in gained(released, "oncall.txt")


async def test_a_log_keeps_its_learned_groups_and_the_repeats_that_it_had_only_counted(restore_home):
    released = restore_home("0.2.0")
    harness = released.harness
    for name in ("inbox", "news", "pull"):
        await harness.pause(name)
    append(harness.folder / "app.log", "ERROR login failed for qwmxzu at the gate")
    await harness.start(listen=False)
    await harness.advance(60)
    await harness.stop()
    harness.configure(
        harness.home.config_file.read_text().replace("  errors: {", "  errors: {enabled: false, ")
    )
    await harness.start(listen=False)  # A sensor that stops for good tells all that it holds.
    await harness.advance(5)
    before, after = (
        [each for each in part if each.sensor == "errors"]
        for part in (harness.stored()[: len(released.signals)], harness.stored()[len(released.signals) :])
    )
    assert {each.subject for each in after} <= {each.subject for each in before}
    lines = (harness.folder / "app.log").read_text().count("ERROR")
    assert sum(each.data["count"] for each in before + after) == lines


async def test_a_python_program_resumes_from_its_journal(tmp_path):
    restore("0.2.0/embedded", tmp_path, tmp_path / "app.db")
    names = ["database", "disk", "shop"]
    found = await program.run(tmp_path / "app.db", first=False)
    # The order B still waits for the agent's budget.
    assert found == {"sensors": names, "conditions": names, "new_ids": [], "orders": 1, "parked": ["bad"]}
