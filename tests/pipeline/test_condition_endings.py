"""A condition ends as a recovery only when a reading is back to normal. Any other end gives its reason."""

import json
import math
import random

import httpx2
import pytest

from sensorium.config.secrets import Secrets
from sensorium.model.durations import DAY, HOUR
from sensorium.model.readings import Value
from sensorium.model.signals import END_REASON
from tests.cli_harness import TIMEOUT
from tests.loopback import Answer, free_port
from tests.pipeline.timeline import START, Timeline

TOKEN = "open-7-sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def told(daemon):
    """Each condition's signal as its key and `met`, `recovered` or the reason for its end."""
    return [(each.subject, outcome(each)) for each in daemon.stored("condition.*")]


def outcome(signal):
    return "met" if signal.type == "condition.met" else (signal.data or {}).get(END_REASON, "recovered")


def watch(daemon, **settings):
    daemon.configure({"governor": False, "sensors": {"it": settings}})


class Script:
    """A script sensor that prints what the test last gave it."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.output = daemon.folder / "output"
        for name in ("one.sh", "two.sh"):
            (daemon.folder / name).write_text(f"cat {self.output} || exit 2\n")

    def prints(self, *readings):
        self.output.write_text("".join(json.dumps(reading) + "\n" for reading in readings))

    async def start(self, *readings, **settings):
        self.prints(*readings)
        watch(self.daemon, **{"script": "one.sh"} | settings)
        await self.daemon.start()

    async def polls(self, count, *readings):
        self.prints(*readings)
        await self.daemon.advance(30 * count)

    async def edit(self, **settings):
        watch(self.daemon, **{"script": "one.sh"} | settings)
        await self.daemon.advance(1)


class Hook:
    """A webhook sensor, and its sender."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.port = free_port()
        Secrets(daemon.home).set("HOOK", TOKEN)

    async def start(self, **settings):
        watch(self.daemon, webhook=self.port, secret="HOOK", **settings)
        await self.daemon.restart()

    async def post(self, body):
        async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=TIMEOUT) as client:
            reply = await client.post(f"http://127.0.0.1:{self.port}/", json=body, headers=BEARER)
        reply.raise_for_status()

    async def fires(self, *names):
        alerts = [{"status": "firing", "labels": {"alertname": name}} for name in names]
        await self.post({"groupKey": "all", "alerts": alerts})


@pytest.fixture
def script(daemon):
    return Script(daemon)


@pytest.fixture
def hook(daemon):
    return Hook(daemon)


def value(number, key="a"):
    return {"value": number, "key": key}


def down(key="a", **fields):
    return {"condition_met": True, "key": key, **fields}


async def test_a_level_that_unusual_accepts_is_no_recovery_and_wakes_no_program(daemon, script):
    await script.start(value(600), unusual="low", interval="20m", trigger="flips")
    await daemon.advance(105 * 1200)
    script.prints(value(0) | {"data": {END_REASON: "mine"}})
    await daemon.advance(7 * HOUR)
    assert told(daemon) == [("a", "met"), ("a", "usual")]
    end = daemon.stored()[-1]
    assert (end.summary, end.attention) == ("still 0, which now counts as usual", "log")


@pytest.mark.parametrize("hour", range(0, 24, 3))
@pytest.mark.parametrize(("hours_down", "end"), [(1, "recovered"), (9, "usual")])
def test_orders_that_stay_at_zero_have_not_recovered_at_any_time_of_day(hour, hours_down, end):
    line = Timeline(unusual="low")
    noise = random.Random(hour)
    began = 5 * DAY + hour * HOUR
    for time in range(0, int(began + 8 * HOUR), 600):
        usual = 350 + 250 * math.sin((START + time) / DAY * math.tau) + noise.gauss(0, 10)
        line.at(time, Value(0 if 0 <= time - began < hours_down * HOUR else usual))
    ends = [outcome(signal) for time, signal in line.told if time > began and outcome(signal) != "met"]
    assert set(ends) == {end}


async def test_a_sensor_cannot_give_a_reason_for_an_end(daemon, script):
    data = {END_REASON: "usual", "mine": 1}
    await script.start(down())
    await script.polls(
        1, down(condition_met=False, data=data), {"type": "condition.cleared", "key": "b", "data": data}
    )
    assert [each.data for each in daemon.stored("condition.cleared")] == [{"mine": 1}] * 2


