"""The six rules of incidents, each on the inputs that once went wrong."""

import json
import os
import time

import pytest

from sensorium import Signal
from sensorium.api.configuring import sensors as sensor_operations
from tests.cli_harness import until
from tests.config.workspace import Workspace

ON_CALL = """
    oncall: {AGENT, fallback: true}
    phone: {PHONE, after: 15m}
"""
HOUR = 3600


async def flap(oncall, name, every, hours):
    """Keep a sensor down, but for one poll in every so many seconds."""
    for _ in range(round(hours * HOUR / every)):
        oncall.states[name] = "down"
        await oncall.advance(every - 30)
        oncall.states[name] = "up"
        await oncall.advance(30)
    oncall.states[name] = "down"


def pages(oncall):
    return [call for call in oncall.calls() if "unresolved" in call]


async def test_a_site_that_is_up_for_a_moment_now_and_then_is_one_incident(oncall):
    await oncall.start({"site": ""}, ON_CALL)
    await flap(oncall, "site", 14 * 60, 14 / 60)
    await oncall.advance(2 * 60)
    assert len(oncall.calls()) == 1
    await flap(oncall, "site", 14 * 60, 6)
    assert len(oncall.calls()) == 1 and 3 < len(oncall.runs()) < 10
    assert len(oncall.incidents(resolved_too=True)) == 1

    oncall.states["site"] = "up"
    await oncall.advance(HOUR)
    assert [call.split()[1] for call in oncall.calls()] == ["unresolved", "ended"]


async def test_a_cause_that_flaps_keeps_nobody_in_the_dark_about_its_dependant(oncall):
    await oncall.start({"redis": "", "api": "depends_on: redis"}, ON_CALL)
    oncall.states["api"] = "down"
    await flap(oncall, "redis", 600, 1 / 6)
    await oncall.advance(6 * 60)
    assert "api" in "".join(oncall.calls())
    await flap(oncall, "redis", 600, 6)
    assert len(oncall.runs()) < 10 and len(oncall.calls()) <= 3


async def test_a_person_is_told_at_once_after_three_agent_runs(oncall):
    await oncall.start({"site": ""}, "oncall: {AGENT, fallback: true}\nphone: {PHONE, after: 1d}")
    await flap(oncall, "site", 180, 0.2)
    (call,) = oncall.calls()
    assert len(oncall.runs()) == 3 and "3 agent runs have not mended it" in call


async def test_a_cause_hides_nothing_from_a_delivery_that_does_not_get_it(oncall):
    chain = "oncall: {AGENT, fallback: true, sensors: [api]}\nphone: {PHONE, after: 15m, sensors: [api]}"
    await oncall.start({"redis": "", "api": "depends_on: redis"}, chain, listen=True)
    oncall.states.update(redis="down", api="down")
    await oncall.advance(16 * 60)
    assert ["api is down" in each for each in oncall.runs() + oncall.calls()] == [True, True]
    oncall.states["redis"] = "up"
    await oncall.advance(300)
    assert len(oncall.runs()) == len(oncall.calls()) == 1
    assert oncall.heard()[1:] == ["still so after redis cleared: api is down"]


@pytest.mark.parametrize("cause", ["informs", "is muted"])
async def test_a_cause_that_tells_nobody_saves_the_agent_and_not_the_page(oncall, cause):
    await oncall.start(
        {"redis": "attention: inform" * (cause == "informs"), "api": "depends_on: redis"}, ON_CALL
    )
    if cause == "is muted":
        await oncall.mute("redis", seconds=HOUR)
    oncall.states.update(redis="down", api="down")
    await oncall.advance(16 * 60)
    (call,) = oncall.calls()
    assert "api is down" in call and oncall.runs() == []


