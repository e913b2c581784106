"""A stage may await, and holds up only its own sensor."""

import asyncio

import pytest

from sensorium import Emit, Runtime, Sensor, Signal
from sensorium.pipeline.pick import picker
from sensorium.pipeline.pick.stage import PickStage
from tests.cli_harness import eventually
from tests.picking.timeline import FactSettings, Timeline


@pytest.fixture
def slow_stage(monkeypatch):
    class Slow(PickStage):
        TAKES = (Signal,)
        asked = asyncio.Event()
        answered = asyncio.Event()

        async def prepare(self, sifted):
            if any(fact.summary == "job slow" for fact in sifted.kept):
                self.asked.set()
                await self.answered.wait()

        def take(self, item, run):
            return [] if "spam" in item.summary else [item]

    monkeypatch.setattr(picker, "STAGES", [*picker.STAGES, Slow])
    return Slow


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
            await asyncio.wait_for(slow_stage.asked.wait(), 5)
            await asyncio.wait_for(runtime.start(Other()), 5)
            await eventually(lambda: runtime.stored("a.b"), 5)
            assert [fact.summary for fact in runtime.stored("a.b")] == ["other"]
        finally:
            slow_stage.answered.set()
            await starting
        await eventually(lambda: len(runtime.stored("a.b")) > 1, 5)
        assert [fact.summary for fact in runtime.stored("a.b")] == ["other", "job slow", "job next"]
