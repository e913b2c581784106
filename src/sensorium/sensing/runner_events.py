"""The events that wait for one sensor, and the timers that will add to them."""

import asyncio
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

from sensorium.system.clock import Clock, Timer


@dataclass(slots=True)
class QueuedEvent:
    """An event for a sensor, or the error that ends its attempt."""

    event: Any
    handled: asyncio.Future[bool] | None = None
    timer: object = None
    """The name or token of the timer that sent it."""
    crash: BaseException | None = None

    def answer(self, succeeded: bool) -> None:
        if self.handled and not self.handled.done():
            self.handled.set_result(succeeded)


class EventQueue:
    """One sensor's events, in order in `waiting`. `arrived` is set when one is added."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._timers: dict[object, Timer] = {}
        self.waiting: deque[QueuedEvent] = deque()
        self.arrived = asyncio.Event()

    def post(self, queued: QueuedEvent) -> None:
        self.waiting.append(queued)
        self.arrived.set()

    def set_timer(self, name: object, delay: float, event: Any) -> None:
        self.cancel_timer(name)
        self._timers[name] = self._clock.call_later(max(delay, 0.0), partial(self._on_timer, name, event))

    def cancel_timer(self, name: object) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()
        elif isinstance(name, str):  # It may have fired already, behind the event that cancels it.
            self.waiting = deque(queued for queued in self.waiting if queued.timer != name)

    def keep_only_injected(self) -> None:
        """Drop the timers and their events. Events whose senders still wait are for the next attempt."""
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        self.waiting = deque(
            queued for queued in self.waiting if queued.handled and not queued.handled.done()
        )

    def _on_timer(self, name: object, event: Any) -> None:
        del self._timers[name]
        self.post(QueuedEvent(event, timer=name))