async def test_a_dependant_that_was_named_under_its_cause_is_paged_if_it_outlasts_that(oncall):
    await oncall.start({"net": "", "db": "depends_on: net", "api": "depends_on: db"}, ON_CALL)
    oncall.states.update(net="down", db="down", api="down")
    await oncall.advance(16 * 60)
    (call,) = oncall.calls()
    assert "net is down (also affected: api, db)" in call
    oncall.states.update(net="up", db="up")
    await oncall.advance(300)
    assert [call.split()[:2] for call in oncall.calls()[1:]] == [["net:", "ended"], ["api:", "unresolved"]]


async def test_a_cause_that_goes_blind_is_not_said_to_have_cleared(oncall):
    await oncall.start({"redis": "", "api": "depends_on: redis"}, listen=True)
    oncall.states.update(redis="down", api="down")
    await oncall.advance(120)
    oncall.states["redis"] = "blind"
    await oncall.advance(600)
    assert "still so while redis can no longer be seen: api is down" in oncall.heard()


async def test_a_key_that_vanishes_hides_nothing_and_is_not_told_as_a_recovery(oncall):
    oncall.daemon.always('echo \'{"condition_met": true, "key": "db1", "message": "db1 is down"}\'')
    await oncall.start({"api": "depends_on: s"}, "phone: {PHONE, after: 1m}")
    config = oncall.daemon.home.config_file.read_text()
    oncall.daemon.configure(config.replace("sensors:\n", "sensors:\n  s: {script: scripted.sh}\n"))
    await oncall.advance(120)
    oncall.states["api"] = "down"
    await oncall.advance(30)
    oncall.daemon.always("true")
    await oncall.advance(600)
    assert any(call.startswith("s: ") and "no longer watched" in call for call in oncall.calls())
    assert "api is down" in "".join(pages(oncall)) and "ended" not in "".join(oncall.calls())
    assert [(each.sensor, each.state) for each in oncall.incidents()] == [("api", "open")]


async def test_a_value_that_comes_to_count_as_usual_is_told_as_still_so(oncall):
    await oncall.start({"orders": "unusual: low, interval: 5m"}, "phone: {PHONE, after: 15m}")
    for number in range(300):
        oncall.states["orders"] = f"value {600 + number % 7}"
        await oncall.advance(300)
    oncall.states["orders"] = "value 0"
    await oncall.advance(12 * HOUR)
    _, ending = oncall.calls()
    assert "still 0, which now counts as usual" in ending and "ended" not in ending


async def test_an_edit_keeps_the_incident_and_its_clock(oncall):
    await oncall.start({"disk": "above: 90"}, ON_CALL)
    oncall.states["disk"] = "value 99"
    await oncall.advance(600)
    oncall.configure({"disk": "above: 92"}, ON_CALL)
    await oncall.advance(360)
    oncall.configure({"disk": "above: 93"}, ON_CALL)
    await oncall.advance(HOUR)
    assert [call.split()[1:4] for call in oncall.calls()] == [["unresolved", "for", "15m:"]]
    assert len(oncall.runs()) == len(oncall.incidents(resolved_too=True)) == 1


async def test_an_agent_that_times_out_is_not_run_again_and_the_person_is_told_at_once(oncall):
    hangs = (
        "oncall: {command: [sh, -c, 'echo >> runs; sleep 60'], format: text, fallback: true, timeout: 0.2}"
    )
    await oncall.start({"hosts": "", "disk": ""}, hangs + "\nphone: {PHONE, after: 15m}")
    runs = oncall.daemon.folder / "runs"
    oncall.states["hosts"] = "many 20"
    await oncall.advance(60)
    assert "".join(oncall.calls()).count("oncall ran out of time") == 20
    await oncall.advance(2 * HOUR)
    oncall.states.update(hosts="many 0", disk="down")
    await oncall.advance(120)
    assert runs.read_text() == "\n\n"
    await oncall.advance(2 * HOUR)
    assert runs.read_text() == "\n\n"


async def test_a_person_is_told_at_once_that_the_agent_is_out_of_budget(oncall):
    chain = "oncall: {AGENT, fallback: true, governor: {max_per_hour: 1}}\nphone: {PHONE, after: 15m}"
    await oncall.start({"errors": "", "redis": ""}, chain)
    oncall.states["errors"] = "blip"
    await oncall.advance(120)
    oncall.states["redis"] = "down"
    await oncall.advance(60)
    (call,) = oncall.calls()
    assert "redis is down | oncall cannot run, as its budget is spent" in call


