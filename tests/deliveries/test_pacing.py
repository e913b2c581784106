"""A shared budget, in replays: noise does not hold up an alarm, or a signal that was asked for."""

import pytest

from sensorium import Condition, Signal, Value
from sensorium.model.durations import DAY, HOUR
from sensorium.model.governor_settings import GovernorSettings
from sensorium.pipeline.gate.settings import GateSettings
from sensorium.replay.simulation import Replay

BUDGET = GovernorSettings()


def replayed(runs, **settings):
    replay = Replay(lambda name: GateSettings(**settings.get(name, {})), BUDGET)
    return list(replay.wakes(sorted(runs, key=lambda run: run[0])))


def first_told(wakes, sensor):
    return next(wake.time for wake in wakes if any(each.sensor == sensor for each in wake.signals))


@pytest.mark.parametrize("hour", [0.3, 7, 23.9, 30])
def test_an_alarm_is_not_kept_waiting_by_a_value_that_differs_at_every_poll(hour):
    noise = [(time, "load", [Value(time)]) for time in range(0, 31 * 3600, 30)]
    wakes = replayed([*noise, (hour * HOUR + 1, "disk", [Condition(True, "disk full")])])
    assert first_told(wakes, "disk") - hour * HOUR <= 120
    assert sum(wake.time < DAY for wake in wakes) <= 200


@pytest.mark.parametrize(("settings", "told_at"), [({}, 120), ({"once": True}, 31)])
def test_what_was_asked_for_skips_the_cooldown_and_the_window(settings, told_at):
    others = [(time, f"s{time}", [Signal("job.done")]) for time in (0, 15, 30)]
    wakes = replayed([*others, (31, "build", [Condition(True, "built")])], build=settings)
    assert first_told(wakes, "build") == told_at


def test_what_was_asked_for_counts_towards_the_hour():
    runs = [(n, f"s{n}", [Condition(True, "done")]) for n in range(40)]
    wakes = replayed(runs, **{f"s{n}": {"once": True} for n in range(40)})
    assert sum(wake.time < HOUR for wake in wakes) == 30
