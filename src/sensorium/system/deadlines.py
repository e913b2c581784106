"""Time limits on a series of calls, nearly all of which end long before their limit."""

import asyncio


class Deadlines:
    """Enforces the timeouts of consecutive calls with one shared timer.

    A plain `asyncio.timeout` leaves a cancelled timer in the event loop's heap for each call. With 4,000
    sensors that poll every second, that takes about a quarter more CPU time for each run.
    """

    def __init__(self) -> None:
        self._current: tuple[asyncio.Timeout, float] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def enforce(self, timeout: asyncio.Timeout, seconds: float) -> None:
        """Make an open `asyncio.timeout(None)` expire after this long, unless `lift` comes first."""
        loop = asyncio.get_running_loop()
        self._current = timeout, loop.time() + seconds
        self._timer = self._timer or loop.call_later(seconds, self._arm_timeout)

    def lift(self) -> None:
        self._current = None

    def _arm_timeout(self) -> None:
        self._timer = None
        if self._current:
            timeout, due = self._current
            timeout.reschedule(due)
