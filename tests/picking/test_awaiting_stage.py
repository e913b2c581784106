"""A stage may await, wherever it stands in the list, and holds up only its own source."""

import asyncio
import json

import pytest

from sensorium import Document, Emit, Runtime, Sensor, Signal
from sensorium.pipeline.pick import picker
from sensorium.pipeline.pick.stage import AwaitingStage
from sensorium.pipeline.pick.stages import STAGES, KeepNew
from tests.cli_harness import eventually
from tests.picking.timeline import FactSettings, Timeline


@pytest.fixture
def slow_stage(monkeypatch):
    """A filter that stands after deduplication, and waits for an answer about each fact that is slow."""

    class Slow(AwaitingStage):
        answered = asyncio.Event()

        async def prepare(self, items, run):
            summaries = [fact.summary for fact in items]
            self.asked.extend(summaries)
            if "job slow" in summaries:
                await self.answered.wait()
            if "job odd" in summaries:
                raise OSError("no answer")

        def process(self, items, run):
            return [fact for fact in items if "spam" not in fact.summary]

    Slow.asked = []
    at = STAGES.index(KeepNew) + 1
    monkeypatch.setattr(picker, "STAGES", [*STAGES[:at], Slow, *STAGES[at:]])
    return Slow


class Lists(Sensor):
    """Hands over each list that it is sent."""

    def handle_event(self, items, state):
        return state, [Emit(Document(json.dumps(items)))]


def told(runtime, pattern="list.item"):
    return [fact.summary for fact in runtime.stored(pattern)]


def test_the_list_runs_with_no_event_loop(slow_stage):
    timeline = Timeline(FactSettings(match="job"))
    assert timeline.feed(Signal("a.b", summary="job slow"), Signal("a.b", summary="job spam")) == ["job slow"]


async def test_other_sensors_go_on_and_order_is_kept(slow_stage):
    class Jobs(Sensor):
        def init(self, context):
            return None, [Emit(Signal("a.b", summary=f"job {word}")) for word in ("slow", "spam", "next")]

    class Other(Sensor):
        def init(self, context):
            return None, [Emit(Signal("a.b", summary="other"))]

    async with Runtime() as runtime:
        starting = asyncio.create_task(runtime.start(Jobs(match="job")))
        try:
            await eventually(lambda: slow_stage.asked, 5)
            await asyncio.wait_for(runtime.start(Other()), 5)
            await eventually(lambda: runtime.stored("a.b"), 5)
            assert told(runtime, "a.b") == ["other"]
        finally:
            slow_stage.answered.set()
            await starting
        await eventually(lambda: len(runtime.stored("a.b")) > 1, 5)
        assert told(runtime, "a.b") == ["other", "job slow", "job next"]


async def test_after_deduplication_it_gets_only_what_is_new_and_its_failure_loses_nothing(slow_stage):
    async with Runtime() as runtime:
        handle = await runtime.start(Lists(each=True))
        for items in (["job old"], ["job old", "job new"], ["job old", "job new", "job odd"]):
            await handle.send(items)
        assert slow_stage.asked == told(runtime) == ["job new", "job odd"]
        assert "no answer" in handle.health.last_error


async def test_an_item_that_waits_at_a_stop_is_not_stored_as_seen(slow_stage, monkeypatch):
    monkeypatch.setattr("sensorium.sensing.runner._TIME_TO_FINISH", 0.0)
    async with Runtime() as runtime:
        handle = await runtime.start(Lists(each=True), name="jobs")
        await handle.send([])
        sending = asyncio.create_task(handle.send(["job slow"]))
        await eventually(lambda: slow_stage.asked, 5)
        await handle.stop()
        await asyncio.gather(sending, return_exceptions=True)
        slow_stage.answered.set()
        handle = await runtime.start(Lists(each=True), name="jobs")
        await handle.send(["job slow"])
        assert told(runtime) == ["job slow"]
