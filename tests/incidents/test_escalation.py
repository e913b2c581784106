import asyncio
import json
import os

import pytest

from sensorium import Attention, Signal
from sensorium.api.reporting.deliveries import delivery_report
from sensorium.config.secrets import Secrets
from sensorium.daemon.problem_notices import raise_notice
from sensorium.incidents.store import IncidentStore
from sensorium.retention.eviction import evict
from sensorium.retention.trimming import tidy
from sensorium.sensing.store import SensorStore
from tests.cli_harness import eventually
from tests.loopback import Answer

TAKE = " | incident 1; to take it: sensorium ack 1"
LINE = """
    oncall: {AGENT, fallback: true}
    phone: {PHONE, after: 15m}
"""


async def test_a_person_hears_what_the_agent_said_if_it_was_not_fixed_and_later_that_it_ended(oncall):
    await oncall.start({"api": ""}, LINE)
    oncall.states["api"] = "down"
    await oncall.advance(600)
    assert len(oncall.runs()) == 1 and oncall.calls() == []
    (incident,) = oncall.incidents()
    assert [(each.consumer, each.answer) for each in incident.told] == [("oncall", "I could not fix it")]
    assert "if it is still unresolved" in incident.next["phone"]

    await oncall.restart()
    await oncall.advance(340)
    assert oncall.calls() == [
        "api: unresolved for 15m: api is down | oncall answered: I could not fix it" + TAKE
    ]
    await oncall.advance(3600 - 910)
    oncall.states["api"] = "up"
    await oncall.advance(600)
    assert oncall.calls()[1:] == ["api: ended after 1h: api is down (incident 1)"]
    assert len(oncall.runs()) == 1


@pytest.mark.parametrize("trigger", ["becomes_true", "while_true", "flips"])
async def test_a_person_hears_nothing_of_what_was_fixed(oncall, trigger):
    await oncall.start({"api": f"trigger: {trigger}"}, "phone: {PHONE, after: 15m}")
    oncall.states["api"] = "down"
    await oncall.advance(300)
    oncall.states["api"] = "up"
    await oncall.advance(1800)
    assert oncall.calls() == [] and oncall.incidents() == []
    assert [each.resolution for each in oncall.incidents(resolved_too=True)] == ["recovered"]


async def test_a_condition_that_keeps_firing_is_escalated_once(oncall):
    await oncall.start({"api": "trigger: while_true, interval: 2m"}, "phone: {PHONE, after: 5m}")
    oncall.states["api"] = "down"
    await oncall.advance(1800)
    assert oncall.calls() == ["api: unresolved for 5m: api is down | nobody has taken it" + TAKE]


async def test_an_error_is_escalated_only_if_it_comes_again_after_the_run_that_took_it(oncall):
    await oncall.start({"mended": "", "stubborn": ""}, LINE)
    oncall.states.update(mended="erring", stubborn="erring")
    await oncall.advance(35)
    oncall.states["mended"] = "up"
    await oncall.advance(1200)
    (call,) = oncall.calls()
    assert call.startswith("stubborn: unresolved for 15m") and "I could not fix it" in call
    oncall.states["stubborn"] = "up"
    await oncall.daemon.clock.suspend(3 * 3600)
    await oncall.advance(60)
    assert [call.split()[:2] for call in oncall.calls()[1:]] == [["stubborn:", "ended"]]


async def test_an_error_whose_fixes_do_not_hold_is_escalated_however_quick_the_agent_is(oncall):
    await oncall.start({"errors": ""}, "oncall: {AGENT, gather: 0}\nphone: {PHONE, after: 10m}")
    for _ in range(5):
        oncall.states["errors"] = "blip"
        await oncall.advance(190)
    assert len(oncall.runs()) == 3 and len(oncall.calls()) == 1


async def test_a_change_that_returns_long_after_it_was_fixed_goes_to_the_agent_first(oncall):
    await oncall.start({"errors": ""}, "oncall: {AGENT, gather: 2m}\nphone: {PHONE, after: 15m}")
    oncall.states["errors"] = "blip"
    await oncall.advance(1800)
    oncall.states["errors"] = "erring"
    await oncall.advance(800)
    assert len(oncall.runs()) > 1 and oncall.calls() == []
    await oncall.advance(300)
    assert len(oncall.calls()) == 1


async def test_a_short_wait_sees_a_change_that_the_gate_only_counted(oncall):
    await oncall.start({"errors": "interval: 2"}, "oncall: {AGENT, gather: 0}\nphone: {PHONE, after: 10}")
    oncall.states["errors"] = "erring"
    await oncall.advance(16)
    assert len(oncall.runs()) == len(oncall.calls()) == 1


