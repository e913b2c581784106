"""An incident, the attempts to deal with it, and the rule for when it is resolved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from sensorium.model.durations import HOUR
from sensorium.model.signals import CHANGED, CLEARED, FAILED, MET, RECOVERED, Attention, Signal

RECURRENCE_SECONDS = 2 * HOUR
"""A change whose key has been silent for longer than this begins a new incident."""
MAX_WORK_SECONDS = HOUR
"""An agent whose end was never recorded, as after a crash, keeps others away for this long at least."""
STILL_GOING_ON = "still going on after"
"""The gate's remark on a change that it tells again only because the key has not stopped."""


class Kind(StrEnum):
    """What an incident began with."""

    CONDITION = "condition"
    FAILURE = "failure"
    CHANGE = "change"
    FACT = "fact"

    @property
    def is_state(self) -> bool:
        """Whether the sensor itself reports the incident's end."""
        return self is Kind.CONDITION or self is Kind.FAILURE


OPENING_TYPES = {MET: Kind.CONDITION, FAILED: Kind.FAILURE, CHANGED: Kind.CHANGE}
ENDING_TYPES = {CLEARED: Kind.CONDITION, RECOVERED: Kind.FAILURE}
_TYPE_OF_KIND = {kind: signal_type for signal_type, kind in OPENING_TYPES.items()}


@dataclass
class Incident:
    """One problem of one sensor and key."""

    id: int
    """The sequence of its first signal."""
    kind: Kind
    key: str
    opened: float
    last_seen: float
    """When its key last changed, also if the gate only counted that change."""
    ended: float | None = None
    latest: int = 0
    """The sequence of the newest signal that reported it. The next three fields are that signal's."""
    summary: str = ""
    attention: Attention = Attention.WAKE
    note: str = ""
    announced: int = 0
    """The sequence of its first signal that was let through to consumers, or 0."""
    announced_at: float = 0.0
    withheld: bool = False
    """Its latest report went to nobody, so it is told again if it outlasts the mute or the cause."""
    one_off: bool = False
    """Its sensor has retired and will report no end, so it is resolved once it is taken."""

    @property
    def ends_when_taken(self) -> bool:
        """Whether its end depends on a consumer, rather than on a report of its sensor."""
        return self.one_off or not self.kind.is_state

    def __post_init__(self) -> None:
        self.kind = Kind(self.kind)
        self.attention = Attention(self.attention)

    @classmethod
    def of_signal(cls, signal: Signal, kind: Kind, now: float) -> "Incident":
        """The incident that a stored signal begins."""
        incident = cls(signal.sequence, kind, signal.subject or "", opened=now, last_seen=now)
        incident.update(signal)
        return incident

    @classmethod
    def of_fact(cls, signal: Signal, stored: float) -> "Incident":
        """A fact as an incident. No row is kept for it: its receipts say all that there is to know."""
        return replace(
            cls.of_signal(signal, Kind.FACT, stored), announced=signal.sequence, announced_at=stored
        )

    def update(self, signal: Signal) -> None:
        """Take a further report of the problem. One that only informs does not replace one that woke."""
        if not self.latest or signal.attention.wakes or not self.attention.wakes:
            self.latest = signal.sequence
            if not signal.summary.endswith(f": {self.summary}"):  # Else it is a reminder.
                self.summary = signal.summary
            self.attention = signal.attention
            self.note = signal.note

    def reminder(self, remark: str, data: Any = None) -> Signal:
        """A new signal that reports the problem again."""
        summary = f"{remark}: {self.summary}"
        signal_type = _TYPE_OF_KIND[self.kind]
        return Signal(signal_type, data, summary, self.key or None, attention=self.attention, note=self.note)


class Progress(StrEnum):
    """How far one consumer has got with an incident."""

    WORKING = "working"
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True)
class Attempt:
    """One consumer's latest run or turn on an incident."""

    consumer: str
    progress: Progress
    time: float
    """When the run ended, or when it started if it is still going."""
    takes: bool
    """The attempt takes the incident: a conversation confirmed, or a delivery without `after` ran well."""
    answer: str = ""
    """The end of what the run printed, or why it failed."""
    exclusive: bool = False
    """It is an agent that shares incidents with others: a conversation, or a `fallback` or `after` one."""
    is_conversation: bool = False
    is_agent: bool = False
    timeout: float = 0.0
    """The longest that the run may last, if that is known."""

    def is_working(self, now: float) -> bool:
        return self.progress is Progress.WORKING and now - self.time < max(self.timeout, MAX_WORK_SECONDS)


def is_unresolved(incident: Incident, attempts: Sequence[Attempt]) -> bool:
    """Whether the problem is still there, as far as the journal shows."""
    if incident.ended is not None:
        return False
    if not incident.ends_when_taken:
        return True
    takes = [attempt for attempt in attempts if attempt.takes]
    if not takes:
        return True
    if incident.kind is not Kind.CHANGE or any(take.progress is Progress.WORKING for take in takes):
        return False
    return incident.last_seen > max(take.time for take in takes)


def came_back(incident: Incident, attempts: Sequence[Attempt], since: float) -> bool:
    """Whether a change came again, later than `since` and after a run or turn that took it had ended."""
    takes = [attempt for attempt in attempts if attempt.takes]
    if incident.kind is not Kind.CHANGE or any(take.progress is Progress.WORKING for take in takes):
        return False
    return any(incident.last_seen > max(since, take.time) for take in takes)


def ended_at(incident: Incident, attempts: Sequence[Attempt], now: float, silence: float) -> float | None:
    """When an incident ended, if it has. A change must have stayed away for `silence` since it was taken."""
    if incident.ended is not None or not incident.ends_when_taken:
        return incident.ended
    takes = [attempt for attempt in attempts if attempt.takes]
    if not takes or takes[-1].progress is Progress.WORKING:
        return None
    if is_unresolved(incident, attempts):  # It came again, and may since have stopped by itself.
        return incident.last_seen if now - incident.last_seen > RECURRENCE_SECONDS else None
    return takes[-1].time if incident.kind is not Kind.CHANGE or now - takes[-1].time >= silence else None
