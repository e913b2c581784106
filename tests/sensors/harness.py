"""The runtimes that sensors are tested in."""

from contextlib import AsyncExitStack

import pytest

from sensorium import Runtime
from sensorium.testing import ManualClock
from tests.cli_harness import eventually
from tests.clocks import StillClock

SECRETS = {"TOKEN": "open-7-sesame", "KEY": "s3cr3t/+&key", "HOOK": "whsec_MDEyMzQ1Njc4OWFiY2RlZmdoaWprbG1u"}


class SensorHarness:
    """A durable runtime on a manual clock, with one sensor that can be stopped and started again."""

    def __init__(self, store, folder):
        self.clock = ManualClock()
        self._store = store
        self._folder = folder
        self._stack = AsyncExitStack()

    async def start(self, sensor, **overrides):
        """Start the sensor in a new runtime, which is a restart if there was one before."""
        await self.stop()
        runtime = Runtime(self._store, clock=self.clock, folder=self._folder, secrets=SECRETS)
        self.runtime = await self._stack.enter_async_context(runtime)
        self.handle = await self.runtime.start(sensor, name="it", **overrides)
        await self.clock.settle()

    async def stop(self):
        await self._stack.aclose()

    async def look(self, then=0):
        """Make the sensor look now, without waiting for the kernel's event, and let some time pass."""
        await self.handle.send("tick")
        await self.clock.advance(then)

    def signals(self):
        return self.runtime.stored()

    def said(self):
        return [signal.summary for signal in self.signals()]

    async def hears(self, text):
        """Wait, with the clock standing still, for the latest signal to have this text."""
        await eventually(lambda: text in "".join(self.said()[-1:]))


@pytest.fixture
async def harness(tmp_path, project):
    (tmp_path / "store").mkdir()
    harness = SensorHarness(tmp_path / "store" / "journal.db", project)
    yield harness
    await harness.stop()


@pytest.fixture
async def runtime(project):
    async with Runtime(clock=ManualClock(), folder=project, secrets=SECRETS) as runtime:
        yield runtime


@pytest.fixture
async def still_runtime(project, monkeypatch):
    """A sensor polls only when it is sent "tick". A run that is left to hang is not waited for at a stop."""
    monkeypatch.setattr("sensorium.sensing.runner._TIME_TO_FINISH", 0)
    async with Runtime(clock=StillClock(), folder=project, secrets=SECRETS) as runtime:
        yield runtime
