import sqlite3
from contextlib import closing

import pytest

from sensorium import Runtime, SensoriumError
from sensorium.model.readings import Change, Condition
from sensorium.pipeline.gate.settings import GateSettings
from sensorium.replay.simulation import Replay
from sensorium.sensing.store import SensorStore
from sensorium.testing import ManualClock
from tests.incidents.switches import Switch, states

STACK = {"redis": "interval: 10m", "api": "depends_on: redis", "errors": "depends_on: [redis]"}
ONCALL = "oncall: {AGENT}"


async def outage(oncall, sensors=STACK):
    await oncall.start(sensors, ONCALL)
    oncall.states.update(redis="down", api="down", errors="erring")
    await oncall.advance(120)


async def test_an_outage_is_one_run_although_the_dependants_notice_it_first(oncall):
    await outage(oncall)
    await oncall.advance(1200)
    (run,) = oncall.runs()
    assert "redis is down (also affected: api" in run and "api is down" not in run
    assert oncall.why("api") == ["skipped: counted under redis, which its sensor depends on"]
    by_sensor = {each.sensor: each for each in oncall.incidents()}
    assert by_sensor["redis"].counted["api"] == 1
    assert (by_sensor["api"].state, by_sensor["api"].cause) == ("hidden", "redis")


async def test_a_restart_and_the_recovery_start_no_further_run(oncall):
    await outage(oncall, STACK | {"redis": "interval: 30"})
    await oncall.restart()
    await oncall.advance(300)
    oncall.states.clear()
    await oncall.advance(7200)
    assert len(oncall.runs()) == 1
    assert oncall.incidents() == []


async def test_a_dependant_wakes_at_once_when_its_cause_is_well(oncall):
    await oncall.start(STACK, listen=True)
    oncall.states["api"] = "down"
    await oncall.advance(30)
    assert oncall.heard() == ["api is down"]


async def test_what_is_still_so_when_the_cause_has_ended_wakes_once(oncall):
    await outage(oncall, STACK | {"redis": "interval: 30"})
    oncall.states["redis"] = "up"
    await oncall.advance(180)
    told = "".join(oncall.runs()[1:])
    assert told.count("still so after redis cleared: api is down") == 1
    assert "errors logged an error" in told


async def test_a_dependant_gets_its_interval_to_recover(oncall):
    await outage(oncall, {"redis": "interval: 1", "api": "depends_on: redis, interval: 50"})
    oncall.states["redis"] = "up"
    await oncall.advance(45)
    oncall.states["api"] = "up"
    await oncall.advance(300)
    assert len(oncall.runs()) == 1


@pytest.mark.parametrize("mishap", ["broken", "paused", "removed"])
async def test_a_cause_that_cannot_see_hides_nothing(oncall, mishap):
    sensors = {"redis": "interval: 30", "api": "depends_on: redis"}
    await outage(oncall, sensors)
    if mishap == "broken":
        oncall.states["redis"] = "blind"
    elif mishap == "paused":
        SensorStore(oncall.daemon.app.journal).pause("", "redis", 1e18)
    else:
        oncall.configure(sensors | {"redis": "enabled: false"}, ONCALL)
    await oncall.daemon.settle()
    await oncall.advance(500)
    assert "api is down" in "".join(oncall.runs()[1:])


async def test_a_fact_waits_for_the_cause_and_is_not_lost(oncall):
    await oncall.start({"redis": "", "orders": "depends_on: redis"}, "phone: {PHONE, after: 1h}", listen=True)
    oncall.states.update(redis="down", orders="fact 17")
    await oncall.advance(300)
    assert [line[:13] for line in oncall.heard()] == ["redis is down"]
    assert "held: waits until redis, which its sensor depends on, has cleared" in oncall.why("orders")[0]
    assert [(each.state, each.cause) for each in oncall.incidents() if each.kind == "fact"] == [
        ("hidden", "redis")
    ]
    oncall.states["redis"] = "up"
    await oncall.advance(90)
    assert oncall.heard()[1:] == ["order 17"]


async def test_the_signal_of_a_once_sensor_waits_for_the_cause(oncall):
    await oncall.start({"redis": "", "job": "depends_on: redis, once: true"}, listen=True)
    oncall.states.update(redis="down", job="blip")
    await oncall.advance(300)
    oncall.states["redis"] = "up"
    await oncall.advance(90)
    assert oncall.heard()[1:] == ["job logged an error"]


