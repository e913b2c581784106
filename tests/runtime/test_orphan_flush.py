"""What a gate holds is released when its sensor ends, also if no runtime saw that happen."""

import pytest

from sensorium import Attention, Change, Emit, Runtime, Sensor

GONE = "sensors: {}\n# The entry was deleted.\n"


async def hold(daemon, line="0.5|small", **settings):
    daemon.configure_script(interval=1, **settings)
    daemon.say(line)
    await daemon.start()
    await daemon.advance(2)
    assert not daemon.stored()


def released(daemon):
    return [(signal.summary, signal.attention) for signal in daemon.stored()]


@pytest.mark.parametrize("edit", [GONE, "sensors:\n  s: {script: scripted.sh, enabled: false}\n"])
async def test_an_entry_that_ends_while_no_runtime_is_up_releases_what_it_held_once(daemon, edit):
    await hold(daemon)
    await daemon.stop()
    daemon.configure(edit)
    await daemon.start()
    await daemon.restart()
    assert released(daemon) == [("small", Attention.INFORM)]


async def test_it_is_released_under_the_settings_that_the_entry_had(daemon):
    daemon.configure_script(interval=1, threshold=0.5, cooldown="1h", attention="urgent", note="look")
    daemon.say("0.5|first")
    await daemon.start()
    await daemon.advance(2)
    daemon.say("0.5|second")
    await daemon.advance(2)
    await daemon.stop()
    daemon.configure(GONE)
    await daemon.start()
    assert [(s.summary, s.attention, s.note) for s in daemon.stored()] == [
        ("first", Attention.URGENT, "look"),
        ("second", Attention.URGENT, "look"),
    ]


async def test_a_paused_sensor_holds_on_until_it_is_switched_off(daemon):
    await hold(daemon)
    await daemon.pause("s")
    await daemon.restart()
    assert not daemon.stored()
    daemon.configure_script(interval=1, enabled="false")
    await daemon.advance(2)
    assert released(daemon) == [("small", Attention.INFORM)]


async def test_a_config_that_cannot_be_read_ends_no_sensor(daemon):
    await hold(daemon)
    await daemon.stop()
    daemon.configure("sensors: [\n")
    (daemon.home.state / "config" / "last-good.yaml").unlink()
    await daemon.start()
    assert not daemon.stored("sensor.changed")


async def test_the_sensors_of_a_program_on_the_same_journal_are_left_alone(daemon):
    class Small(Sensor):
        def init(self, context):
            return None, [Emit(Change(0.5, "small"))]

    daemon.home.private()
    async with Runtime(store=daemon.home.journal_file) as runtime:
        await runtime.start(Small())
        await daemon.start()
        assert not daemon.stored()
