"""A clock that moves only when the test says so."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from sensorium.system.clock import Clock

_QUIET_TURNS = 20
"""Work is handed from task to task within fewer turns of the event loop than this."""


@dataclass(order=True)
class _Timer:
    due: float
    order: int
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class ManualClock(Clock):
    """Pass it to `Runtime(clock=…)`. Scripts, requests and their timeouts still take real time."""

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self._steady = 0.0
        self._offset = start
        self._timers: list[_Timer] = []
        self._order = count()
        self._busy: Counter[asyncio.Task[Any] | None] = Counter()
        self._waiting: dict[asyncio.Task[Any] | None, asyncio.Event] = {}

    def now(self) -> float:
        return self._steady + self._offset

    def steady(self) -> float:
        return self._steady

    def call_later(self, delay: float, callback: Callable[[], object]) -> _Timer:
        timer = _Timer(self._steady + max(delay, 0.0), next(self._order), callback)
        if delay <= 0:
            asyncio.get_running_loop().call_soon(lambda: timer.callback and timer.callback())
        else:
            heapq.heappush(self._timers, timer)
        return timer

    @contextmanager
    def busy(self) -> Iterator[None]:
        task = Counter([asyncio.current_task()])
        self._busy += task
        try:
            yield
        finally:
            self._busy -= task

    async def wait(self, event: asyncio.Event, timeout: float | None) -> None:
        self._waiting[task := asyncio.current_task()] = event
        try:
            await super().wait(event, timeout)
        finally:
            del self._waiting[task]

    async def advance(self, seconds: float) -> None:
        """Let time pass: each timer fires at its own moment, and the work that it causes is finished."""
        end = self._steady + seconds
        await self.settle()
        # Without the margin, rounding would decide whether ten timers of 0.1 s fit into one second.
        while self._timers and self._timers[0].due <= end + 1e-6:
            timer = heapq.heappop(self._timers)
            if timer.callback:
                self._steady = max(self._steady, timer.due)
                timer.callback()
                await self.settle()
        self._steady = max(self._steady, end)

    async def suspend(self, seconds: float) -> None:
        """Let time pass as it does for a sleeping machine: overdue timers fire only afterwards."""
        await self.settle()
        self._steady += seconds
        await self.advance(0)

    def shift(self, seconds: float) -> None:
        """Set the wall clock forward or, with a negative number, back. No time passes."""
        self._offset += seconds

    async def settle(self) -> None:
        """Wait until all sensors, consumers and commits are idle."""
        quiet = 0
        while quiet < _QUIET_TURNS:
            working = any(task not in self._waiting or self._waiting[task].is_set() for task in self._busy)
            quiet = 0 if working else quiet + 1
            await asyncio.sleep(0.0005 if working else 0)
