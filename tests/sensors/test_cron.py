from datetime import UTC, datetime
from itertools import islice

import pytest
from pydantic import ValidationError

from sensorium.model.cron import cron_times
from sensorium.sensors.cron import Cron

HOUR = 3600


async def start_at(harness, time, cron, **settings):
    harness.clock.shift(datetime.fromisoformat(time).timestamp() - harness.clock.now())
    await harness.start(Cron(cron=cron, timezone="Europe/Berlin", **settings))


def due(harness):
    return [signal.data["due"][5:] for signal in harness.signals()]


async def test_a_morning_signal_wakes_on_time_and_not_again_after_a_restart(harness):
    await start_at(harness, "2027-01-04T07:58+01:00", "0 8 * * mon-fri", message="good morning")
    await harness.clock.advance(119)
    assert not harness.said()
    await harness.clock.advance(1)
    await start_at(harness, "2027-01-04T08:00+01:00", "0 8 * * mon-fri")
    assert [(s.type, s.summary, s.attention) for s in harness.signals()] == [
        ("cron.due", "good morning", "wake")
    ]


@pytest.mark.parametrize(
    ("start", "cron", "expected"),
    [
        ("2027-03-28T01:30+01:00", "30 2 * * *", ["03-28T03:00:00+02:00"]),
        ("2027-10-31T01:30+02:00", "30 2 * * *", ["10-31T02:30:00+02:00"]),
        ("2027-10-31T02:10+01:00", "30 2 * * *", []),
        ("2027-10-31T01:40+02:00", "30 * * * *", ["10-31T02:30:00+02:00", "10-31T02:30:00+01:00"]),
    ],
)
async def test_daylight_saving_neither_skips_nor_repeats(harness, start, cron, expected):
    await start_at(harness, start, cron)
    await harness.clock.advance(2.5 * HOUR)
    assert due(harness) == expected


async def test_downtime_and_sleep_give_one_catch_up_each(harness):
    await start_at(harness, "2027-01-04T12:00+01:00", "@daily")
    await harness.stop()
    await start_at(harness, "2027-01-07T12:00+01:00", "@daily")
    await harness.clock.suspend(48 * HOUR)
    await harness.clock.advance(600)
    assert [signal.data["missed"] for signal in harness.signals()] == [3, 2]


async def test_a_clock_set_forward_is_noticed_and_one_set_back_repeats_no_set_time(harness):
    await start_at(harness, "2027-01-04T03:00+01:00", "0 8 * * *")
    harness.clock.shift(5 * HOUR)
    await harness.clock.advance(60)
    assert len(due(harness)) == 1
    harness.clock.shift(-HOUR)
    await harness.clock.advance(2 * HOUR)
    assert len(due(harness)) == 1


async def test_a_clock_set_back_does_not_stall_a_frequent_schedule(harness):
    await start_at(harness, "2027-01-04T08:01+01:00", "*/5 * * * *")
    harness.clock.shift(-HOUR)
    await harness.clock.advance(600)
    assert len(due(harness)) == 2


async def test_the_machines_zone_is_the_default(harness):
    await harness.start(Cron(cron="* * * * *"))
    await harness.clock.advance(60)
    assert (
        harness.signals()[0].data["due"]
        == datetime.fromtimestamp(harness.clock.now()).astimezone().isoformat()
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cron": "0 8 * *"}, "wrong number of fields"),
        ({"cron": "0 0 31 2 *"}, "bad day-of-month"),
        ({"cron": "@daily", "timezone": "Europe/Berln"}, "did you mean 'Europe/Berlin'"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Cron(**settings)


@pytest.mark.parametrize(
    ("cron", "shown", "expected"),
    [
        ("0 9 * * sat-sun", "%a", "Sat Sun Sat"),
        ("0 9 * * FRI-mon,wed", "%a", "Fri Sat Sun Mon Wed"),
        ("0 9 * * 6-0", "%a", "Sat Sun Sat"),
        ("0 22-2/2 * * *", "%H", "02 22 00 02"),
        ("0 9 1 nov-feb *", "%b", "Jan Feb Nov Dec"),
    ],
)
def test_a_range_may_wrap_around(cron, shown, expected):
    times = islice(cron_times(Cron(cron=cron).config.cron, 0, UTC), len(expected.split()))
    assert " ".join(time.strftime(shown) for time in times) == expected