async def test_a_true_condition_outlasts_an_edit_of_its_limit_until_a_reading_ends_it(daemon, script):
    await script.start(value(99), above=90)
    await script.edit(above=92)
    await script.polls(5, value(99))
    assert told(daemon) == [("a", "met")]
    await script.edit(above=100)
    assert told(daemon) == [("a", "met"), ("a", "recovered")]


async def test_an_edit_does_not_restart_the_wait_of_for(daemon, script):
    await script.start(value(99), value(91, "b"), above=90, **{"for": "5m"})
    await script.polls(6)
    await script.edit(above=92, **{"for": "5m"})
    await script.polls(5)
    assert told(daemon) == [("a", "met")]


async def test_a_count_that_an_edit_restarts_is_no_recovery_until_it_covers_its_time(daemon, script):
    settings = {"per": "5m", "above": 50}
    await script.start(value(0), **settings)
    for count in range(1, 20):
        if count == 8:
            await script.edit(exclude="noise", **settings)
        await script.polls(1, value(10 * count))
    assert told(daemon) == [("a", "met")]
    await script.polls(10, value(190))
    assert told(daemon) == [("a", "met"), ("a", "recovered")]


async def test_another_source_continues_ends_or_loses_each_true_key(daemon, script):
    await script.start(down("a"), down("b"), down("c"))
    script.prints(down("a"), down("b", condition_met=False))
    await script.edit(script="two.sh")
    await daemon.advance(120)
    assert told(daemon)[3:] == [("a", "met"), ("b", "recovered"), ("c", "unwatched")]


async def test_a_value_whose_limit_is_removed_is_no_longer_watched(daemon, script):
    await script.start(value(99), above=90)
    await script.edit()
    await daemon.advance(120)
    assert told(daemon) == [("a", "met"), ("a", "unwatched")]


async def test_until_does_not_turn_an_outage_into_a_recovery(daemon):
    watch(daemon, command="exit 1", exit_status=True)
    await daemon.start()
    watch(daemon, command="exit 1", until="success")
    await daemon.restart()
    await daemon.advance(60)
    assert told(daemon) == [(None, "met"), (None, "unwatched")]


async def test_a_source_that_leaves_a_list_is_no_longer_watched(daemon):
    urls = [f"http://127.0.0.1:{free_port()}/{name}" for name in "abc"]
    watch(daemon, http=urls)
    await daemon.start()
    await daemon.advance(65)
    watch(daemon, http=urls[:2])
    await daemon.restart()
    await daemon.advance(300)
    [(key, reason)] = told(daemon)[3:]
    assert (key[-2:], reason) == ("/c", "unwatched")


async def test_a_new_filter_ends_only_the_alerts_that_it_drops(daemon, hook):
    await hook.start()
    await hook.fires("Disk", "Noise")
    await hook.start(exclude="Noise")
    await daemon.advance(3 * HOUR)
    assert told(daemon)[2:] == [("Noise", "unwatched")]
    assert daemon.stored()[-1].summary == "the edited sensor filters it out"


async def test_a_pushed_value_ends_only_if_a_new_filter_drops_it(daemon, hook):
    await hook.start(select="level", above=90)
    await hook.post({"level": 99, "room": "cellar"})
    await hook.start(select="level", above=90, exclude="attic")
    await daemon.advance(3 * DAY)
    assert [kind for _, kind in told(daemon)] == ["met"]
    await hook.start(select="level", above=90, exclude="cellar")
    await daemon.advance(HOUR + 60)
    assert [kind for _, kind in told(daemon)] == ["met", "unwatched"]


async def test_a_key_that_polls_used_to_repeat_ends_and_fires_again_on_its_return(daemon, script):
    await script.start(down())
    await script.polls(1, down())
    await daemon.restart()
    await script.polls(2)
    assert told(daemon) == [("a", "met")]
    await script.polls(1)
    end = daemon.stored()[-1]
    assert (end.summary, end.attention) == ("nothing has reported it for 90s", "inform")
    assert "no longer watched" in str(daemon.why("it"))
    await script.polls(1, down())
    await script.polls(3)
    assert told(daemon) == [("a", "met"), ("a", "unwatched")] * 2


