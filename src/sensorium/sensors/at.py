"""The `at` kind: one reminder at a set time."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from sensorium.model.cron import TimeZoneName
from sensorium.model.directives import Directive, Emit, Record, Retire, Schedule
from sensorium.model.durations import show_duration
from sensorium.model.errors import BadInput
from sensorium.model.material import Gives
from sensorium.model.signals import Signal
from sensorium.sensors.contract import Context, Sensor
from sensorium.sensors.parts.local_time import MAX_SLEEP_SECONDS, show_time, time_zone
from sensorium.system.execution import Reach

DUE = "at.due"

_LATE_SECONDS = 120.0


def _check_time(value: object) -> str:
    # YAML reads an unquoted date or timestamp as one.
    text = value.isoformat() if isinstance(value, date) else " ".join(str(value).split())
    text = re.sub(r"(?<=[ T])(?=\d:)", "0", text, count=1)
    with suppress(ValueError):
        if (
            re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d", text)
            and 1970 < datetime.fromisoformat(text).year < 9999
        ):
            return text
    raise BadInput("must be a date and a time of day, such as '2027-03-01 09:00' or '2027-03-01T09:00+01:00'")


class At(Sensor):
    """Sends one signal at a set time, or as soon after it as the runtime is up, and then retires."""

    class Config(Sensor.Config):
        """The settings of `At`."""

        at: Annotated[str, BeforeValidator(_check_time)]
        """The date and time, such as `2027-03-01 09:00`, with or without an offset from UTC."""
        timezone: TimeZoneName | None = None
        """The zone of a time with no offset, such as `Europe/Berlin`. The machine's by default."""
        message: str = ""
        """What the signal says. The time that was due, by default."""

        GIVES = Gives.FACTS

        @model_validator(mode="after")
        def _has_one_zone(self) -> Self:
            if self.timezone and datetime.fromisoformat(self.at).tzinfo:
                raise BadInput("`at` has an offset from UTC already; remove that or `timezone`")
            return self

        def reach(self) -> Reach:
            return Reach()

    config: Config

    async def init(self, context: Context) -> Any:
        due = datetime.fromisoformat(self.config.at)
        self._due = due if due.tzinfo else due.replace(tzinfo=time_zone(self.config.timezone))
        state, directives = await self.handle_event(None, context.saved)
        return state, [Record(f"due {show_time(self._due)}"), *directives]

    async def handle_event(self, event: Any, state: Any) -> tuple[Any, list[Directive]]:
        fired = {"told": self._due.timestamp()}
        if state == fired:
            return state, [Retire()]
        late = self.context.clock.now() - self._due.timestamp()
        if late < 0:
            return state, [Schedule(min(-late, MAX_SLEEP_SECONDS), name="due")]
        when = show_time(self._due)
        summary = self.config.message or f"it is {when}"
        if late > _LATE_SECONDS:
            summary = f"{self.config.message or 'a reminder'} (due {when}, {show_duration(late)} ago)"
        return fired, [Emit(Signal(DUE, {"due": self._due.isoformat()}, summary)), Retire()]


KIND = At
