from dataclasses import replace
from datetime import UTC, datetime

from sensorium import Signal
from sensorium.model.filters import Envelope
from sensorium.model.governor_settings import GovernorSettings
from sensorium.model.readings import Condition
from sensorium.pipeline.gate.settings import GateSettings
from sensorium.replay.simulation import Replay


def set_clock(oncall, moment):
    clock = oncall.daemon.clock
    clock.shift(datetime.fromisoformat(moment).timestamp() - clock.now())


async def emit(oncall, *facts):
    """Store facts at the manual clock's time."""
    envelopes = [Envelope(replace(fact, source="/emit")) for fact in facts]
    oncall.daemon.app.journal.signals.append(envelopes, oncall.daemon.clock.now())
    await oncall.daemon.settle()


async def test_in_quiet_hours_only_urgent_signals_wake_and_the_rest_leave_together(oncall):
    set_clock(oncall, "2027-03-27 23:30+01:00")  # The night in which Berlin loses an hour.
    governor = "governor: {quiet: '23:00-07:00', timezone: Europe/Berlin}"
    await oncall.start({"api": "", "disk": ""}, f"phone: {{PHONE, {governor}}}")
    oncall.states.update(api="down", disk="down")
    await oncall.advance(60)
    oncall.states["api"] = "up"
    await emit(oncall, Signal("smoke.seen", summary="smoke", attention="urgent"))
    await oncall.advance(60)
    assert oncall.calls() == ["emit: URGENT: smoke"]
    assert oncall.why("disk") == ["held: quiet hours, until Sun 28 Mar 07:00"]

    await oncall.restart()
    await oncall.daemon.clock.suspend(6.5 * 3600 - 130)
    assert len(oncall.calls()) == 1
    await oncall.advance(10)
    (morning,) = oncall.calls()[1:]
    assert "disk is down" in morning and "cleared: api is up" in morning


async def test_a_digest_holds_a_days_items_and_is_not_sent_empty(oncall):
    set_clock(oncall, "2027-01-08 09:00+00:00")  # A Friday.
    governor = "governor: {schedule: '0 8 * * mon-fri', timezone: UTC}"
    await oncall.start({"api": "interval: 1d"}, f"digest: {{AGENT, {governor}}}")
    posts = [Signal("feed.item", summary=f"post {n}", attention="inform", time=1e9) for n in range(400)]
    await emit(oncall, *posts)
    await oncall.daemon.clock.suspend(71 * 3600 - 10)
    assert oncall.runs("digest") == []
    await oncall.advance(10)
    (digest,) = oncall.runs("digest")
    assert all(f"post {n} " in digest for n in range(400))
    await oncall.daemon.clock.suspend(2 * 86400)
    assert len(oncall.runs("digest")) == 1


async def test_a_digest_takes_what_was_stored_while_the_clock_was_ahead(oncall):
    set_clock(oncall, "2028-01-08 07:00+00:00")
    await oncall.start(
        {"api": "interval: 1d"}, "digest: {AGENT, governor: {schedule: '0 8 * * *', timezone: UTC}}"
    )
    await emit(oncall, Signal("feed.item", summary="a post"))
    set_clock(oncall, "2027-01-08 07:00+00:00")
    await oncall.advance(3610)
    assert len(oncall.runs("digest")) == 1


async def test_a_conversation_that_is_in_a_turn_is_not_kept_waiting_by_quiet_hours(oncall):
    set_clock(oncall, "2027-01-08 23:30+00:00")
    await oncall.start({"api": ""}, top="governor: {quiet: '23:00-07:00', timezone: UTC}")
    window = await oncall.daemon.open_conversation()
    oncall.states["api"] = "down"
    await oncall.advance(60)
    assert await window.take() == ""
    assert "api is down" in await window.take(in_turn=True)


def test_a_replay_keeps_quiet_hours():
    night = datetime(2027, 1, 8, 1, tzinfo=UTC).timestamp()
    replay = Replay(lambda _: GateSettings(), GovernorSettings(quiet="23:00-07:00", timezone="UTC"))
    wakes = list(replay.wakes([(night, "a", [Condition(True)]), (night + 600, "b", [Condition(True)])]))
    assert [(wake.time - night, len(wake.signals)) for wake in wakes] == [(6 * 3600, 2)]
