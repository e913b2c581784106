import pytest

from sensorium import Heartbeat
from sensorium.model.signals import rfc3339


@pytest.mark.parametrize(
    ("settings", "period"), [({}, 5), ({"interval": 0.1}, 0.1), ({"heartbeat": "5m"}, 300)]
)
async def test_it_beats_every_period_and_not_at_the_start(harness, settings, period):
    await harness.start(Heartbeat(message="alive", **settings))
    assert not harness.said()
    await harness.clock.advance(10 * period)
    assert [signal.type for signal in harness.signals()] == ["sensor.heartbeat"] * 10
    assert harness.signals()[-1].data == {"message": "alive", "timestamp": rfc3339(harness.clock.now())}


async def test_sleep_gives_one_beat_and_an_injected_event_no_second_timer(harness):
    await harness.start(Heartbeat())
    await harness.clock.suspend(500)
    await harness.look(then=10)
    assert len(harness.said()) == 1 + 1 + 2


async def test_restarts_do_not_put_the_beat_off(harness):
    for _ in range(3):
        await harness.start(Heartbeat(heartbeat="24m"))
        await harness.clock.advance(9 * 60)
    assert len(harness.said()) == 1


async def test_once_retires_a_beat_that_only_informs(harness):
    await harness.start(Heartbeat(once=True, attention="inform"))
    await harness.clock.advance(20)
    assert [signal.attention for signal in harness.signals()] == ["inform"]