@pytest.mark.parametrize(("lasts", "told"), [(300, "redis"), (40, "api")])
async def test_a_dependant_waits_for_a_cause_that_must_hold_for_a_minute(oncall, lasts, told):
    await oncall.start({"redis": "for: 1m, interval: 10", "api": "depends_on: redis, interval: 5"}, ONCALL)
    oncall.states.update(redis="down", api="down")
    await oncall.advance(lasts)
    oncall.states["redis"] = "up"
    await oncall.advance(100 - min(lasts, 100))
    (run,) = oncall.runs()
    assert run.count("[sensorium sensor=") == 1 and f"{told} is down" in run


async def test_a_chain_of_causes_is_one_run_and_each_link_that_stays_down_wakes_in_turn(oncall):
    await oncall.start({"net": "", "db": "depends_on: net", "api": "depends_on: db"}, listen=True)
    oncall.states.update(net="down", db="down", api="down")
    for mended in ("net", "db", "api"):
        await oncall.advance(300)
        oncall.states[mended] = "up"
    assert [line.split(" is down")[0] for line in oncall.heard()] == [
        "net",
        "still so after net cleared: db",
        "still so after db cleared: api",
    ]


async def test_an_embedded_runtime_that_restarts_in_an_outage_tells_nothing_new(tmp_path):
    states.clear()
    states.update(redis="down", api="down", web="down")
    clock = ManualClock()
    for _ in range(2):
        async with Runtime(store=tmp_path / "journal.db", clock=clock) as runtime:
            await runtime.start(Switch(), name="redis")
            for name in ("api", "web"):
                await runtime.start(Switch(depends_on="redis"), name=name)
                await clock.advance(2)
            await clock.advance(120)
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database:
        assert database.execute("SELECT count(*) FROM signals").fetchall() == [(3,)]


async def test_a_cause_that_does_not_poll_gets_a_short_while_to_report(oncall):
    oncall.daemon.configure(
        "sensors:\n  pushed: {log: app.log, silent_for: 1d}\n"
        "  api: {python: 'tests.incidents.switches:Switch', depends_on: pushed}"
    )
    oncall.states["api"] = "down"
    await oncall.daemon.start()
    await oncall.advance(20)
    ((second, lines),) = oncall.daemon.told()
    assert lines == ["api is down"] and 15 <= second <= 17


async def test_an_embedded_runtime_follows_depends_on():
    states.clear()
    async with Runtime(clock=(clock := ManualClock())) as runtime:
        with pytest.raises(SensoriumError, match="redis"):
            await runtime.start(Switch(depends_on="redis"), name="api")
        await runtime.start(Switch(interval=600), name="redis")
        await runtime.start(Switch(depends_on="redis"), name="api")
        await clock.advance(2)
        states.update(redis="down", api="down")
        await clock.advance(60)
        wake = await anext(runtime.wakes())
    assert [signal.sensor for signal in wake.signals] == ["redis"]


def test_a_replay_counts_dependants_under_their_cause_and_tells_what_outlasts_it():
    settings = {"redis": GateSettings(), "api": Switch.Config(depends_on="redis")}
    replay = Replay(lambda name: settings.get(name, settings["api"]), None)
    runs = [
        (0, "redis", [Condition(False)]),
        (100, "api", [Condition(True, "api is down")]),
        (101, "errors", [Change(2, "refused", "refused")]),
        (104, "redis", [Condition(True, "redis is down")]),
        (500, "redis", [Condition(False, "redis is up")]),
    ]
    wakes = [
        (round(wake.time), [s.summary for s in wake.signals if s.attention.wakes])
        for wake in replay.wakes(runs)
    ]
    assert wakes == [(104, ["redis is down"]), (545, ["still so after redis cleared: api is down"])]
    assert (replay.tally.incidents, replay.tally.withheld) == (2, 2)


@pytest.mark.parametrize(("is_down", "told"), [(True, (164, "redis is down")), (False, (130, "api is down"))])
def test_a_replay_waits_for_a_cause_that_must_hold(is_down, told):
    settings = {"redis": GateSettings(for_=60), "api": Switch.Config(depends_on="redis")}
    runs = [
        (0, "redis", [Condition(False)]),
        (100, "api", [Condition(True, "api is down")]),
        (104, "redis", [Condition(True, "redis is down")]),
        (130, "redis", [Condition(is_down, "redis is down")]),
    ]
    wakes = Replay(settings.get, None).wakes(runs)
    assert [(round(wake.time), signal.summary) for wake in wakes for signal in wake.signals] == [told]
