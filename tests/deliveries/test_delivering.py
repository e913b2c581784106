"""What all deliveries share: filters, budgets, retries, parking and config edits."""

import json
import sys
from itertools import pairwise

import pytest

from sensorium import SensoriumError, Signal
from sensorium.api.deliveries import enlist, retry
from sensorium.consumers.rules.retries import MAX_PER_DAY, MAX_PER_HOUR
from sensorium.deliveries.kinds import DELIVERY_KINDS
from sensorium.model.filters import BUILT_IN
from sensorium.sensing.store import SensorStore
from tests.cli_harness import eventually

FAIL_ON_A = """case "$wake" in *'"summary": "A"'*) echo no good >&2; exit 1;; esac"""


def to(receiver, **settings):
    return {"command": receiver.command, **settings}


def until_file(file):
    return f"while [ ! -e {file} ]; do sleep 0.02; done"


@pytest.mark.parametrize("each", [False, True])
async def test_a_signal_that_always_fails_is_parked_and_the_next_is_handled(harness, each):
    got = harness.receiver(then=FAIL_ON_A)
    await harness.start(deliveries={"act": to(got, each=each)})
    await harness.emit("A", "B")
    assert "exit status 1: no good; next try at" in harness.trouble("act")
    assert harness.has_work
    await harness.clock.advance(6)
    await harness.restart()
    await harness.clock.advance(3600)

    assert got.runs == [["A", "B"]] * (not each) + [["A"]] * 3 + [["B"]]
    tries = [wake["time"] for wake in got.wakes[-4:-1]]
    assert [round(later - sooner) for sooner, later in pairwise(tries)] == [5, 30]
    assert harness.parked("act") == ["A"]
    (notice,) = harness.stored("consumer.parked")
    assert harness.row("act").position >= notice.sequence
    assert "no good" in notice.summary and "sensorium retry act" in notice.summary
    assert (harness.row("act").wakes, harness.trouble("act"), harness.has_work) == (1, "", False)


async def test_a_failing_signal_is_found_in_a_full_batch_within_the_ceiling(harness):
    got = harness.receiver(then=FAIL_ON_A)
    await harness.start(deliveries={"act": to(got)})
    names = [*map(str, range(70)), "A", *map(str, range(70, 99))]
    await harness.emit(*names)
    await harness.clock.advance(600)
    assert [name for run in got.runs if "A" not in run for name in run] == list(map(str, range(99)))
    assert harness.parked("act") == ["A"]
    assert len(got.runs) <= 1 + MAX_PER_HOUR


async def test_retry_sends_parked_signals_again(harness):
    fixed = harness.root / "fixed"
    got = harness.receiver(then=f"test -e {fixed}")
    await harness.start(deliveries={"act": to(got, each=True)})
    first, _ = await harness.emit("A", "B")
    await harness.clock.advance(100)
    assert harness.parked("act") == ["A", "B"]
    fixed.touch()
    assert retry(harness.app, "act", [first.sequence, 999]) == 1
    await harness.clock.advance(100)
    assert (got.runs[6:], harness.parked("act")) == ([["A"]], ["B"])
    assert retry(harness.app, None) == 1
    await harness.clock.advance(100)
    assert (got.runs[6:], harness.parked("act")) == ([["A"], ["B"]], [])
    with pytest.raises(SensoriumError, match="did you mean 'act'"):
        retry(harness.app, "acts")


async def test_retries_have_ceilings_and_a_broken_command_parks_little(harness):
    fixed = harness.root / "fixed"
    got = harness.receiver(then=f"test -e {fixed}")
    await harness.start(deliveries={"act": to(got)})
    await harness.emit(*map(str, range(100)))
    await harness.clock.advance(3599)
    assert len(got.runs) == 1 + MAX_PER_HOUR
    assert "retries are spaced out" in harness.trouble("act")
    await harness.restart()
    await harness.clock.advance(80_000)
    failed = len(got.runs)
    assert MAX_PER_DAY * 0.9 < failed <= 1 + MAX_PER_DAY
    fixed.touch()
    await harness.clock.advance(7200)
    delivered = [name for run in got.runs[failed:] for name in run]
    assert harness.parked("act") + delivered == list(map(str, range(100)))
    assert len(delivered) > 80


