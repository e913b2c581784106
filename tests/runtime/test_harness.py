"""The public harness follows edits at once, and does next to nothing while simulated time passes."""

from sensorium.testing import Harness, ManualClock

DISK = "sensors: {disk: {command: echo 95, above: 90}}"


class CountingClock(ManualClock):
    timers = 0

    def call_later(self, delay, callback):
        self.timers += 1
        return super().call_later(delay, callback)


async def test_a_new_config_takes_effect_with_no_time_passing(daemon):
    await daemon.start()
    daemon.configure(DISK)
    await daemon.settle()
    assert [sensor.name for sensor in daemon.status().sensors] == ["disk"]
    assert daemon.clock.now() == daemon.began


async def test_a_config_that_the_test_writes_itself_is_followed(daemon):
    await daemon.start()
    daemon.home.config_file.write_text(DISK)
    await daemon.advance(60)
    assert len(daemon.stored("condition.met")) == 1


async def test_an_idle_day_sets_few_timers(tmp_path):
    clock = CountingClock()
    async with Harness(tmp_path, clock=clock) as harness:
        await harness.advance(86400)
    assert clock.timers < 500
