"""When a sensor runs: its pace, failures, pauses, retirement and config."""

import asyncio

from sensorium.sensors.script import Script
from tests.acceptance.timelines.steps import condition


async def test_ten_crashes_give_one_notice_and_the_recovery_another(daemon):
    daemon.configure_script(interval=10)
    daemon.always("echo 'no route to host' >&2; exit 3")
    await daemon.start()
    await daemon.advance(95)
    assert daemon.polls() == 10
    daemon.always("")
    await daemon.advance(100)
    failed, recovered = [signal for wake in daemon.wakes for signal in wake.signals]
    assert (failed.type, recovered.type) == ("sensor.failed", "sensor.recovered")
    assert "no route to host" in failed.summary


async def test_status_keeps_the_last_error_of_a_sensor_that_fails_every_other_run(daemon):
    daemon.configure_script(interval=1)
    daemon.always('if (( $(wc -l < s.polls) % 2 )); then echo "flaky link" >&2; exit 2; fi')
    await daemon.start()
    await daemon.advance(9)
    await daemon.stop()
    (sensor,) = daemon.status().sensors
    assert (sensor.runs, sensor.failure_rate) == (10, 0.5)
    assert "flaky link" in sensor.last_error
    assert [signal.type for wake in daemon.wakes for signal in wake.signals] == ["sensor.failed"]


async def test_what_broke_during_a_pause_is_told_when_it_ends(daemon):
    daemon.configure_script(interval=30)
    daemon.always(condition(False))
    await daemon.start()
    await daemon.pause("s", 60)
    await daemon.advance(30)
    daemon.always(condition(True, "api is down"))
    await daemon.advance(120)
    ((second, summaries),) = daemon.told()
    assert 60 <= second <= 62 and summaries == ["api is down"]


async def test_sleep_gives_one_catch_up_poll_and_a_clock_set_back_no_stall(daemon):
    daemon.configure_script(interval=10, min_interval=10)
    await daemon.start()
    await daemon.clock.suspend(1001)
    assert daemon.polls() == 2
    daemon.say("3|before")
    await daemon.advance(10)
    daemon.clock.shift(-3600)
    daemon.say("3|after")
    await daemon.advance(40)
    assert daemon.polls() == 7
    assert [summaries for _, summaries in daemon.told()] == [["before"], ["after"]]


async def test_polls_speed_up_on_changes_and_return_to_rest(daemon):
    daemon.configure_script(interval=30)
    daemon.always("echo '0.1|x'")
    await daemon.start()
    await daemon.advance(15 + 10 + 10)
    assert daemon.polls() == 4
    daemon.always("")
    await daemon.advance(4 * 10 + 29)
    assert daemon.polls() == 8


async def test_once_retires_the_sensor_until_it_is_resumed(daemon):
    daemon.configure_script(interval=1, once="true")
    daemon.always("echo '3|built'")
    await daemon.start()
    await daemon.advance(5)
    await daemon.restart()
    await daemon.advance(30)
    assert (daemon.polls(), daemon.status().sensors[0].state) == (1, "retired")
    await daemon.resume("s")
    await daemon.advance(5)
    assert (daemon.polls(), len(daemon.wakes)) == (2, 2)


async def test_a_change_around_a_retired_sensor_does_not_bring_it_back(daemon):
    daemon.configure_script(interval=1, once="true")
    daemon.always("echo '3|built'")
    await daemon.start()
    daemon.configure_script(interval=1, once="true", top="engagement: {burst_threshold: 5}")
    await daemon.advance(30)
    assert (daemon.polls(), daemon.status().sensors[0].state) == (1, "retired")


async def test_a_sensor_that_is_switched_off_releases_what_it_held(daemon):
    daemon.configure_script(interval=1)
    daemon.say("0.5|small")
    await daemon.start()
    daemon.configure_script(interval=1, enabled="false")
    await daemon.advance(2)
    assert [signal.summary for signal in daemon.stored()] == ["small"]


async def test_a_bad_edit_keeps_the_last_good_config_and_is_told_once(daemon):
    daemon.configure_script(interval=1)
    await daemon.start()
    daemon.configure("sensors:\n\ts: {script: scripted.sh}\n")
    await daemon.advance(3)
    await daemon.restart()
    daemon.say("3|still watching")
    await daemon.advance(3)
    (problem,) = daemon.stored("config.problem")
    assert "config.yaml:2" in problem.summary
    assert "still watching" in daemon.told()[0][1]


async def test_a_user_config_behind_a_broken_link_runs_on(daemon):
    daemon.configure_script(interval=1)
    daemon.home.config_file.rename(dotfile := daemon.folder / "dotfile.yaml")
    daemon.home.config_file.symlink_to(dotfile)
    await daemon.start()
    dotfile.unlink()
    await daemon.restart()
    daemon.say("3|still watching")
    await daemon.advance(2)
    assert daemon.told()[0][1][0] == "still watching"
    assert "which is not there" in daemon.stored("config.problem")[0].summary


async def test_the_background_runtime_ends_after_five_idle_minutes(daemon):
    await daemon.start(listen=False)
    idle = asyncio.create_task(daemon._daemon.run(idle_exit=True))
    await daemon.advance(295)
    assert not idle.done()
    await daemon.advance(10)
    assert idle.done()


async def test_a_sensor_that_is_resumed_while_it_retires_runs_again(daemon, monkeypatch):
    async def slow_to_end(self, state):
        await daemon.clock.wait(ended, None)

    ended = asyncio.Event()
    monkeypatch.setattr(Script, "terminate", slow_to_end)
    daemon.configure_script(interval=1, once="true")
    daemon.always("echo '3|built'")
    await daemon.start()
    asyncio.get_running_loop().call_later(0.5, ended.set)
    await daemon.resume("s")
    await daemon.advance(2)
    await ended.wait()
    await daemon.advance(5)
    assert daemon.polls() == 2