@pytest.mark.parametrize(("then", "turns"), [("up", 1), ("erring", 2)])
async def test_an_error_that_went_on_during_a_turn_wakes_again_only_if_it_outlasts_it(oncall, then, turns):
    await oncall.start({"errors": ""})
    window = await oncall.daemon.open_conversation()
    oncall.states["errors"] = "erring"
    await oncall.advance(30)
    wakes = [await window.take()]
    await oncall.advance(150)
    oncall.states["errors"] = then
    await window.end_turn()
    await oncall.advance(200)
    wakes.append(await window.take())
    assert len(oncall.daemon.stored("sensor.changed")) > 1
    assert sum("logged an error" in wake for wake in wakes) == turns


async def test_an_escalation_leaves_after_a_long_gather(oncall):
    await oncall.start({"api": ""}, "senior: {AGENT, after: 1m, gather: 3m}")
    oncall.states["api"] = "down"
    await oncall.advance(300)
    assert len(oncall.runs("senior")) == 1


async def test_a_program_gets_the_incident_and_the_answer_as_data(oncall):
    await oncall.start(
        {"api": ""}, "oncall: {AGENT}\npager: {command: [sh, agent.sh, pager], each: true, after: 2m}"
    )
    oncall.states["api"] = "down"
    await oncall.advance(200)
    oncall.states["api"] = "up"
    await oncall.advance(60)
    opened, ended = (json.loads(run)["signals"][0]["data"] for run in oncall.runs("pager"))
    assert opened["incident"] == ended["incident"] == 1
    assert opened["attempts"] == [{"consumer": "oncall", "progress": "done", "answer": "I could not fix it"}]


async def test_only_what_an_escalation_listed_gets_a_line_for_its_end(oncall):
    await oncall.start({"api": ""}, "senior: {AGENT, after: 1m}")
    oncall.states["api"] = "many 150"
    await oncall.advance(180)
    assert "50 more not listed" in oncall.runs("senior")[0]
    oncall.states["api"] = "many 0"
    await oncall.advance(180)
    assert len(oncall.daemon.stored("incident.ended")) == 100


async def test_setting_the_clock_back_does_not_put_off_an_escalation(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 5m}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    oncall.daemon.clock.shift(-365 * 86400)
    await oncall.advance(600)
    assert len(oncall.calls()) == 1


@pytest.mark.parametrize("each", ["false", "true"])
async def test_of_two_fallback_agents_one_gets_each_incident(oncall, each):
    agent = f"{{AGENT, fallback: true, each: {each}}}"
    await oncall.start({"api": "", "disk": "", "mail": ""}, f"one: {agent}\ntwo: {agent}")
    oncall.states.update(api="down", disk="down", mail="down")
    await oncall.advance(300)
    told = "".join(oncall.runs("one") + oncall.runs("two"))
    assert [told.count(f"{name} is down") for name in ("api", "disk", "mail")] == [1, 1, 1]


async def test_a_person_hears_why_the_agent_failed(oncall):
    agent = "{command: [sh, -c, 'echo out of credit >&2; exit 1'], format: text, fallback: true}"
    await oncall.start({"api": ""}, f"oncall: {agent}\nphone: {{PHONE, after: 5m}}")
    oncall.states["api"] = "down"
    await oncall.advance(400)
    (call,) = oncall.calls()
    assert "oncall failed: " in call and "out of credit" in call


async def test_no_failure_of_the_phone_or_of_a_program_hides_the_agents_answer(oncall, server):
    broken = "broken: {command: [sh, -c, 'echo no luck >&2; exit 75']}"
    await oncall.start({"api": ""}, f"oncall: {{AGENT}}\n{broken}\nphone: {{PHONE, after: 5m}}")
    server.on("/phone", Answer(status=500))
    oncall.states["api"] = "down"
    await oncall.advance(400)
    assert len(oncall.calls()) > 1
    assert all(call.count("oncall answered: I could not fix it") == 1 for call in oncall.calls())


@pytest.mark.parametrize("muted", [False, True])
async def test_a_page_that_a_stop_cut_short_is_followed_by_its_end(oncall, monkeypatch, muted):
    monkeypatch.setattr("sensorium.consumers.loop.FINISH_TIMEOUT", 0)
    await oncall.start({"api": ""}, "pager: {command: [sh, agent.sh, pager], after: 1m}")
    (busy := oncall.daemon.folder / "pager.busy").touch()
    oncall.states["api"] = "down"
    advancing = asyncio.create_task(oncall.advance(120))
    await eventually(lambda: oncall.runs("pager"))
    advancing.cancel()
    await oncall.daemon.stop()
    busy.unlink()
    oncall.states["api"] = "up"
    if muted:
        await oncall.mute("api", seconds=300)
    await oncall.daemon.start(listen=False)
    await oncall.advance(900)
    assert "incident.ended" in oncall.runs("pager")[-1]