async def test_a_small_budget_is_also_the_ceiling_on_retries(harness):
    got = harness.receiver(then="exit 75")
    await harness.start(deliveries={"act": to(got, governor={"max_per_hour": 3})})
    await harness.emit("A")
    await harness.clock.advance(3000)
    assert (len(got.runs), harness.parked("act")) == (4, [])


async def test_setting_the_clock_back_does_not_stall_a_retry(harness):
    got = harness.receiver(then="exit 1")
    await harness.start(deliveries={"act": to(got)})
    await harness.emit("A")
    harness.clock.shift(-3600)
    await harness.clock.advance(60)
    assert harness.parked("act") == ["A"]


async def test_a_large_backlog_drains_in_bounded_batches(harness):
    got = harness.receiver()
    await harness.start(deliveries={"act": to(got)})
    await harness.emit(*(Signal("job.due", {"text": "x" * 2500}, str(n)) for n in range(1000)))
    await harness.clock.advance(900)
    assert [name for run in got.runs for name in run] == list(map(str, range(1000)))
    assert all(len(wake["signals"]) <= 100 and len(json.dumps(wake)) < 257_000 for wake in got.wakes)
    assert harness.row("act").wakes == len(got.runs) < 15


async def test_a_signal_larger_than_a_batch_goes_alone(harness):
    got = harness.receiver()
    await harness.start(deliveries={"act": to(got, governor=False)})
    await harness.emit("before", Signal("job.due", "x" * 300_000, "large"), "after")
    assert got.runs == [["before"], ["large"], ["after"]]


async def test_a_thermostat_alternates_through_noise_a_cooldown_and_a_restart(harness):
    (harness.workspace.home.config).mkdir(parents=True, exist_ok=True)
    got = harness.receiver()
    (harness.workspace.home.config / "room.py").write_text(f"""
import pathlib, random
from sensorium import Emit, PollingSensor, Value

noise, log = random.Random(5), pathlib.Path({str(got.file)!r})

class IsolatedHost(PollingSensor):
    def init(self, context):
        return context.saved or 22.0

    def handle_event(self, event, actual):
        cooling = log.exists() and "condition.met" in log.read_text().splitlines()[-1]
        actual += ((16 if cooling else 30) - actual) * 0.1
        return actual, [Emit(Value(actual + noise.uniform(-0.8, 0.8)))]
""")
    room = {
        "python": "room:IsolatedHost",
        "interval": 10,
        "above": 24,
        "clear": 21,
        "trigger": "flips",
        "cooldown": 60,
    }
    await harness.start(sensors={"room": room}, deliveries={"cooler": to(got, each=True)})
    for _ in range(4):
        await harness.clock.advance(310)
        await harness.restart()
    await harness.edit(sensors={"room": room | {"enabled": False}}, deliveries={"cooler": to(got, each=True)})
    await harness.clock.advance(300)
    switched = [wake["signals"][0]["type"] for wake in got.wakes]
    assert len(switched) > 10
    assert set(switched[::2]) == {"condition.met"} and set(switched[1::2]) == {"condition.cleared"}
    assert len(switched) == len(harness.stored("condition.met") + harness.stored("condition.cleared"))


async def test_each_stores_its_progress_and_a_cut_run_is_made_again(harness, monkeypatch):
    monkeypatch.setattr("sensorium.consumers.loop.FINISH_TIMEOUT", 0.01)
    go = harness.root / "go"
    got = harness.receiver(then=f"""case "$wake" in *'"B"'*) {until_file(go)};; esac""")
    await harness.start(deliveries={"act": to(got, each=True)})
    harness.put("A", "B", "C")
    await eventually(lambda: got.file.exists() and got.file.read_text().count("\n") == 2)
    await harness.stop()
    go.touch()
    await harness.start()
    assert got.runs == [["A"], ["B"], ["B"], ["C"]]
    assert harness.row("act").wakes == 1


async def test_a_slow_delivery_delays_no_other_and_an_edit_lets_its_run_finish(harness):
    go = harness.root / "go"
    done = harness.root / "done"
    slow = harness.receiver("slow", f"{until_file(go)}; touch {done}")
    fast = harness.receiver("fast")
    edited = harness.receiver("edited")
    await harness.start(deliveries={"slow": to(slow), "fast": to(fast)})
    harness.put("A")
    await eventually(lambda: slow.file.exists() and fast.file.exists())
    await harness.edit(deliveries={"slow": to(edited), "fast": to(fast)})
    harness.put("B")
    assert harness.has_work and not done.exists()
    go.touch()
    await harness.clock.advance(60)
    assert done.exists()
    assert (slow.runs, edited.runs, fast.runs) == ([["A"]], [["B"]], [["A"], ["B"]])


