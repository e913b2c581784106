"""`per`: counts of lines and facts, and the rise of counters."""

import random

import pytest

from sensorium import Document, Lines, Signal
from sensorium.pipeline.pick.rates import Rates
from tests.picking.timeline import DocumentSettings, FactSettings, LineSettings, Timeline


def errors(count):
    return Lines(["ERROR no disk"] * count + ["fine"], origin="app.log")


async def test_a_burst_of_lines_fires_once_and_clears_with_time_alone(watch_with):
    watch = await watch_with(LineSettings(match="ERROR", per="5m", above=50))
    assert await watch.feed(errors(30)) + await watch.wait(200) == []
    await watch.restart()
    assert await watch.feed(errors(21)) == ["matching lines of app.log in 5m: 51 is above 50 (was 30)"]
    assert watch.signals[-1].data["last"] == "ERROR no disk"
    await watch.wait(99)
    assert watch.signals[-1].type == "condition.met"
    await watch.wait(1)
    assert watch.signals[-1].type == "condition.cleared"
    await watch.wait(200)
    assert len(await watch.feed(errors(51))) == 1


async def test_too_few_is_told_only_once_a_whole_window_has_been_watched(watch_with):
    watch = await watch_with(LineSettings(match="ERROR", per="1d", below=1))
    for _ in range(5):
        assert await watch.feed(errors(0)) + await watch.wait(4 * 3600) == []
        await watch.restart()
    assert await watch.feed(errors(0)) + await watch.wait(4 * 3600 - 1) == []
    assert await watch.wait(1) == ["matching lines of app.log in 1d: 0 is below 1"]


async def test_a_sleep_of_the_machine_is_not_too_few(watch_with):
    watch = await watch_with(LineSettings(per="5m", below=1))
    await watch.feed(errors(1))
    await watch.clock.suspend(8 * 3600)
    assert await watch.wait(299) == []
    assert len(await watch.wait(1)) == 1


async def test_a_clock_that_is_set_back_does_not_keep_a_count_up(watch_with):
    watch = await watch_with(LineSettings(per=60, above=1))
    await watch.feed(errors(5))
    watch.clock.shift(-86400)
    await watch.feed(errors(0))
    await watch.wait(61)
    assert watch.signals[-1].type == "condition.cleared"


async def test_facts_count_once_and_are_not_told_themselves(watch_with):
    watch = await watch_with(FactSettings(per="1h", above=2))
    facts = [Signal("order.paid", id=str(number)) for number in range(3)]
    assert await watch.feed(*facts[:2]) == []
    await watch.restart()
    assert await watch.feed(*facts[:2]) == []
    assert await watch.feed(*facts) == ["events in 1h: 3 is above 2 (was 2)"]


async def polled(watch_with, counters, interval, **settings):
    """The value that the gate is given at each poll of a counter."""
    watch = await watch_with(DocumentSettings(**settings))
    values = []
    for counter in counters:
        await watch.feed(Document(str(counter)))
        values.append(watch.values[-1])
        await watch.wait(interval)
    return values


async def test_the_reset_of_a_counter_is_no_drop_and_its_rise_falls_back_to_zero(watch_with):
    assert await polled(watch_with, [1000, 1010, 1030, 5, 5, 5], 30, per=60) == [0, 10, 30, 25, 5, 0]


async def test_a_rise_over_a_long_gap_is_no_spike(watch_with):
    assert await polled(watch_with, [0, 3600], 3600, per=60) == [0, 60]


async def test_a_counter_in_lines_is_picked_first(watch_with):
    watch = await watch_with(LineSettings(extract=r"dropped=(\d+)", per=60, above=10))
    assert await watch.feed(Lines(["dropped=500", "dropped=505"])) == []
    assert "15 is above 10" in (await watch.feed(Lines(["dropped=515"])))[0]
    await watch.wait(60)
    assert watch.signals[-1].type == "condition.cleared"


def test_unusual_is_given_the_count_evenly_and_learns_a_rate():
    timeline = Timeline(LineSettings(per="10m", unusual="high"))
    chance = random.Random(1)
    for _ in range(1500):
        assert timeline.feed(errors(chance.randint(2, 6))) + timeline.wait(120) == []
    assert len(timeline.feed(errors(500)) + timeline.wait(600)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_count_is_right_to_a_sixtieth_of_its_window_in_bounded_room(seed):
    chance = random.Random(seed)
    rates = Rates(LineSettings(per=600), {})
    now = 0.0
    times = []
    for _ in range(500):
        now += chance.choice([0.1, 1, 7, 30, 400]) * chance.random()
        times.append(now)
        rates.count("", 1, now, now)
        (value,) = rates.values(now)
        assert (
            sum(now - time < 590 for time in times) <= value.value <= sum(now - time < 600 for time in times)
        )
        assert len(rates.take_changes()[""]["spans"]) <= 62


def test_no_timer_is_left_once_a_count_has_fallen_to_zero():
    timeline = Timeline(LineSettings(match="ERROR", per="5m", above=50))
    timeline.feed(errors(51))
    timeline.wait(500)
    assert timeline.gate.next_call is None
