import random

import pytest

from sensorium.api.reporting.health import status
from sensorium.sensing.store import SensorStore
from tests.cli_harness import until
from tests.config.workspace import Workspace


async def test_a_muted_sensor_wakes_nobody_and_what_is_still_true_wakes_once_at_the_end(oncall):
    await oncall.start({"api": "", "blip": "", "errors": ""}, listen=True)
    await oncall.mute("api", "blip", "errors", seconds=600)
    oncall.states.update(api="down", blip="down", errors="erring")
    await oncall.advance(200)
    oncall.states.update(blip="up", errors="up")
    assert oncall.why("api") == ["skipped: its sensor was muted"]
    assert {each.state for each in oncall.incidents()} == {"muted"}
    await oncall.advance(7200)
    assert oncall.daemon.told()[0] == (602, ["still so after the mute: api is down"])
    assert len(oncall.daemon.wakes) == 1


async def test_a_change_that_goes_on_after_the_mute_wakes(oncall):
    await oncall.start({"errors": ""}, listen=True)
    await oncall.mute("errors", seconds=100)
    oncall.states["errors"] = "erring"
    await oncall.advance(200)
    assert oncall.heard() == ["goes on after the mute: errors logged an error"]


async def test_a_mute_ends_on_time_across_a_restart_and_a_sleep(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE}")
    await oncall.mute("api", seconds=3600)
    oncall.states["api"] = "down"
    await oncall.advance(60)
    await oncall.restart()
    await oncall.daemon.clock.suspend(3000)
    assert oncall.calls() == []
    await oncall.daemon.clock.suspend(600)
    (call,) = oncall.calls()
    assert call == "api: still so after the mute: api is down | incident 1; to take it: sensorium ack 1"