@pytest.mark.parametrize("is_quiet", [False, True])
async def test_an_agents_failure_hurries_only_the_first_person_and_waits_for_quiet_hours(oncall, is_quiet):
    fails = "oncall: {command: [sh, -c, 'exit 1'], format: text, fallback: true}"
    hour = time.localtime().tm_hour
    quiet = f", governor: {{quiet: '{hour:02}:00-{(hour + 3) % 24:02}:00'}}" * is_quiet
    boss = "boss: {command: [sh, agent.sh, boss], after: 2h}"
    await oncall.start({"api": ""}, f"{fails}\nphone: {{PHONE, after: 1h{quiet}}}\n{boss}")
    oncall.states["api"] = "down"
    await oncall.advance(300)
    assert (oncall.runs("boss"), len(oncall.calls())) == ([], not is_quiet)
    assert "keeps failing" in oncall.incidents()[0].trouble


async def test_a_summary_follows_the_latest_report(oncall):
    await oncall.start({"db": "trigger: while_true, cooldown: 0"})
    for message in ("timeout", "replica 2 also down: timeout"):
        oncall.states["db"] = f"saying {message}"
        await oncall.advance(60)
        assert [each.summary for each in oncall.incidents()] == [message]


async def test_routine_news_is_no_incident(oncall):
    await oncall.start({"todo": "", "orders": "", "job": "once: true"}, "phone: {PHONE}", listen=True)
    oncall.states.update(todo="blip", orders="fact 17", job="down")
    await oncall.daemon.emit(Signal("door.opened"))
    await oncall.advance(120)
    assert len(oncall.heard()) == 4 and oncall.incidents(resolved_too=True) == []


@pytest.mark.parametrize("cause_ends_by", ["retry", "removal"])
async def test_a_deliverys_notice_ends_with_its_cause(oncall, cause_ends_by):
    phone = "phone: {PHONE, after: 1d, on: consumer.*}"
    await oncall.start({"api": "interval: 1d"}, "job: {command: [test, -e, mended]}\n" + phone)
    await oncall.daemon.emit(Signal("door.opened"))
    await oncall.advance(300)
    assert "parked" in "".join(each.summary for each in oncall.incidents())
    if cause_ends_by == "retry":
        (oncall.daemon.folder / "mended").touch()
        await oncall.daemon.retry("job")
    else:
        oncall.configure({"api": "interval: 1d"}, phone)
    await oncall.advance(60)
    assert oncall.incidents() == []


async def test_a_delivery_that_names_a_muted_sensor_gets_the_count_of_its_facts(oncall):
    await oncall.start({"mail": ""}, "book: {command: [sh, agent.sh, book], sensors: [mail]}")
    await oncall.mute("mail", seconds=100)
    oncall.states["mail"] = "fact 1"
    await oncall.advance(200)
    ((notice,),) = (json.loads(run)["signals"] for run in oncall.runs("book"))
    assert (notice["type"], notice["data"]["count"]) == ("mute.ended", 1)


async def test_nothing_escalates_and_no_agent_starts_while_a_person_has_it(oncall):
    await oncall.start({"redis": "", "api": "depends_on: redis"}, ON_CALL)
    oncall.states.update(redis="down", api="down")
    await oncall.advance(35)
    await oncall.daemon.ack("redis", seconds=HOUR)
    await oncall.restart()
    await oncall.advance(HOUR - 60)
    assert (oncall.runs(), oncall.calls()) == ([], [])
    assert {each.sensor: each.state for each in oncall.incidents()} == {
        "redis": "acknowledged",
        "api": "hidden",
    }
    await oncall.advance(120)
    assert len(oncall.runs()) == len(oncall.calls()) == 1


