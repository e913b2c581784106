"""The loop that holds a journal to its retention, in the daemon and in a Python program alike."""

from collections.abc import Callable
from contextlib import suppress

from sensorium.journal.async_journal import AsyncJournal
from sensorium.journal.database import JournalUnavailable
from sensorium.retention import trimming as retention
from sensorium.system.memory import release_freed_memory

_TRIM_SECONDS = 10.0
_QUIET_TRIM_SECONDS = 60.0
"""With no new signal the journal hardly grows, and an idle runtime should stay asleep."""
_TIDY_SECONDS = 3600.0


async def maintain(
    async_journal: AsyncJournal,
    limits: Callable[[], tuple[float, int] | None],
    interval: float | None = None,
) -> None:
    """Run until cancelled. `limits` gives the seconds and bytes to keep, or None while they are unknown."""
    clock = async_journal.clock
    journal = async_journal.journal
    next_tidy = 0.0
    next_quiet_trim = 0.0
    with async_journal.watch() as news:
        while True:
            await clock.sleep(interval or _TRIM_SECONDS)
            if not (news.is_set() or clock.steady() >= next_quiet_trim) or not (keep := limits()):
                continue
            news.clear()
            next_quiet_trim = clock.steady() + _QUIET_TRIM_SECONDS
            with suppress(JournalUnavailable):
                now = await async_journal.call(retention.trusted_time, journal, clock.now())
                steps = retention.trim(journal, now, *keep)
                while await async_journal.call(next, steps, False):
                    pass
                if clock.steady() >= next_tidy:
                    await async_journal.call(retention.tidy, journal, now, keep[0])
                    release_freed_memory()  # What the start, or a flood of signals, has left.
                    next_tidy = clock.steady() + _TIDY_SECONDS
