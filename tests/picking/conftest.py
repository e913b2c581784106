"""A sensor in a real runtime that hands over whatever a test gives it."""

from contextlib import AsyncExitStack

import pytest

from sensorium import Emit, Runtime, Sensor
from sensorium.testing import ManualClock

HEALTH_NOTICES = ("sensor.failed", "sensor.recovered")


class Relay(Sensor):
    def handle_event(self, materials, state):
        return state, [Emit(material) for material in materials]


class Watch:
    """One `Relay` on the manual clock. `errors` has the cause of each failed run."""

    def __init__(self, runtime, settings):
        self._runtime = runtime
        self._settings = settings
        self._returned = 0
        self.clock = runtime.clock
        self.errors = []

    async def restart(self, settings=None):
        """Start again from what was stored, with the same settings or edited ones."""
        self._settings = settings or self._settings
        self.handle = await self._runtime.start(Relay(self._settings), name="s")

    async def feed(self, *materials):
        """Return the summaries of the waking signals that this run raises."""
        failures = self.handle.health.failures
        await self.handle.send(materials)
        if self.handle.health.failures > failures:
            self.errors.append(self.handle.health.last_error)
        return self._new_summaries()

    async def wait(self, seconds):
        """Let time pass, and return the summaries of the waking signals that it raises."""
        await self.clock.advance(seconds)
        return self._new_summaries()

    @property
    def signals(self):
        return [signal for signal in self._runtime.stored() if signal.type not in HEALTH_NOTICES]

    @property
    def values(self):
        """The values that the gate was given in the last run that differed from the one before."""
        return [decision.reading.value for decision in self.handle.history()[-1].decisions]

    def _new_summaries(self):
        new = self.signals[self._returned :]
        self._returned += len(new)
        return [signal.summary for signal in new if signal.attention.wakes]


@pytest.fixture
async def watch_with(tmp_path):
    """Starts a `Watch` with the given settings, each in a runtime of its own."""
    async with AsyncExitStack() as stack:

        async def start(settings):
            runtime = await stack.enter_async_context(Runtime(clock=ManualClock(), folder=tmp_path))
            watch = Watch(runtime, settings)
            await watch.restart()
            return watch

        yield start
