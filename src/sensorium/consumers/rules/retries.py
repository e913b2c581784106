"""When a failed run is made again, with how many signals, and when a signal is given up.

A receiver that is down is tried at growing intervals for as long as it takes. A batch that fails is halved
until one signal fails alone, and that one gets a few spaced tries. A run may cost money, so all but the
first of a batch count against ceilings. They are paced so that a try is left for when the receiver is back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sensorium.consumers.rules.pacing import bucket_frees_at, ceiling_frees_at
from sensorium.model.durations import DAY, HOUR
from sensorium.model.health import backoff

if TYPE_CHECKING:
    from sensorium.model.governor_settings import GovernorSettings

MAX_PER_HOUR = 20
MAX_PER_DAY = 100

_STEADY_GAP = 890.0
_COSTLY_WAITS = (5.0, 30.0, 120.0, 600.0, _STEADY_GAP)
"""The waits after costly tries in an outage. A day of them just fits into `MAX_PER_DAY`."""
_FAILURES_BEFORE_NOTICE = 3
_FREE_TRIES_BEFORE_NOTICE = 7  # About a minute.


@dataclass
class Retries:
    """One consumer's failed runs, and its budget of further tries."""

    error: str = ""
    """The error of the last run, if it failed."""
    failed_at: float = 0.0
    wait: float = 0.0
    asked_to_wait: bool = False
    """The receiver named the wait, so not even an urgent signal ends it."""
    outages: int = 0
    """Runs in a row that found the receiver down."""
    streak: int = 0
    """Runs in a row that failed in any way."""
    announced: bool = False
    """A `consumer.failed` has told of this streak."""
    free: bool = False
    """The last run cost nothing, so the next does not count against the ceilings."""
    portion: int = 0
    """The most signals that the next run takes, or 0 for all."""
    suspect: int = 0
    """The sequence of the signal that last failed alone."""
    failures: int = 0
    """How often the suspect signal has failed."""
    times: list[float] = field(default_factory=list)
    """The times of the last day's retries."""

    @property
    def keeps_failing(self) -> bool:
        return self.streak >= (_FREE_TRIES_BEFORE_NOTICE if self.free else _FAILURES_BEFORE_NOTICE)

    def due(self, now: float, budget: "GovernorSettings | None") -> float:
        """When the next retry may start. A consumer gets no more retries than wakes."""
        if (back := max([self.failed_at, *self.times]) - now) > 0:  # The clock was set back.
            self.failed_at -= back
            self.times = [time - back for time in self.times]
        if self.free or not self.times:
            return self.failed_at + self.wait
        hourly = min(MAX_PER_HOUR, budget.max_per_hour) if budget else MAX_PER_HOUR
        daily = min(MAX_PER_DAY, budget.max_per_day) if budget else MAX_PER_DAY
        return max(
            self.failed_at + self.wait,
            bucket_frees_at(self.times, MAX_PER_HOUR, _STEADY_GAP),
            self._spread(hourly, HOUR),
            self._spread(daily, DAY),
        )

    def begin(self, now: float) -> None:
        """Count a retry before it runs, in case it takes the runtime down with it."""
        if not self.free:
            self.times = [time for time in self.times if time > now - DAY] + [now]
        self.free = False

    def start_batch(self) -> None:
        self.error = ""
        self.wait = 0.0
        self.portion = 0
        self.free = self.asked_to_wait = False

    def succeed(self) -> None:
        self.error = ""
        self.wait = 0.0
        self.outages = self.failures = self.streak = 0
        self.announced = self.asked_to_wait = False
        self.portion *= 2

    def find_down(self, error: str, now: float, retry_after: float, *, costly: bool) -> None:
        self.outages += 1
        self.free = not costly
        wait = _COSTLY_WAITS[min(self.outages, len(_COSTLY_WAITS)) - 1] if costly else backoff(self.outages)
        self._note(error, now, max(wait, retry_after))
        self.asked_to_wait = retry_after > 0

    def fail(self, sequences: Sequence[int], error: str, now: float, waits: Sequence[float]) -> bool:
        """Return True if the run had one signal, and that has now used up its tries."""
        self._note(error, now, waits[0])
        self.outages = 0
        self.portion = (len(sequences) + 1) // 2
        if len(sequences) > 1:
            return False
        self.failures = self.failures + 1 if sequences[0] == self.suspect else 1
        self.suspect = sequences[0]
        if self.failures <= len(waits):
            self.wait = waits[self.failures - 1]
            return False
        self.wait = 0.0
        self.portion = self.failures = 0
        return True

    def _note(self, error: str, now: float, wait: float) -> None:
        self.error = error
        self.failed_at = now
        self.wait = wait
        self.asked_to_wait = False
        self.streak += 1

    def _spread(self, most: int, span: float) -> float:
        """When a ceiling allows a try. Its last few are spread over the time until it has room again."""
        last = self.times[-1]
        recent = [time for time in self.times if time > last - span]
        if (left := most - len(recent)) <= 0:
            return ceiling_frees_at(recent, most, span)
        if left > max(most // 5, min(3, most - 2)):
            return last
        return last + (recent[0] + span - last) / (left + 1)