async def test_a_sensor_that_was_turned_off_for_a_while_is_still_escalated(oncall):
    await oncall.start({"api": ""}, phone := "phone: {PHONE, after: 8m}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    oncall.configure({"api": "enabled: false"}, phone)
    await oncall.advance(600)
    assert oncall.calls() == []
    oncall.configure({"api": ""}, phone)
    await oncall.advance(310)
    assert len(oncall.calls()) == 1


@pytest.mark.parametrize("hand_edit_first", [False, True])
async def test_whoever_was_paged_hears_once_that_the_sensor_was_removed(oncall, hand_edit_first):
    await oncall.start({"api": "", "disk": ""}, phone := "phone: {PHONE, after: 1m}")
    oncall.states["api"] = "down"
    await oncall.advance(120)
    oncall.configure({"disk": ""}, phone)
    os.utime(oncall.daemon.home.config_file, (0, 0))  # It is not in the middle of a save.
    if hand_edit_first:
        await oncall.advance(400)
        await oncall.restart()
        await oncall.advance(100)
        assert len(oncall.calls()) == 2
    SensorStore(oncall.daemon.app.journal).forget("", "api", oncall.daemon.clock.now())
    await oncall.daemon.settle()
    await oncall.advance(100)
    assert oncall.calls()[1:] == [
        "api: no longer watched, as the sensor was removed: api is down (incident 1)"
    ]


async def test_a_sensor_that_is_put_back_is_followed_to_its_real_end(oncall):
    await oncall.start({"api": "", "disk": ""}, phone := "phone: {PHONE, after: 1m}")
    oncall.states["api"] = "down"
    await oncall.advance(120)
    for away, calls in ((30, 1), (90, 3)):
        for sensors, seconds in (({"disk": ""}, away), ({"api": "", "disk": ""}, 90)):
            oncall.configure(sensors, phone)
            os.utime(oncall.daemon.home.config_file, (away, away))
            await oncall.restart()
            await oncall.advance(seconds)
        assert len(oncall.calls()) == calls
    oncall.states["api"] = "up"
    await oncall.advance(660)
    assert [call.split()[1] for call in oncall.calls()] == ["unresolved", "no", "unresolved", "ended"]


async def test_an_escalated_notice_that_is_withdrawn_ends_and_retention_then_forgets_it(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 1m}")
    journal = oncall.daemon.app.journal
    notice = raise_notice(journal, "", "db has stopped", oncall.daemon.clock.now(), Attention.WAKE)
    await oncall.daemon.settle()
    await oncall.advance(120)
    IncidentStore(journal).withdraw([notice], oncall.daemon.clock.now())
    await oncall.advance(60)
    assert [call.split()[1] for call in oncall.calls()] == ["unresolved", "ended"]
    assert len(oncall.incidents(resolved_too=True)) == 1
    tidy(journal, oncall.daemon.clock.now() + 2 * 86400, 86400)
    assert oncall.incidents(resolved_too=True) == []


@pytest.mark.parametrize(("outage", "calls"), [(1800, []), (5400, ["unresolved", "ended"])])
async def test_a_delivery_that_recovers_ends_its_incident(oncall, outage, calls):
    job = "job: {command: [sh, -c, 'test -e mended || exit 75']}"
    await oncall.start({"api": "interval: 1d"}, job + "\nphone: {PHONE, after: 1h, on: consumer.failed}")
    await oncall.daemon.emit(Signal("door.opened", summary="the door"))
    await oncall.advance(outage)
    (oncall.daemon.folder / "mended").touch()
    await oncall.advance(3600)
    assert len(oncall.daemon.stored("consumer.recovered")) == 1
    assert [call.split()[1] for call in oncall.calls()] == calls
    assert oncall.incidents() == []


async def test_incidents_leave_the_journal_with_their_signals_unless_they_are_still_so(oncall):
    await oncall.start({"api": "", "errors": "", "disk": ""})
    oncall.states.update(api="down", errors="blip", disk="down")
    await oncall.advance(40)
    oncall.states["disk"] = "up"
    await oncall.advance(40)
    journal = oncall.daemon.app.journal
    evict(journal, [signal.sequence for signal in oncall.daemon.stored()])
    assert [each.sensor for each in oncall.incidents(resolved_too=True)] == ["api"]


async def test_what_after_held_leaves_when_it_is_taken_out(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 1d}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    oncall.configure({"api": ""}, "phone: {PHONE}")
    await oncall.advance(310)
    assert ["api is down" in call for call in oncall.calls()] == [True]


async def test_a_fact_is_escalated_if_nobody_has_taken_it(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 1m}\nbook: {AGENT, on: order.*}")
    await oncall.daemon.emit(
        Signal("order.created", summary="an order"), Signal("door.opened", summary="the door")
    )
    await oncall.advance(120)
    assert oncall.calls() == [
        "emit: unresolved for 1m: the door | nobody has taken it" + TAKE.replace("1", "2")
    ]
    assert [each.summary for each in oncall.incidents()] == ["the door"]
    assert len(oncall.incidents(resolved_too=True)) == 2


async def test_a_mute_puts_off_an_escalation(oncall):
    await oncall.start({"api": ""}, "phone: {PHONE, after: 5m}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    await oncall.mute("api", seconds=1800)
    await oncall.advance(1790)
    assert oncall.calls() == []
    await oncall.advance(60)
    assert len(oncall.calls()) == 1


async def test_the_open_window_comes_first(oncall):
    await oncall.start({"api": ""}, LINE)
    window = await oncall.daemon.open_conversation()
    oncall.states["api"] = "down"
    await oncall.advance(60)
    assert "api is down" in await window.take(confirm=False)
    await oncall.advance(60)
    await window.confirm()
    await window.end_turn()
    await oncall.advance(900)
    assert oncall.runs() == []
    assert "skipped: window took it" in oncall.why("api")[0]
    assert oncall.calls() == ["api: unresolved for 15m: api is down | window was told" + TAKE]


async def test_a_window_that_does_not_confirm_is_passed_over_and_told_so(oncall):
    await oncall.start({"api": ""}, LINE)
    window = await oncall.daemon.open_conversation()
    oncall.states["api"] = "down"
    await oncall.advance(30)
    await window.take(confirm=False)
    await oncall.advance(110)
    assert oncall.runs() == []
    await oncall.advance(15)
    assert len(oncall.runs()) == 1
    assert "oncall has taken over id 1, so leave that alone" in await window.take(in_turn=True)


async def test_the_next_conversation_reads_what_was_done_and_is_not_woken_for_it(oncall):
    await oncall.start({"api": ""}, LINE + "    all: {AGENT, on: '**', sensors: oncall}")
    oncall.states["api"] = "down"
    await oncall.advance(120)
    window = await oncall.daemon.open_conversation()
    assert await window.take() == ""
    lines = await window.take(in_turn=True)
    assert "(oncall has worked on this) api is down" in lines
    assert "oncall ran for api: api is down, and answered: I could not fix it" in lines
    assert oncall.runs("all") == []


async def test_a_window_waits_while_the_headless_agent_works_within_its_timeout(oncall):
    await oncall.start({"api": ""}, "oncall: {AGENT, fallback: true, timeout: 3h}")
    (busy := oncall.daemon.folder / "oncall.busy").touch()
    oncall.states["api"] = "down"
    advancing = asyncio.create_task(oncall.advance(55))
    await eventually(oncall.runs)
    try:
        oncall.daemon.clock.shift(2 * 3600)
        window = await oncall.daemon.open_conversation()
        assert await window._listener.take(None, skip_budget=True) is not None
        assert "held: oncall is working on its incident" in oncall.why("api")[0]
    finally:
        busy.unlink()
        await advancing


async def test_a_second_agent_waits_for_the_turn_that_works_on_the_incident(oncall):
    await oncall.start({"api": ""}, "senior: {AGENT, after: 5m}")
    window = await oncall.daemon.open_conversation()
    oncall.states["api"] = "down"
    await oncall.advance(30)
    await window.take()
    await oncall.advance(600)
    assert oncall.runs("senior") == []
    await window.end_turn()
    await oncall.advance(30)
    assert "unresolved for 10m: api is down | window was told" in oncall.runs("senior")[0]


async def test_an_answer_loses_its_colours_and_a_secret_that_they_split(oncall):
    Secrets(oncall.daemon.home).set("KEY", "open-sesame")
    agent = r"""{command: [printf, 'key \033[31mopen\033[0m-sesame'], format: text}"""
    await oncall.start({"api": ""}, f"oncall: {agent}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    (answer,) = oncall.daemon.stored("consumer.finished")
    assert answer.data["output"] == "key [secret]" and answer.summary.endswith("answered: key [secret]")


async def test_each_run_is_recorded_with_its_signals_and_masked_output(oncall):
    Secrets(oncall.daemon.home).set("KEY", "open-sesame")
    script = "'echo key $KEY; test -e tried || { touch tried; echo no luck >&2; exit 1; }'"
    await oncall.start({"api": ""}, f"job: {{command: [sh, -c, {script}], secrets: KEY}}")
    oncall.states["api"] = "down"
    await oncall.advance(60)
    history = delivery_report(oncall.daemon.app, "job")
    assert [(run.status, run.signals, run.output) for run in history.runs] == [
        ("failed", [1], "key [secret]"),
        ("ok", [1], "key [secret]"),
    ]
    assert "no luck" in history.runs[0].error and history.signals[1].summary == "api is down"
