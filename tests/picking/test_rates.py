"""`per`: counts of lines and facts, and the rise of counters."""

import random

import pytest

from sensorium import Document, Lines, Signal
from sensorium.pipeline.pick.rates import Rates
from tests.picking.timeline import DocumentSettings, FactSettings, LineSettings, Timeline


def errors(count):
    return Lines(["ERROR no disk"] * count + ["fine"], origin="app.log")


def test_a_burst_of_lines_fires_once_and_clears_with_time_alone():
    timeline = Timeline(LineSettings(match="ERROR", per="5m", above=50))
    assert timeline.feed(errors(30)) + timeline.wait(200) == []
    timeline.restart()
    assert timeline.feed(errors(21)) == ["matching lines of app.log in 5m: 51 is above 50 (was 30)"]
    assert timeline.signals[-1].data["last"] == "ERROR no disk"
    timeline.wait(99)
    assert timeline.signals[-1].type == "condition.met"
    timeline.wait(1)
    assert timeline.signals[-1].type == "condition.cleared"
    timeline.wait(200)
    assert timeline.gate.next_call is None
    assert len(timeline.feed(errors(51))) == 1


def test_too_few_is_told_only_once_a_whole_window_has_been_watched():
    timeline = Timeline(LineSettings(match="ERROR", per="1d", below=1))
    for _ in range(5):
        assert timeline.feed(errors(0)) + timeline.wait(4 * 3600) == []
        timeline.restart()
    assert timeline.feed(errors(0)) + timeline.wait(4 * 3600 - 1) == []
    assert timeline.wait(1) == ["matching lines of app.log in 1d: 0 is below 1"]


def test_a_sleep_of_the_machine_is_not_too_few():
    timeline = Timeline(LineSettings(per="5m", below=1))
    timeline.feed(errors(1))
    timeline.now += 8 * 3600
    assert timeline.wait(299) == []
    assert len(timeline.wait(1)) == 1


def test_a_clock_that_is_set_back_does_not_keep_a_count_up():
    timeline = Timeline(LineSettings(per=60, above=1))
    timeline.feed(errors(5))
    timeline.now -= 86400
    timeline.feed(errors(0))
    timeline.wait(61)
    assert timeline.signals[-1].type == "condition.cleared"


def test_facts_count_once_and_are_not_told_themselves():
    timeline = Timeline(FactSettings(per="1h", above=2))
    facts = [Signal("order.paid", id=str(number)) for number in range(3)]
    assert timeline.feed(*facts[:2]) == []
    timeline.restart()
    assert timeline.feed(*facts[:2]) == []
    assert timeline.feed(*facts) == ["events in 1h: 3 is above 2 (was 2)"]


def polled(counters, interval, **settings):
    """The value that the gate is given at each poll of a counter."""
    timeline = Timeline(DocumentSettings(**settings))
    return [
        timeline.gate.feed([Document(str(counter))], at * interval).decisions[-1].reading.value
        for at, counter in enumerate(counters)
    ]


def test_the_reset_of_a_counter_is_no_drop_and_its_rise_falls_back_to_zero():
    assert polled([1000, 1010, 1030, 5, 5, 5], 30, per=60) == [0, 10, 30, 25, 5, 0]


def test_a_rise_over_a_long_gap_is_no_spike():
    assert polled([0, 3600], 3600, per=60) == [0, 60]


def test_a_counter_in_lines_is_picked_first():
    timeline = Timeline(LineSettings(extract=r"dropped=(\d+)", per=60, above=10))
    assert timeline.feed(Lines(["dropped=500", "dropped=505"])) == []
    assert "15 is above 10" in timeline.feed(Lines(["dropped=515"]))[0]
    timeline.wait(60)
    assert timeline.signals[-1].type == "condition.cleared"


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
