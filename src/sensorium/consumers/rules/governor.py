"""The governor: one consumer's budget of wakes.

Each ceiling is a number of wakes in a sliding span of time. Within the hour's and the day's ceilings the
budget is paced, by how much of it the senders of the pending signals have used: see `Usage`. After a burst,
wakes are spaced so that they take half of a ceiling. The last fifth of the hour's, and the last tenth of the
day's, are a reserve for quiet senders. It is spent slowly, so that first alarms share its wakes.

The governor only answers and keeps count. What it holds back stays in the journal.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from sensorium.consumers.rules.pacing import bucket_frees_at, ceiling_frees_at
from sensorium.model.durations import DAY, HOUR, show_duration
from sensorium.model.signals import Attention, Signal
from sensorium.model.templates import shape
from sensorium.model.wakes import Wake

if TYPE_CHECKING:
    from sensorium.model.governor_settings import GovernorSettings

MAX_KINDS = 500
_MAX_KINDS_A_WAKE = 100
"""The most kinds remembered from one wake. No ranked wake lists more."""
MAX_SENDERS = 500
MAX_UNGOVERNED = 1000
"""With no budget to keep, `usage` counts no further than this."""
MAX_PACED_GAP = 1080.0
"""However much others have spent, a noisy sender waits no longer than this, or than the steady gap."""
MAX_RESERVE_GAP = 105.0
"""The longest gap between wakes from the reserve. It leaves a poll 15 s of a first alarm's two minutes."""
_RESERVE_COOLDOWNS = 7
"""That gap as a multiple of `base_cooldown`, so that a shorter cooldown shortens it too."""


class Usage(IntEnum):
    """How much of the last day's budget a sender has used."""

    QUIET = 0
    """The sender has used no budget, so only the ceilings hold it."""
    CALM = 1
    NOISY = 2


_NOISY_SHARE = 0.06
"""A sender is noisy once it has been in this share of the day's ceiling: 12 wakes by default."""
_MIN_NOISY_WAKES = 3
_STEADY_SHARE = 0.5
_BURSTS = {Usage.CALM: (0.35, 8), Usage.NOISY: (0.25, 2)}
"""The share of a ceiling that may be spent ahead of the steady pace, and the least number of wakes."""


def sender_of(signal: Signal) -> str:
    """Whose share of the budget a signal uses: its sensor's or, for `emit` and the like, its type's."""
    source = signal.node + signal.source
    return source if signal.source.startswith("/sensor/") else f"{source} {signal.type}"


@dataclass
class GovernorState:
    """What a governor has spent. It is stored with its consumer."""

    wakes: list[float] = field(default_factory=list)
    urgent: list[float] = field(default_factory=list)
    noticed: dict[str, float] = field(default_factory=dict)
    """By limit: the last wake before it was announced."""
    told: list[int] = field(default_factory=list)
    """Checksums of the kinds of signal that wakes have listed, the latest last."""
    senders: dict[str, list[float]] = field(default_factory=dict)
    """By sender: the number of wakes that it has been in, which fades, and the time of the last."""


class Admission(NamedTuple):
    """The governor's answer, with its reason."""

    open: bool
    reason: str
    until: float | None = None
    """When to ask again."""
    throttled: bool = False
    """The hour's or the day's budget has just begun to hold wakes. This is said once, so save the state."""


class _Limit(NamedTuple):
    frees_at: float
    reason: str
    name: str = ""
    """The limit's name, if reaching it is announced."""
    since: float = 0.0
    """It is announced again only if the last time was before this."""


