"""Lets blocking work get past a path that never answers, as on a network mount whose server has gone.

Nothing can interrupt such a system call. So `StallGuard.run` does the work in a thread, and the work marks
each part that may hang as a `step`. When a step takes too long, its thread is abandoned and the work starts
again in a new one. There that step raises `Stalled` at once, as it does until the old thread returns.

Steps are single paths and entries, not whole projects, so that a script that hangs holds up no other sensor.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sensorium.model.errors import SensoriumError

T = TypeVar("T")

PATH_TIMEOUT = 5.0
"""How long a path has to answer. While another one hangs it gets a fifth of that, as they may be many."""

_CHECKS_PER_TIMEOUT = 50
_local = threading.local()


class Stalled(SensoriumError):
    """A step of guarded work is known to hang."""


class _Abandoned(BaseException):
    """Unwinds a thread whose step came back after the work had gone on without it."""


@contextmanager
def step(subject: object, timeout: float | None = None) -> Iterator[None]:
    """Mark a block that may hang on `subject`, such as a path. Outside a guard this does nothing."""
    attempt: _Attempt | None = getattr(_local, "attempt", None)
    if attempt is None:
        yield
        return
    attempt.enter(str(subject), timeout)
    try:
        yield
    finally:
        attempt.leave()


class StallGuard:
    """Runs work that can be repeated, and remembers which of its steps still hang."""

    def __init__(self) -> None:
        self._hanging: set[str] = set()
        self.stalled: frozenset[str] = frozenset()
        """The subjects whose steps raise `Stalled` in the current run."""

    def run(self, work: Callable[[], T]) -> T:
        """Return what `work` returns. Calls must not overlap."""
        self.stalled = frozenset(self._hanging)
        while True:
            attempt = _Attempt(self.stalled, self._hanging)
            threading.Thread(target=attempt.run, args=(work,), name="sensorium-guarded", daemon=True).start()
            if not (subject := attempt.wait()):
                result: T = attempt.outcome()
                return result
            self.stalled |= {subject}


class _Attempt:
    def __init__(self, stalled: frozenset[str], hanging: set[str]) -> None:
        self._stalled = stalled
        self._hanging = hanging
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._steps: list[tuple[str, float]] = []
        self._waited = 0.0
        self._abandoned_at = ""
        self._result: Any = None
        self._error: BaseException | None = None

    def run(self, work: Callable[[], object]) -> None:
        _local.attempt = self
        try:
            self._result = work()
        except BaseException as error:
            self._error = error
        self._hanging.discard(self._abandoned_at)
        self._done.set()

    def enter(self, subject: str, timeout: float | None) -> None:
        if subject in self._stalled:
            raise Stalled(f"{subject} does not answer, as on a mount that hangs")
        with self._lock:
            if self._abandoned_at:
                raise _Abandoned
            self._steps.append((subject, timeout or PATH_TIMEOUT / (5 if self._stalled else 1)))
            self._waited = 0.0

    def leave(self) -> None:
        with self._lock:
            if self._abandoned_at:
                raise _Abandoned
            self._steps.pop()
            self._waited = 0.0

    def wait(self) -> str:
        """Return the subject of the step that hangs, or "" once the work has ended."""
        # Time is counted in checks, so that a process which was suspended blames no path for it.
        pause = PATH_TIMEOUT / _CHECKS_PER_TIMEOUT
        while not self._done.wait(pause):
            with self._lock:
                self._waited += pause
                if self._steps and self._waited > self._steps[-1][1]:
                    self._abandoned_at = self._steps[-1][0]
                    self._hanging.add(self._abandoned_at)
                    return self._abandoned_at
        return ""

    def outcome(self) -> Any:
        if self._error:
            raise self._error
        return self._result