async def test_whoever_was_told_is_told_again_when_an_acknowledgement_is_taken_back(oncall):
    await oncall.start({"api": ""}, ON_CALL)
    oncall.states["api"] = "down"
    await oncall.advance(16 * 60)
    await oncall.daemon.ack(1)
    await oncall.advance(HOUR)
    await oncall.daemon.ack(1, undo=True)
    await oncall.advance(60)
    assert len(pages(oncall)) == 2


async def test_a_person_resolves_an_incident_and_whoever_was_told_hears_that(oncall):
    await oncall.start({"errors": ""}, "phone: {PHONE, after: 1m}")
    oncall.states["errors"] = "blip"
    await oncall.advance(HOUR)
    await oncall.daemon.resolve("errors")
    await oncall.advance(60)
    assert oncall.calls()[1].startswith("errors: resolved by a person after 1h") and oncall.incidents() == []


def test_the_commands_acknowledge_and_resolve(cli, project):
    Workspace(project).user("sensors: {api: {command: 'false', exit_status: true, interval: 1h}}")
    cli.start("run")
    (incident,) = until(lambda: cli.json("incidents")["incidents"])
    number = str(incident["id"])
    assert "did you mean 'api'?" in cli("ack", "aip", status=1).stderr
    assert "there is no incident 999" in cli("ack", number, "999", status=1).stderr
    assert cli("ack", number, "--undo").stdout == "none of them was acknowledged\n"
    assert cli("ack", number, "--for", "2h").stdout.startswith(f"acknowledged for 2h: {number}  api: ")
    assert "acknowledged until" in cli("incidents").stdout
    assert cli("ack", "api", "--undo").stdout.startswith(f"gave back {number}")
    assert cli("resolve", "api").stdout.startswith(f"resolved {number}")
    assert cli("incidents").stdout == "Nothing is unresolved.\n"
    assert "resolved by a person" in cli("resolve", number, status=1).stderr


async def test_a_phone_that_is_out_of_the_config_for_a_moment_misses_nothing(oncall):
    sensors = {"orders": ""}
    await oncall.start(sensors, phone := "phone: {PHONE, after: 15m}")
    for number, deliveries in enumerate(["", phone]):
        oncall.states["orders"] = f"fact {number}"
        await oncall.advance(30)
        oncall.configure(sensors, deliveries)
    await oncall.advance(16 * 60)
    assert [f"order {number}" in "".join(oncall.calls()) for number in (0, 1)] == [True, True]


@pytest.mark.parametrize("ended_by", ["removal", "a person"])
async def test_a_condition_that_fires_again_after_it_was_ended_leaves_nothing_open(oncall, ended_by):
    sensors = {"db": "trigger: while_true, interval: 5m"}
    await oncall.start(sensors, phone := "phone: {PHONE, after: 1m}")
    oncall.states["db"] = "down"
    await oncall.advance(400)
    if ended_by == "removal":
        oncall.configure({"other": ""}, phone)
    else:
        await oncall.daemon.resolve("db")
    await oncall.advance(20 * 60)
    oncall.configure(sensors, phone)
    await oncall.advance(400)
    oncall.states["db"] = "up"
    await oncall.advance(HOUR)
    assert oncall.incidents() == [] and "ended after" in oncall.calls()[-1]


@pytest.mark.parametrize("mishap", ["blind", "paused", "stopped", "removed"])
async def test_an_error_is_not_said_to_have_stopped_while_its_sensor_cannot_see(oncall, mishap):
    await oncall.start({"errors": ""}, ON_CALL)
    oncall.states["errors"] = "erring"
    await oncall.advance(20 * 60)
    if mishap == "blind":
        oncall.states["errors"] = "blind"
    elif mishap == "paused":
        await oncall.daemon.pause("errors")
    elif mishap == "removed":
        oncall.configure({"other": ""}, ON_CALL)
    else:
        await oncall.daemon.stop()
        await oncall.daemon.clock.suspend(HOUR)
        await oncall.daemon.start(listen=False)
    await oncall.advance(HOUR)
    heard = "".join(oncall.calls())
    assert "ended" not in heard and ("no longer watched" in heard) == (mishap == "removed")


