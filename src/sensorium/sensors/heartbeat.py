"""The `heartbeat` kind: a signal on a steady beat."""

from typing import Any

from pydantic import Field

from sensorium.model.directives import Emit, Record, Schedule
from sensorium.model.durations import show_duration
from sensorium.model.material import Gives
from sensorium.model.settings import Duration
from sensorium.model.signals import HEARTBEAT, Signal, rfc3339
from sensorium.sensors.contract import Context, Sensor
from sensorium.system.execution import Reach


class Heartbeat(Sensor):
    """Sends a signal on a steady beat."""

    class Config(Sensor.Config):
        """The settings of `Heartbeat`."""

        heartbeat: Duration = Field(5.0, ge=0.001)
        """The time between beats."""
        interval: Duration | None = Field(None, ge=0.001)
        """Another name for `heartbeat`."""
        message: str = "heartbeat"
        """What each beat says."""

        GIVES = Gives.FACTS

        def periods(self) -> dict[str, float]:
            return {"heartbeat": self.heartbeat} | ({"interval": self.interval} if self.interval else {})

        def reach(self) -> Reach:
            return Reach()

    config: Config

    async def init(self, context: Context) -> Any:
        self._period = self.config.interval or self.config.heartbeat
        now = context.clock.now()
        # The beat keeps its phase over restarts, or a daily one would never come on a laptop.
        began = context.saved["began"] if context.saved and context.saved["period"] == self._period else now
        delay = self._period - (now - began) % self._period
        self._due = context.clock.steady() + delay
        record = Record(f"beats every {show_duration(self._period)}")
        return {"period": self._period, "began": began}, [record, Schedule(delay, name="beat")]

    async def handle_event(self, event: Any, state: Any) -> Any:
        clock = self.context.clock
        message = self.config.message
        now = clock.steady()
        if now >= self._due - self._period / 2:  # Else the event was injected, and the beat stays as it is.
            self._due += self._period * (1 + max(0, now - self._due) // self._period)
        data = {"message": message, "timestamp": rfc3339(clock.now())}
        return state, [Emit(Signal(HEARTBEAT, data, message)), Schedule(self._due - now, name="beat")]


KIND = Heartbeat