async def test_an_edit_ends_the_wait_for_a_receiver_that_was_down(harness):
    got = harness.receiver()
    await harness.start(deliveries={"act": {"command": ["no-such-program"]}})
    await harness.emit("A")
    await harness.clock.advance(7200)
    assert "cannot run no-such-program" in harness.trouble("act")
    await harness.edit(deliveries={"act": to(got)})
    await harness.clock.settle()
    assert (got.runs, harness.trouble("act")) == ([["A"]], "")
    assert [len(harness.stored(f"consumer.{what}")) for what in ("failed", "recovered", "parked")] == [
        1,
        1,
        0,
    ]


async def test_it_starts_from_when_it_was_made_and_keeps_its_place_while_off(harness):
    got = harness.receiver()
    harness.put("too early")
    harness.workspace.user(json.dumps({"deliveries": {"act": to(got)}}))
    enlist(harness.app)
    harness.put("with no runtime")
    await harness.start()
    await harness.edit(deliveries={"act": to(got, enabled=False)})
    await harness.emit("while off")
    await harness.clock.advance(60)
    assert got.runs == [["with no runtime"]] and not harness.has_work
    await harness.edit(deliveries={"act": to(got)})
    await harness.clock.settle()
    assert got.runs[1:] == [["while off"]]


@pytest.mark.parametrize(
    ("away", "edits", "catches_up"),
    [(86_400, {}, True), (60, {"each": True}, True), (900, {"each": True}, False)],
)
async def test_a_delivery_that_is_put_back_catches_up_and_a_new_one_of_its_name_does_not(
    harness, away, edits, catches_up
):
    got = harness.receiver()
    await harness.start(deliveries={"act": to(got)})
    await harness.edit(deliveries={})
    await harness.emit("meanwhile")
    await harness.clock.advance(away)
    await harness.edit(deliveries={"act": to(got, **edits)})
    await harness.emit("afterwards")
    await harness.advance(20)
    assert [name for run in got.runs for name in run] == ["meanwhile"] * catches_up + ["afterwards"]


async def test_it_misses_nothing_while_it_waits_for_a_secret(harness):
    got = harness.receiver()
    await harness.start(deliveries={"act": to(got, secrets=["KEY"])})
    await harness.emit("A")
    assert got.runs == []
    harness.secrets.set("KEY", "a-long-value")
    await harness.restart()
    assert [run[-1] for run in got.runs] == ["A"]


async def test_removing_a_sensor_cancels_what_is_being_retried(harness):
    got = harness.receiver(then=FAIL_ON_A)
    await harness.start(deliveries={"act": to(got)})
    await harness.emit("A", source="/sensor/gone")
    SensorStore(harness.journal).forget("", "gone")
    await harness.clock.advance(100)
    assert (got.runs, harness.trouble("act"), harness.parked("act")) == ([["A"]], "", [])


async def test_filters_and_scopes(harness):
    names = ("plain", "typed", "named", "local", "local_typed")
    plain, typed, named, local, local_typed = map(harness.receiver, names)
    free = {"governor": False}
    beat = {"heartbeat": "1d"}
    user = {
        "plain": to(plain, **free),
        "typed": to(typed, on="job.*", **free),
        "named": to(named, sensors=["git"], **free),
    }
    harness.workspace.user(json.dumps({"sensors": {"api": beat}, "deliveries": user}))
    project = {"local": to(local, **free), "local_typed": to(local_typed, on="job.*", **free)}
    harness.workspace.trusted(json.dumps({"sensors": {"api": {"message": "copy"}}, "deliveries": project}))
    await harness.start()
    here = harness.workspace.scope
    harness.put("user's api", source="/sensor/api")
    harness.put("project's api", source="/sensor/api", scope=here)
    harness.put("user's emit")
    harness.put("project's emit", scope=here)
    harness.put("other project's emit", scope="/other")
    await harness.emit("git", source="/sensor/git", scope=here, maker=BUILT_IN)

    def heard(receiver):
        return [name for run in receiver.runs for name in run]

    assert heard(plain) == ["user's api", "user's emit"]
    assert heard(typed) == ["user's api", "user's emit", "project's emit", "other project's emit"]
    assert heard(named) == ["git"]
    assert heard(local) == ["project's api", "project's emit"]
    assert heard(local_typed) == ["project's api", "user's emit", "project's emit"]


