"""A clock that is set back makes no wait longer."""

import pytest

from sensorium.model.forward_time import ForwardTime


def test_time_goes_on_from_where_it_was():
    time = ForwardTime()
    assert [time.advance(wall) for wall in (100, 110, 50, 55)] == [100, 110, 110, 115]
    assert time.to_wall(120) == 60


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_held_change_is_not_stalled(daemon, restarts):
    daemon.configure_script(cooldown=60, interval=5)
    daemon.say("2|first")
    await daemon.start()
    await daemon.advance(5)
    daemon.say("2|held")
    await daemon.advance(15)
    assert len(daemon.stored()) == 1
    daemon.clock.shift(-3600)
    if restarts:
        await daemon.restart()
    await daemon.advance(10)
    await daemon.restart()
    assert len(daemon.stored()) == 1
    await daemon.advance(120)
    assert "held" in daemon.stored()[-1].summary
