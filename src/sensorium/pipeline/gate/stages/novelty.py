"""Novelty: learning a key's habits, and marking the changes that break them as news.

A key's habits are the longest silence that it has kept, its rate when it last made news, and the few wordings
that it uses. Ten times that silence, ten times that rate or another wording is news, and so is the return of
a key too rare to have a habit. What was learned halves each week, so that the present outweighs the past.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from zlib import crc32

from sensorium.model.durations import DAY, HOUR, show_duration
from sensorium.model.readings import Change
from sensorium.model.templates import shape
from sensorium.pipeline.gate.items import Batch
from sensorium.pipeline.gate.stage import Context, GateStage

NEWS_FACTOR = 10
"""A silence or a rate is news at this many times what is usual for the key."""
MIN_ABSENCE_SECONDS = 15 * 60.0
MAX_ABSENCE_SECONDS = 25 * HOUR
"""A silence this long is always news. It is over a day so that a daily job is a mere repeat."""
RARE_SECONDS = 8 * HOUR
"""A key is rare if it averages at most one change in this time. Under pressure no shorter silence is news."""
MIN_RARE_ABSENCE_SECONDS = HOUR
CHATTER_RETURNS = 4
CHATTER_SECONDS = 6 * HOUR
"""A key chatters if it is never absent, or has come back `CHATTER_RETURNS` times in this span."""
HALF_LIFE_SECONDS = 7 * DAY
MAX_WORDINGS = 4
"""Once a key has used this many wordings in a day, another is no news."""

_MINUTE = 60.0
_WORDING_CHARS = 4000


@dataclass(slots=True)
class Novelty(GateStage[Sequence[Change], Batch]):
    """Passes on every change, and says whether it is news for its key."""

    NAME = "novelty"
    TIMES = ("seen_at", "returns", "minute_at", "worded_at")

    seen_at: float | None = None
    returns: list[float] = field(default_factory=list)
    """When the key last came back from an absence."""
    silence: float = 0.0
    total: float = 0.0
    age: float = 0.0
    """The seconds over which the key has had `total` changes, with older ones weighing less."""
    minute_at: float = 0.0
    in_minute: int = 0
    rate: float = 1.0
    learning: bool = False
    """This minute made news, so its count sets the rate."""
    wordings: list[int] = field(default_factory=list)
    worded_at: list[float] = field(default_factory=list)

    def take(self, item: Sequence[Change], context: Context) -> Batch:
        settings = context.settings
        if context.key is None or not settings.habituation or settings.once:
            return Batch(item)
        context.changed = True
        now = context.now
        if self.seen_at is None:
            batch = Batch(item, 0.0, news="a new key")
        else:
            silence = now - self.seen_at
            batch = Batch(item, silence)
            if silence >= MIN_ABSENCE_SECONDS:
                self._judge_return(batch, silence, context)
            if self.silence < silence < MAX_ABSENCE_SECONDS:
                self.silence = silence
        if self.seen_at is None or now - self.minute_at >= _MINUTE:
            self._start_minute(context)
        self.seen_at = now
        for change in item:
            self.in_minute += change.count
            if self._is_new_wording(wording((change.wording or change.message)[:_WORDING_CHARS]), now):
                batch.news = batch.news or "new words for this key"
                batch.is_return = False
        if not (batch.news or self.learning) and self.in_minute >= NEWS_FACTOR * self.rate:
            batch.news = batch.remark = f"a surge to {self.in_minute} in a minute"
        if batch.news:
            self.learning = True
        return batch

    def restore(self, context: Context) -> None:
        if self.age:
            context.pressure.record(context.track[1], self.minute_at)

    def _judge_return(self, batch: Batch, silence: float, context: Context) -> None:
        now = context.now
        batch.is_repeat = len(self.returns) < CHATTER_RETURNS or now - self.returns[0] >= CHATTER_SECONDS
        self.returns = [*self.returns, now][-CHATTER_RETURNS:]
        is_long = silence >= min(NEWS_FACTOR * self.silence, MAX_ABSENCE_SECONDS) and (
            silence >= RARE_SECONDS or context.pressure.is_calm(now)
        )
        is_rare = (self.total + self.in_minute) * RARE_SECONDS <= self.age + silence
        if is_long or (is_rare and silence >= MIN_RARE_ABSENCE_SECONDS):
            batch.is_return = True
            batch.news = f"back after {show_duration(silence)} of silence"
            batch.remark = again_after(silence)

    def _start_minute(self, context: Context) -> None:
        if self.seen_at is not None:
            elapsed = context.now - self.minute_at
            kept = 0.5 ** (elapsed / HALF_LIFE_SECONDS)
            self.total = (self.total + self.in_minute) * kept
            self.age = self.age * kept + elapsed
            self.rate = max(self.rate, self.in_minute if self.learning else 0)
            if self.in_minute < self.rate:
                self.rate = max(self.rate * kept, self.in_minute)
            self.silence *= kept
            context.pressure.record(context.track[1], context.now)
        self.minute_at = context.now
        self.in_minute = 0
        self.learning = False

    def _is_new_wording(self, wording: int, now: float) -> bool:
        if wording in self.wordings:
            self.worded_at[self.wordings.index(wording)] = now
            return False
        if len(self.wordings) == MAX_WORDINGS:
            oldest = self.worded_at.index(min(self.worded_at))
            if now - self.worded_at[oldest] < MAX_ABSENCE_SECONDS:
                return False
            del self.wordings[oldest], self.worded_at[oldest]
        self.wordings.append(wording)
        self.worded_at.append(now)
        return True


@lru_cache(maxsize=256)
def wording(text: str) -> int:
    """A number that is the same for texts that differ only in numbers and ids."""
    return crc32(shape(text).encode())


def again_after(silence: float) -> str:
    return f"again after {show_duration(silence)}"