async def test_a_row_whose_value_keeps_changing_ends_when_it_leaves_its_list(daemon, script):
    await script.start(value(91), value(0, "b"), above=90)
    for number in range(92, 97):
        await script.polls(1, value(number), value(0, "b"))
    await script.polls(3, value(0, "b"))
    assert told(daemon) == [("a", "met"), ("a", "unwatched")]


async def test_a_script_that_prints_only_changes_keeps_its_condition(daemon, script):
    await script.start(value(91), above=90)
    for number in range(92, 101):
        await script.polls(1, value(number))
    await script.polls(10)
    await script.edit(above=92)
    await script.polls(10)
    assert told(daemon) == [("a", "met")]


async def test_a_page_that_is_not_modified_keeps_its_condition(daemon, server):
    watch(daemon, http=server.on("/", Answer("99", headers={"ETag": '"a"'})), above=90)
    await daemon.start()
    await daemon.advance(300)
    assert server.requests[-1].headers["if-none-match"]
    assert told(daemon) == [(None, "met")]


async def test_a_low_count_that_is_held_back_after_a_restart_is_not_absent(daemon, script):
    await script.start(value(7), per="3m", below=1)
    await daemon.advance(300)
    await daemon.restart()
    await daemon.advance(300)
    assert told(daemon) == [("a", "met")]
    await script.polls(3)
    assert told(daemon) == [("a", "met"), ("a", "unwatched")]


async def test_failed_runs_pauses_sleep_and_downtime_are_no_absence(daemon, script):
    await script.start(down())
    await script.polls(1, down())
    script.output.unlink()
    await daemon.advance(600)
    await daemon.pause("it")
    await daemon.advance(HOUR)
    await daemon.stop()
    await daemon.advance(DAY)
    script.prints()
    await daemon.start()
    await daemon.resume("it")
    await daemon.clock.suspend(DAY)
    await script.polls(4, down())
    assert told(daemon) == [("a", "met")]


async def test_a_key_that_vanishes_while_pending_never_fires(daemon, script):
    await script.start(down(), **{"for": "5m"})
    await script.polls(1, down())
    await script.polls(12)
    assert told(daemon) == []


async def test_a_key_that_comes_and_goes_keeps_to_its_cooldown(daemon, script):
    await script.start(down(), cooldown="1h", trigger="flips")
    for _ in range(3):
        await script.polls(2, down())
        await script.polls(3)
    assert [each.attention for each in daemon.stored()] == ["wake", "log"]


async def test_an_alert_that_was_sent_once_ends_after_a_day_of_listening(daemon, hook):
    await hook.start()
    await hook.fires("Disk")
    for _ in range(4):
        await daemon.advance(6 * HOUR)
        await daemon.clock.suspend(DAY)
        await daemon.stop()
        await daemon.advance(DAY)
        await daemon.start()
    assert told(daemon) == [("Disk", "met")]
    await daemon.advance(HOUR + 300)
    assert daemon.stored()[-1].summary == "nothing has reported it for 25h"
    await hook.fires("Disk")
    assert told(daemon) == [("Disk", "met"), ("Disk", "unwatched"), ("Disk", "met")]


async def test_waiting_for_an_alert_to_repeat_writes_nothing(daemon, hook):
    await hook.start()
    await hook.fires("Disk")
    await daemon.advance(600)
    query = "SELECT * FROM sensors, gate_keys"
    stored = list(daemon.app.journal.database.execute(query))
    await daemon.advance(6 * HOUR)
    assert list(daemon.app.journal.database.execute(query)) == stored


async def test_an_alert_ends_after_three_missed_repeats(daemon, hook):
    await hook.start()
    for _ in range(3):
        await hook.fires("Disk")
        await daemon.advance(600)
    await daemon.advance(1100)
    assert told(daemon) == [("Disk", "met")]
    await daemon.advance(200)
    assert told(daemon) == [("Disk", "met"), ("Disk", "unwatched")]


async def test_a_group_that_is_sent_again_for_a_new_alert_or_a_retry_shows_no_interval(daemon, hook):
    await hook.start()
    for count in range(1, 5):
        for wait in (15, 15, 270):
            await hook.fires(*"abcd"[:count])
            await daemon.advance(wait)
    await daemon.advance(13 * HOUR)
    assert {kind for _, kind in told(daemon)} == {"met"}