class Governor:
    """Says when a consumer may next be woken. It changes the `state` that it is given."""

    def __init__(self, settings: "GovernorSettings | None", state: GovernorState | None = None) -> None:
        self._settings = settings
        self.state = state or GovernorState()
        self._told: dict[int, None] | None = None

    def admit(
        self, attention: Attention, now: float, usage: Usage = Usage.QUIET, *, awaited: bool = False
    ) -> Admission:
        """May a wake leave now? `usage` is that of its quietest sender; `awaited` skips all spacing."""
        if (settings := self._settings) is None:
            return Admission(True, "ungoverned")
        self._follow_clock(now)
        urgent_at = self._urgent_at() if attention is Attention.URGENT else None
        if urgent_at is not None and urgent_at <= now:
            return Admission(True, "urgent")
        limits = [*self._long_limits(settings, now, Usage.QUIET if awaited else usage)]
        if not awaited:
            limits += self._short_limits(settings, now)
        if not (holding := [limit for limit in limits if limit.frees_at > now]):
            return Admission(True, "within the budget")
        noticed = self.state.noticed
        # Under a steady load each freed slot is taken at once. That is not the limit reached anew.
        new = [each.name for each in holding if each.name and noticed.get(each.name, -DAY) < each.since]
        for name in new:
            noticed[name] = self.state.wakes[-1]
        until, reason, *_ = max(holding)
        return Admission(False, reason, until if urgent_at is None else min(until, urgent_at), bool(new))

    def peek(
        self, now: float, attention: Attention = Attention.WAKE, usage: Usage = Usage.QUIET
    ) -> Admission:
        """What `admit` would say, with the state left as it is."""
        state = replace(self.state, noticed={}) if self._settings else None
        return Governor(self._settings, state).admit(attention, now, usage)

    def spend(self, wake: Wake, now: float, senders: Iterable[str] = ()) -> None:
        """Count a wake that has left, against the budget and against the senders that caused it."""
        self._follow_clock(now)
        state = self.state
        urgent = wake.hurried or any(signal.attention is Attention.URGENT for signal in wake.signals)
        urgent_at = self._urgent_at() if urgent else None
        times = state.urgent if urgent_at is not None and urgent_at <= now else state.wakes
        times.append(now)
        if self._settings is None:
            del times[:-MAX_UNGOVERNED]
        del times[: bisect_right(times, now - max(DAY, self._settings.rate_window if self._settings else 0))]
        told = self._told_kinds()
        for kind in map(_kind, wake.signals[:_MAX_KINDS_A_WAKE]):
            told.pop(kind, None)
            told[kind] = None
        state.told = list(told)[-MAX_KINDS:]
        self._told = None
        if self._settings:
            self._charge(senders, now)

    def usage_of(self, sender: str, now: float) -> Usage:
        if (used := self._used_by(sender, now)) is None:
            return Usage.QUIET
        return Usage.NOISY if round(used) >= self._noisy_from() else Usage.CALM

    def has_told(self, signal: Signal) -> bool:
        """Has a recent wake listed a signal of this kind?"""
        return _kind(signal) in self._told_kinds()

    def usage(self, now: float) -> dict[str, int]:
        """The ordinary wakes of the last hour and day, and the urgent ones of the last hour."""
        state = self.state
        spans = {"hour": (state.wakes, HOUR), "day": (state.wakes, DAY), "urgent": (state.urgent, HOUR)}
        return {name: len(times) - bisect_right(times, now - span) for name, (times, span) in spans.items()}

    def _short_limits(self, settings: "GovernorSettings", now: float) -> Iterator[_Limit]:
        if (last := self._last()) is not None:
            apart = settings.base_cooldown
            yield _Limit(last + apart, f"wakes are at least {show_duration(apart)} apart")
        most = settings.max_per_window
        span = settings.rate_window
        wakes = self.state.wakes
        yield _Limit(ceiling_frees_at(wakes, most, span), _reached(most, span))
        gap = min(_RESERVE_COOLDOWNS * settings.base_cooldown, MAX_RESERVE_GAP)
        for name, most, span, reserve in _ceilings(settings):
            if reserve and (in_reserve_until := ceiling_frees_at(wakes, most - reserve, span)) > now:
                reason = f"the last {reserve} wakes of the {name} are {show_duration(gap)} apart"
                yield _Limit(min(wakes[-1] + gap, in_reserve_until), reason)

    def _long_limits(self, settings: "GovernorSettings", now: float, usage: Usage) -> Iterator[_Limit]:
        wakes = self.state.wakes
        for name, most, span, reserve in _ceilings(settings):
            kept = 0 if usage is Usage.QUIET else reserve
            if len(wakes) >= most - kept:
                reason = _reached(most, span) + (f", but for {kept} kept for quiet sensors" if kept else "")
                yield _Limit(ceiling_frees_at(wakes, most - kept, span), reason, name, wakes[kept - most])
            if usage is not Usage.QUIET and (recent := wakes[bisect_right(wakes, now - span) :]):
                share, least = _BURSTS[usage]
                gap = span / (most * _STEADY_SHARE)
                # When many sensors are firing, more are likely to, and each first alarm needs budget.
                others = max(sum(last > now - span for _, last in self.state.senders.values()) - 1, 0)
                burst = max(most * share, least)
                paced = bucket_frees_at(recent, max(burst - others / 2, burst / 2), gap)
                reason = f"wakes are spaced out so that the {most} of each {name} last"
                yield _Limit(min(paced, recent[-1] + max(gap, MAX_PACED_GAP)), reason, name, now - span)

    def _noisy_from(self) -> float:
        return max(self._settings.max_per_day * _NOISY_SHARE if self._settings else 0, _MIN_NOISY_WAKES)

    def _used_by(self, sender: str, now: float) -> float | None:
        """How many wakes a sender has been in. The count falls daily by the noisy threshold."""
        if (entry := self.state.senders.get(sender)) is None or now - entry[1] >= DAY:
            return None
        return max(entry[0] - max(now - entry[1], 0) * self._noisy_from() / DAY, 0)

    def _charge(self, senders: Iterable[str], now: float) -> None:
        known = self.state.senders
        for sender in senders:
            used = min((self._used_by(sender, now) or 0) + 1, self._noisy_from() * 1.5)
            known.pop(sender, None)
            known[sender] = [round(used, 3), now]
        latest = list(known.items())[-MAX_SENDERS:]
        self.state.senders = {sender: entry for sender, entry in latest if now - entry[1] < DAY}

    def _told_kinds(self) -> dict[int, None]:
        if self._told is None:
            self._told = dict.fromkeys(self.state.told)
        return self._told

    def _last(self) -> float | None:
        return max(self.state.wakes[-1:] + self.state.urgent[-1:], default=None)

    def _urgent_at(self) -> float | None:
        """When the urgent ceiling next has room, if ever."""
        most = self._settings.max_urgent_per_hour if self._settings else 0
        return ceiling_frees_at(self.state.urgent, most, HOUR) if most else None

    def _follow_clock(self, now: float) -> None:
        """If the clock was set back, shift the stored times, so that no budget is freed or wait grows."""
        if (last := self._last()) is not None and now < last:
            state = self.state
            state.wakes = [now - (last - time) for time in state.wakes]
            state.urgent = [now - (last - time) for time in state.urgent]
            state.noticed = {limit: now - (last - time) for limit, time in state.noticed.items()}
            state.senders = {
                name: [used, now - (last - time)] for name, (used, time) in state.senders.items()
            }


def _ceilings(settings: "GovernorSettings") -> list[tuple[str, int, float, int]]:
    """The name, the number of wakes, the span and the reserve of the hour's ceiling and of the day's."""
    hourly, daily = settings.max_per_hour, settings.max_per_day
    return [("hour", hourly, HOUR, hourly // 5), ("day", daily, DAY, (daily + 5) // 10)]


def _reached(most: int, span: float) -> str:
    return f"the limit of {most} wakes in {show_duration(span)} is reached"


def _kind(signal: Signal) -> int:
    return crc32(ascii((signal.source, signal.type, signal.subject or shape(signal.summary))).encode())
