"""What a listener or a delivery is given of the signals, and when."""

import json
import os

from sensorium import Signal
from sensorium.api import listening
from tests.acceptance.timelines.steps import condition


async def test_jobs_that_end_during_a_cooldown_arrive_together(daemon):
    daemon.configure("governor: {base_cooldown: 60}\n")
    await daemon.start()
    for job in "abcd":
        await daemon.emit(Signal("job.ended", summary=f"job {job} ended"))
        await daemon.advance(5)
    await daemon.advance(100)
    assert daemon.told() == [(0, ["job a ended"]), (60, ["job b ended", "job c ended", "job d ended"])]


async def test_the_urgent_one_leads_and_the_rest_wait_in_the_inbox(daemon):
    await daemon.start(listen=False)
    routine = [Signal("job.ended", summary=f"job {number}") for number in range(10_000)]
    await daemon.emit(*routine, Signal("disk.full", summary="the disk is full", attention="urgent"))
    await daemon.listen()
    (wake,) = daemon.wakes
    assert wake.signals[0].summary == "the disk is full"
    assert (len(wake.signals), wake.more) == (10, 9991)

    with listening.pull(daemon.app, None, 6000) as first:
        assert (len(first.signals), first.more) == (6000, 3991)
    with listening.pull(daemon.app, None, 6000) as second:
        assert second.more == 0
    everything = [signal.sequence for each in (wake, first, second) for signal in each.signals]
    assert sorted(everything) == list(range(1, 10_002))


async def test_a_check_that_recovers_before_its_wake_leaves_is_not_told_as_failing(daemon):
    daemon.configure_script(interval=1)
    await daemon.start()
    await daemon.emit(Signal("job.ended"))
    daemon.always(condition(True, "api is down"))
    await daemon.advance(3)
    daemon.always(condition(False, "api is up"))
    await daemon.advance(60)
    (line,) = daemon.wakes[1].lines()
    assert "cleared: api is up" in line and "api is down" in line
    assert len(daemon.wakes) == 2


async def test_reaching_the_hourly_ceiling_is_told_once_and_loses_nothing(daemon):
    daemon.configure("governor: {max_per_hour: 2}\n")
    await daemon.start()
    for number in range(6):
        await daemon.emit(Signal("job.ended", summary=f"job {number}"))
        await daemon.advance(60)
    assert len(daemon.wakes) == 2
    assert len(daemon.stored("consumer.throttled")) == 1
    await daemon.advance(3600)
    assert daemon.told()[2][1][:4] == ["job 2", "job 3", "job 4", "job 5"]


async def test_why_names_the_gate_and_the_governor(daemon):
    daemon.configure_script(interval=1, min_interval=1)
    await daemon.start()
    for line in ("3|first", "3|second", "0.5|small"):
        daemon.say(line)
        await daemon.advance(1)
    found = daemon.why("s")
    assert [run.decisions[0].fired for run in found.runs] == [True, True, False]
    first, second = (outcome.consumers["test"] for outcome in found.signals)
    assert first == "told"
    assert second.startswith("held: wakes are at least 15s apart; the next wake can come at ")


def committer(**settings):
    """A delivery `d` that appends each wake to `got`."""
    return "deliveries:\n  d: " + json.dumps({"command": ["sh", "-c", "cat >> got"], **settings}) + "\n"


def delivered(daemon):
    file = daemon.folder / "got"
    wakes = map(json.loads, file.read_text().splitlines() if file.exists() else ())
    return [[signal["summary"] for signal in wake["signals"]] for wake in wakes]


async def test_an_urgent_signal_behind_a_backlog_does_not_lift_the_budget(daemon):
    daemon.configure(committer(governor={"max_per_hour": 2, "max_urgent_per_hour": 3}))
    await daemon.start(listen=False)
    await daemon.emit(*[Signal("job.ended")] * 1000, Signal("disk.full", attention="urgent"))
    await daemon.advance(300)
    assert len(delivered(daemon)) == 3 and delivered(daemon)[0][0] == "disk.full"


async def test_a_delivery_does_not_act_on_what_came_while_it_did_not_ask_for_it(daemon):
    async def edit(text):
        daemon.configure(text)
        os.utime(daemon.home.config_file, (0, 0))  # A fresh file that lost entries may be half saved.
        await daemon.advance(2)

    daemon.configure(committer(on="a"))
    await daemon.start(listen=False)
    await daemon.emit(Signal("a", summary="first"))
    await daemon.emit(Signal("a", summary="owed"), Signal("b", summary="not asked for"))
    await edit("# none\n")
    await daemon.emit(Signal("a", summary="while it was out"))
    await daemon.clock.suspend(601)
    await daemon.advance(2)
    await edit(committer(on=["a", "b"]))
    await daemon.emit(Signal("b", summary="asked for"))
    await daemon.advance(60)
    assert delivered(daemon) == [["first"], ["owed"], ["asked for"]]


async def test_a_delivery_misses_nothing_when_the_runtime_starts_on_a_half_written_config(daemon):
    daemon.configure(committer(on="a"))
    await daemon.start(listen=False)
    daemon.configure("")
    await daemon.restart()
    await daemon.emit(Signal("a", summary="in mid-save"))
    daemon.configure(committer(on="a"))
    await daemon.advance(60)
    assert delivered(daemon) == [["in mid-save"]]