async def test_commands_outside_the_chain_do_not_use_up_the_agents_runs(oncall):
    await oncall.start({"api": ""}, ON_CALL + "    one: {AGENT}\n    two: {AGENT}\n    three: {AGENT}")
    oncall.states["api"] = "down"
    await oncall.advance(600)
    assert oncall.calls() == [] and len(oncall.runs("three")) == 1


@pytest.mark.parametrize(
    ("chain", "every"),
    [(ON_CALL, 12 * 60), ("phone: {PHONE, after: 4h}", 3 * HOUR)],
    ids=["handled", "untaken"],
)
async def test_an_error_that_comes_more_often_than_after_reaches_the_person(oncall, chain, every):
    await oncall.start({"errors": "interval: 3m"}, chain)
    for _ in range(3):
        oncall.states["errors"] = "blip"
        await oncall.advance(every)
    assert pages(oncall)


async def test_a_change_that_reopens_during_a_mute_pages_nobody(oncall):
    await oncall.start({"errors": ""}, "oncall: {AGENT, fallback: true}\nphone: {PHONE, after: 3m}")
    oncall.states["errors"] = "blip"
    await oncall.advance(60)
    await oncall.mute("errors", seconds=HOUR)
    oncall.states["errors"] = "erring"
    await oncall.advance(280)
    assert oncall.calls() == []


async def test_an_end_that_was_held_is_withdrawn_if_the_problem_returns(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 1m, governor: {base_cooldown: 30m}}")
    for state, seconds in (("down", 120), ("up", 120), ("down", HOUR), ("up", HOUR)):
        oncall.states["api"] = state
        await oncall.advance(seconds)
    assert [call.count("ended") for call in oncall.calls()] == [0, 0, 1]


async def test_a_retry_is_left_out_if_all_that_woke_the_agent_has_ended(oncall):
    fails = "oncall: {command: [sh, -c, 'echo >> runs; exit 75'], format: text, fallback: true}"
    await oncall.start({"api": "interval: 1", "news": "attention: inform, interval: 1"}, fails)
    oncall.states.update(api="down", news="blip")
    await oncall.advance(23)
    oncall.states["api"] = "up"
    await oncall.advance(600)
    assert (oncall.daemon.folder / "runs").read_text() == "\n"


async def test_an_end_is_told_once_if_the_problem_is_back_only_under_a_mute(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 1m}")
    for state in ("down", "up"):
        oncall.states["api"] = state
        await oncall.advance(120)
    await oncall.mute("api", seconds=300)
    for state, seconds in (("down", 60), ("up", HOUR)):
        oncall.states["api"] = state
        await oncall.advance(seconds)
    assert [call.split()[1] for call in oncall.calls()] == ["unresolved", "ended"]


async def test_a_dependant_on_which_the_agent_fails_gets_a_line_that_says_so(oncall):
    fails = "oncall: {command: [sh, -c, 'exit 1'], format: text, fallback: true, sensors: api}"
    await oncall.start({"net": "", "api": "depends_on: net"}, fails + "\nphone: {PHONE, after: 1h}")
    oncall.states.update(net="down", api="down")
    await oncall.advance(300)
    (call,) = oncall.calls()
    assert "api is down | oncall keeps failing" in call


async def test_a_removed_sensor_stays_away_if_its_file_is_saved_again_at_once(oncall):
    await oncall.start({"api": "", "disk": ""}, phone := "phone: {PHONE, after: 1}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    daemon = oncall.daemon
    sensor_operations.remove(daemon.app, "api")
    oncall.configure({"disk": ""}, phone, top="# edited by hand")
    saved = time.time()
    daemon.home.config_file.touch()
    await oncall.advance(5)
    os.utime(daemon.home.config_file, (saved - 60, saved - 60))
    await oncall.advance(300)
    assert [call.split()[1] for call in oncall.calls()] == ["unresolved", "no"]