async def test_inform_waits_for_a_wake_unless_the_filter_names_it(harness):
    plain = harness.receiver("plain")
    typed = harness.receiver("typed")
    await harness.start(deliveries={"plain": to(plain), "typed": to(typed, on="job.*")})
    await harness.emit(
        Signal("job.due", None, "aside", attention="inform"), Signal("job.due", attention="log")
    )
    assert (plain.runs, typed.runs, harness.has_work) == ([], [["aside"]], False)
    await harness.emit("news")
    assert plain.runs == [["aside", "news"]]


async def test_a_person_is_told_when_the_on_call_agent_reaches_its_ceiling(harness):
    agent = harness.receiver("agent")
    person = harness.receiver("person")
    await harness.start(
        deliveries={
            "oncall": to(agent, governor={"max_per_hour": 6}),
            "phone": to(person, on=["consumer.throttled"]),
        }
    )
    for minute in range(20):
        await harness.emit(f"error {minute}")
        await harness.clock.advance(60)
    assert len(agent.runs) == 5  # The sixth is kept for a quiet sensor.
    ((told,),) = person.runs
    assert told.startswith("oncall is throttled")
    await harness.clock.advance(3600)
    assert agent.runs[5:] == [[f"error {minute}" for minute in range(5, 20)]]


async def test_deliveries_that_fail_on_everything_do_not_feed_each_other(harness):
    one, two = harness.receiver("one", "exit 1"), harness.receiver("two", "exit 1")
    await harness.start(deliveries={"one": to(one, on="**"), "two": to(two, on="**")})
    await harness.emit("A")
    await harness.clock.advance(86_400)
    assert len(harness.stored("consumer.parked")) == 2
    assert [name[:10] for name in harness.parked("one")] == ["A", "two keeps ", "two parked"]
    assert not harness.has_work


async def test_a_filter_that_is_widened_during_a_run_loses_nothing(harness):
    got = harness.receiver(then=until_file("go"))
    await harness.start(deliveries={"act": to(got, on="a", governor=False)})
    harness.put(Signal("a", summary="first"))
    await eventually(lambda: got.runs)
    await harness.edit(deliveries={"act": to(got, on=["a", "b"], governor=False)})
    harness.put(Signal("b", summary="during the run"))
    (harness.workspace.home.config / "go").touch()
    await eventually(lambda: len(got.runs) == 2)
    assert got.runs == [["first"], ["during the run"]]


@pytest.mark.parametrize(
    ("method", "said"),
    [
        ("def __init__(self, config, context): raise RuntimeError('no modem')", "RuntimeError: no modem"),
        ("def __init__(self, config, context): pass", "no attribute 'config'"),
        ("def size(self, signal): raise RuntimeError('no scales')", "RuntimeError: no scales"),
        ("def deliver(self, wake): sys.exit('no modem')", "SystemExit: no modem"),
        ("async def deliver(self, wake): raise asyncio.CancelledError", "CancelledError"),
        ("def deliver(self, wake): raise OSError(os.fsdecode(b'no \\xff'))", "OSError: no"),
    ],
)
async def test_a_plug_in_that_goes_wrong_says_so_and_loses_nothing(harness, monkeypatch, method, said):
    (harness.root / "pagers.py").write_text(
        "import asyncio, os, sys\n"
        "from sensorium import Delivery\n"
        "class Pager(Delivery):\n"
        "    class Config(Delivery.Config):\n"
        "        pager: str\n"
        "    def aclose(self): raise RuntimeError('not open')\n"
        f"    {method}\n"
    )
    monkeypatch.syspath_prepend(harness.root)
    monkeypatch.delitem(sys.modules, "pagers", raising=False)
    monkeypatch.setitem(DELIVERY_KINDS.installed, "pager", "pagers:Pager")
    await harness.start(deliveries={"oncall": {"pager": "1234"}})
    await harness.emit("A")
    await harness.clock.advance(120)
    (notice,) = harness.stored("consumer.failed")
    assert said in notice.summary
    assert said in harness.trouble("oncall") or harness.parked("oncall") == ["A"]

    got = harness.receiver()
    await harness.edit(deliveries={"oncall": to(got)})
    await harness.clock.advance(1)
    retry(harness.app, "oncall")
    await harness.clock.advance(60)
    assert got.runs == [["A"]]
