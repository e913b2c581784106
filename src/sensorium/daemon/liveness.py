"""Detects a frozen runtime by its heartbeat, since one that is suspended or stuck still holds its lock.

A heartbeat sets the lock file's modification time to the monotonic clock. That needs neither the
journal nor free space. All processes share that clock, and it stands still while the machine sleeps.
A runtime that cannot write to its journal wakes nobody, so its heartbeat stops too, and records why.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from sensorium.daemon.lifetime import holder, lock_file
from sensorium.model.errors import SensoriumError
from sensorium.system.paths import Home

BEAT_SECONDS = 10.0
FROZEN_AFTER_SECONDS = 35.0

_CHECK_SECONDS = 10.0
_CONFIRM_SECONDS = 2.0


@dataclass(frozen=True)
class Freeze:
    """A runtime that is up but has stopped working. It prints as a sentence for the user."""

    pid: int
    seconds: float
    outage: str = ""
    """Why it cannot use its journal, if that is the cause."""

    @property
    def text(self) -> str:
        if self.outage:
            return f"the runtime has stored nothing for {self.seconds:.0f} s, since {self.outage}"
        return (
            f"the runtime (process {self.pid}) has not responded for {self.seconds:.0f} s, "
            "so nothing is being watched"
        )

    @property
    def mend(self) -> str:
        if self.outage:
            return "free some space, or end the program that locks the journal; the runtime then catches up"
        return (
            f"if it is suspended, run `kill -CONT {self.pid}`; otherwise end it with `kill -KILL {self.pid}`"
        )

    def __str__(self) -> str:
        return f"{self.text}: {self.mend}"


def frozen_runtime(home: Home) -> Freeze | None:
    """None means that this home's runtime works, or that none is up."""
    with suppress(OSError, SensoriumError):
        silence = time.monotonic() - lock_file(home).stat().st_mtime
        if silence > FROZEN_AFTER_SECONDS and (process := holder(home)):
            return Freeze(process.pid, silence, process.outage)
    return None


async def report_freezes(home: Home, report: Callable[[str], Awaitable[object]]) -> None:
    """Run until cancelled, and call `report` once for each time that the runtime freezes."""
    import asyncio  # `status` needs this module, and starts sooner without it.

    reported = False
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        if not frozen_runtime(home):
            reported = False
        elif not reported:
            # Both may just have been resumed, as in a paused container.
            await asyncio.sleep(_CONFIRM_SECONDS)
            if freeze := frozen_runtime(home):
                await report(str(freeze))
                reported = True