async def test_a_program_that_was_told_of_a_condition_learns_of_its_end_after_the_mute(oncall):
    await oncall.start({"api": ""}, "log: {command: [sh, agent.sh, log], sensors: api, each: true}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    await oncall.mute("api", seconds=300)
    oncall.states["api"] = "up"
    await oncall.advance(290)
    assert len(oncall.runs("log")) == 1
    await oncall.advance(20)
    assert "condition.cleared" in oncall.runs("log")[1]


async def test_what_was_fixed_since_the_last_poll_does_not_wake_at_the_end(oncall):
    await oncall.start({"api": "interval: 5m"}, "oncall: {AGENT}")
    await oncall.mute("api", seconds=3600)
    oncall.states["api"] = "down"
    await oncall.advance(400)
    oncall.states["api"] = "up"
    await oncall.daemon.unmute("api")
    await oncall.advance(600)
    assert oncall.runs() == []


async def test_what_the_poll_at_the_end_finds_is_told_once(oncall):
    await oncall.start({"api": "interval: 5m, trigger: while_true, cooldown: 0"}, listen=True)
    await oncall.mute("api", seconds=400)
    oncall.states["api"] = "down"
    await oncall.advance(450)
    assert oncall.heard() == ["still so after the mute: api is down"]


@pytest.mark.parametrize(("then", "heard"), [("up", []), ("down", ["still so after the mute: api is down"])])
async def test_a_sensor_that_is_paused_at_the_end_is_told_of_only_once_it_has_looked(oncall, then, heard):
    await oncall.start({"api": ""}, listen=True)
    await oncall.mute("api", seconds=100)
    oncall.states["api"] = "down"
    await oncall.advance(60)
    SensorStore(oncall.daemon.app.journal).pause("", "api", oncall.daemon.clock.now() + 600)
    await oncall.daemon.settle()
    await oncall.advance(300)
    assert oncall.heard() == []
    oncall.states["api"] = then
    await oncall.advance(400)
    assert oncall.heard() == heard


@pytest.mark.parametrize("state", ["down", "blip", "fact 17"])
async def test_the_signal_of_a_once_sensor_waits_out_a_long_mute(oncall, state):
    await oncall.start({"job": "once: true"}, "oncall: {AGENT}")
    await oncall.mute("job", seconds=4 * 3600)
    oncall.states["job"] = state
    await oncall.advance(60)
    await oncall.daemon.clock.suspend(3 * 3600)
    assert oncall.runs() == []
    await oncall.daemon.clock.suspend(3600)
    (run,) = oncall.runs()
    assert "sensor=job" in run


async def test_muted_facts_are_owed_to_nobody_and_are_counted_at_the_end(oncall):
    await oncall.start({"orders": ""}, listen=True)
    await oncall.restart()
    for facts in (range(3), range(3, 5)):
        await oncall.mute("orders", seconds=200)
        for number in facts:
            oncall.states["orders"] = f"fact {number}"
            await oncall.advance(40)
        await oncall.advance(200)
    assert [each.data["count"] for each in oncall.daemon.stored("mute.ended")] == [3, 2]
    assert [each.pending for each in status(oncall.daemon.app).consumers] == [2]


def test_the_commands_mute_by_glob_and_unmute(cli, project, home):
    Workspace(project).user(
        "sensors:\n"
        "  db-1: {command: test ! -e ~/down, exit_status: true, interval: 0.1}\n"
        "  db-2: {heartbeat: 1h}\n"
        "  web: {heartbeat: 1h}\n"
    )
    assert "did you mean 'web'?" in cli("mute", "wbe", "--for", "1h", status=1).stderr
    assert cli("mute", "db-*", "--for", "1h").stdout == "muted db-1, db-2 for 1h\n"
    assert cli("incidents").stdout == "Nothing is unresolved.\n"
    run = cli.start("run")
    (home / "down").touch()
    (incident,) = until(lambda: cli.json("incidents")["incidents"])
    assert (incident["sensor"], incident["kind"], incident["state"]) == ("db-1", "condition", "muted")
    assert "db-1: muted until" in cli("status").stdout
    assert cli("unmute").stdout == "unmuted db-1, db-2\n"
    assert "still so after the mute" in run.line("sensor=db-1")
    listed = cli("incidents").stdout
    assert "db-1" in listed and "; open" in listed


@pytest.mark.parametrize("seed", range(8))
async def test_whatever_the_order_of_failures_mutes_and_restarts_a_true_condition_is_told(oncall, seed):
    sensors = {"net": "interval: 5m", "db": "depends_on: net, interval: 2m", "api": "depends_on: [db, net]"}
    daemon = oncall.daemon
    dice = random.Random(seed)
    states = oncall.states
    await oncall.start(sensors, top="governor: false", listen=True)
    for _ in range(25):
        name = dice.choice(list(sensors))
        match dice.choice(["set", "set", "set", "mute", "unmute", "pause", "restart"]):
            case "set":
                states[name] = dice.choice(["down", "down", "up", "blind"])
            case "mute":
                await oncall.mute(name, seconds=dice.choice([5, 100, 900]))
            case "unmute":
                await oncall.daemon.unmute(name)
            case "pause":
                SensorStore(daemon.app.journal).pause("", name, daemon.clock.now() + dice.choice([20, 400]))
                await daemon.settle()
            case "restart":
                await daemon.restart()
        await oncall.advance(dice.choice([0, 3, 40, 200]))
    # One sensor stays down, and whatever it depends on ends up well or unable to see.
    stays = dice.choice(list(sensors))
    states.update({name: dice.choice(["up", "blind"]) for name in sensors} | {stays: "down"})
    await oncall.advance(2400)

    told = [signal for wake in daemon.wakes for signal in wake.signals if signal.sensor == stays]
    last = [signal for signal in told if signal.type.startswith("condition.")][-1]
    assert last.type == "condition.met" and last.attention.wakes
    assert (stays, "open") in {(each.sensor, each.state) for each in oncall.incidents()}
