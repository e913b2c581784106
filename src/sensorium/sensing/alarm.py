"""A timer that is set by a time of day."""

from collections.abc import Callable

from sensorium.system.clock import Clock, Timer


class Alarm:
    """Calls back once at the time that it was last set to. Setting the same time again costs nothing."""

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._callback = callback
        self._due: float | None = None
        self._timer: Timer | None = None

    def set(self, due: float | None) -> None:
        """None turns it off."""
        if due != self._due:
            if self._timer:
                self._timer.cancel()
            self._due = due
            self._timer = None if due is None else self._clock.call_later(due - self._clock.now(), self._ring)

    def _ring(self) -> None:
        self._due = None
        self._callback()
