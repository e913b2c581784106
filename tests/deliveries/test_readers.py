"""What a wake holds for a model or a person, and what it holds for a program."""

import pytest

from sensorium import Signal
from sensorium.consumers.store import ConsumerStore
from sensorium.model.receipts import OWED
from sensorium.model.signals import CHANGED, CLEARED, MET


def text_to(receiver, **settings):
    return {"command": receiver.command, "format": "text", **settings}


def errors(count):
    return [Signal(CHANGED, None, f"no route to host-{n}", f"host-{n}") for n in range(count)]


def owed(harness, name):
    counts = ConsumerStore(harness.journal).open_counts(harness.row(name).id)
    return sum(counts.get(outcome, 0) for outcome in OWED)


async def test_an_alarm_behind_a_flood_leads_the_next_run_and_the_flood_is_counted(harness):
    got = harness.receiver()
    await harness.start(deliveries={"agent": text_to(got)})
    await harness.emit(*errors(2000), source="/sensor/errors")
    await harness.emit(Signal(MET, summary="disk full"), source="/sensor/disk")
    await harness.clock.advance(3600)
    (prompt,) = got.prompts
    assert any("disk full" in line for line in prompt)
    assert len(prompt) == 101 and "1901 more not listed" in prompt[-1]
    assert owed(harness, "agent") == 0


@pytest.mark.parametrize("settings", [{"format": "text"}, {"format": "json"}, {"governor": False}])
async def test_an_urgent_fact_behind_a_flood_comes_at_once_and_first(harness, settings):
    got = harness.receiver()
    delivery = {"command": got.command, "governor": {"max_per_hour": 6}} | settings
    await harness.start(deliveries={"agent": delivery})
    if delivery["governor"]:
        await harness.emit(*errors(3000), source="/sensor/errors")
        await harness.clock.advance(600)
    else:
        harness.put(*errors(3000), source="/sensor/errors")
    before = len(got.prompts if delivery.get("format") == "text" else got.runs)
    await harness.emit(Signal("disk.full", attention="urgent"))
    if delivery.get("format") == "text":
        assert "URGENT: disk.full" in got.prompts[before][0]
        return
    assert got.runs[before][0] == "disk.full"
    await harness.clock.advance(86_400)
    assert [name for run in got.runs for name in run if name != "disk.full"] == [
        each.summary for each in errors(3000)
    ]


async def test_an_urgent_signal_does_not_wait_for_a_batch_that_is_failing(harness):
    got = harness.receiver(then="""case "$wake" in *stuck*) exit 75;; esac""")
    await harness.start(deliveries={"act": {"command": got.command, "each": True}})
    await harness.emit("stuck", "behind it")
    await harness.clock.advance(200)
    before = len(got.runs)
    await harness.emit(Signal("fire", attention="urgent"))
    assert got.runs[before:] == [["fire"], ["stuck"]]
    assert owed(harness, "act") == 2


async def test_an_urgent_condition_does_not_overtake_its_own_earlier_end(harness):
    got = harness.receiver()
    await harness.start(deliveries={"act": {"command": got.command}})
    hot = Signal(MET, None, "hot", attention="urgent")
    cool = Signal(CLEARED, None, "cool", attention="inform")
    await harness.emit("other", hot, cool, hot, source="/sensor/room")
    assert got.runs == [["hot", "cool", "hot", "other"]]


async def test_facts_wait_behind_news_and_none_is_dropped(harness):
    got = harness.receiver()
    await harness.start(deliveries={"agent": text_to(got)})
    harness.put(*(f"order {n}" for n in range(250)), source="/sensor/shop")
    await harness.emit(Signal(MET, summary="disk full"), source="/sensor/disk")
    await harness.clock.advance(21)
    await harness.restart()
    await harness.clock.advance(600)
    texts = [line.partition("] ")[2].partition(" (")[0] for prompt in got.prompts for line in prompt]
    assert texts == ["disk full", *(f"order {n}" for n in range(250))]
    assert len(got.prompts) == 3


@pytest.mark.parametrize(("settings", "runs"), [({}, 1), ({"gather": 0}, 2)])
async def test_one_cause_is_one_run(harness, settings, runs):
    got = harness.receiver()
    await harness.start(deliveries={"agent": text_to(got, **settings)})
    for sensor in ("redis", "api", "errors"):
        await harness.emit(Signal(MET, summary="down"), source=f"/sensor/{sensor}")
        await harness.clock.advance(6)
    await harness.clock.advance(60)
    assert (len(got.prompts), sum(map(len, got.prompts))) == (runs, 3)


@pytest.mark.parametrize(
    ("settings", "said"), [({}, "cleared: up (was: down)"), ({"on": MET}, "down (cleared since)")]
)
async def test_an_agent_is_not_told_that_a_site_is_down_when_it_is_up_again(harness, settings, said):
    got = harness.receiver()
    await harness.start(deliveries={"agent": text_to(got, **settings)})
    await harness.emit(Signal(MET, summary="down"), source="/sensor/site")
    await harness.clock.advance(14)
    await harness.emit(Signal(CLEARED, summary="up", attention="inform"), source="/sensor/site")
    await harness.clock.advance(60)
    assert [line.partition("] ")[2] for prompt in got.prompts for line in prompt] == [said]


async def test_after_an_outage_a_reader_gets_the_present_state_and_its_age(harness):
    back = harness.root / "back"
    got = harness.receiver(then=f"test -e {back} || exit 75")
    await harness.start(deliveries={"agent": text_to(got)})
    await harness.emit(Signal(MET, summary="down"), source="/sensor/site")
    await harness.clock.advance(200)
    await harness.emit(Signal(CLEARED, summary="up", attention="inform"), source="/sensor/site")
    back.touch()
    before = len(got.prompts)
    await harness.clock.advance(3600)
    assert got.prompts[before:] == [["[sensorium sensor=site id=3] cleared: up (was: down) (10m ago)"]]


@pytest.mark.parametrize(
    ("settings", "runs"), [({"sensors": "news"}, 0), ({"on": "**"}, 0), ({"on": "feed.item"}, 1)]
)
async def test_inform_starts_no_run_for_a_reader_unless_on_names_its_type(harness, settings, runs):
    got = harness.receiver()
    await harness.start(deliveries={"agent": text_to(got, **settings)})
    await harness.emit(Signal("feed.item", summary="a post", attention="inform"), source="/sensor/news")
    await harness.clock.advance(3600)
    assert len(got.prompts) == runs
    await harness.emit(Signal("feed.item", summary="read this"), source="/sensor/news")
    await harness.clock.advance(60)
    assert sum("a post" in line for prompt in got.prompts for line in prompt) == 1


async def test_the_signal_of_a_once_sensor_waits_for_neither_gather_nor_the_cooldown(harness):
    got = harness.receiver()
    sensors = {"timer": {"heartbeat": 25, "once": True, "attention": "wake"}}
    await harness.start(sensors=sensors, deliveries={"agent": text_to(got)})
    await harness.emit("earlier")
    await harness.clock.advance(26)
    assert len(got.prompts) == 2 and "sensor=timer" in got.prompts[1][0]


@pytest.mark.parametrize("name", ["git", "context"])
async def test_a_users_sensor_with_the_name_of_a_built_in_reaches_a_delivery(harness, name):
    got = harness.receiver()
    sensors = {name: {"heartbeat": 60, "attention": "wake"}}
    await harness.start(sensors=sensors, deliveries={"act": {"command": got.command}})
    await harness.clock.advance(61)
    assert {signal["source"] for wake in got.wakes for signal in wake["signals"]} == {f"/sensor/{name}"}
