"""A project's wakes as a numbered series, which any client can read on from its cursor.

All clients with the same arguments share one listener, and so one budget. Each wake that it takes is numbered
and recorded in the transaction that accepts it, and clients only read that record. A cursor is the number of
the last wake that its client has, so a wake that is lost on its way is read again, at no cost to the budget.
"""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple

from sensorium.api import listening
from sensorium.api.context import AppContext
from sensorium.consumers.consumer import Consumer, PendingWake
from sensorium.consumers.listener import Listener
from sensorium.consumers.presence import present
from sensorium.consumers.rules.selection import NotDue, Room, Subscription
from sensorium.consumers.runs import ConsumerRun, RunStatus, RunStore
from sensorium.consumers.store import ConsumerStore
from sensorium.journal import Journal
from sensorium.mcp import results
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import MAX_SUMMARY_CHARS, rfc3339
from sensorium.model.text import cut
from sensorium.model.wakes import Wake
from sensorium.system.clock import Clock
from sensorium.system.mcp_events import Occurrence
from sensorium.system.threads import call

WAKE = "sensorium.wake"
LISTENER = "mcp-events"
SIGNALS_PER_WAKE = 50


class Payload(results.Signals):
    """A wake. `more` counts the signals that are not listed, which `sensorium inbox` returns."""

    summary: str


def _payload(wake: Wake) -> Payload:
    summary = "; ".join(f"{signal.sensor}: {signal.summary}" for signal in wake.signals)
    return Payload(**results.signals(wake), summary=cut(summary, MAX_SUMMARY_CHARS))


def _occurrence(event_id: str, at: float, payload: Payload, cursor: str) -> Occurrence:
    return Occurrence(event_id=event_id, name=WAKE, timestamp=rfc3339(at), data=payload, cursor=cursor)


class _Cursor(NamedTuple):
    """A place among one listener's wakes. Another listener, or another journal, has another `epoch`."""

    epoch: str
    number: int

    def __str__(self) -> str:
        return f"{self.epoch}-{self.number}"


class Page(NamedTuple):
    """Some wakes in a row, and the cursor before the first."""

    start: str
    events: list[Occurrence]
    truncated: bool = False
    has_more: bool = False

    @property
    def end(self) -> str | None:
        return self.events[-1].cursor if self.events else self.start


class _RecordingConsumer(Consumer):
    """A listener's consumer that keeps each wake as one of its runs, for clients to read by cursor."""

    def __init__(
        self, journal: Journal, clock: Clock, role: Role, subscription: Callable[[], Subscription]
    ) -> None:
        # A client may have no inbox to turn to, so facts wait for a later wake and are not only counted.
        def roomy() -> Subscription:
            return replace(subscription(), room=Room(SIGNALS_PER_WAKE), acts=True)

        super().__init__(journal, clock, role, roomy)
        self._plain = Consumer(journal, clock, role, subscription)

    def accept(self, pending: PendingWake, outcome: Outcome = Outcome.TOLD) -> None:
        with self.journal.transaction():
            super().accept(pending, outcome)
            if pending.free:
                ConsumerStore(self.journal).count_wake(pending.row.id)
            wake = pending.wake
            output = json.dumps([self.join().wakes, _payload(wake)])
            listed = [signal.sequence for signal in wake.signals]
            run = ConsumerRun.on_signals(
                listed, pending.sequences, wake.time, status=RunStatus.OK, ended=wake.time, output=output
            )
            RunStore(self.journal).add(pending.row.id, run)

    def start(self) -> _Cursor:
        """The cursor that stands for now."""
        with self.lock:
            if not self.join().state.fingerprint:
                with self.editing() as state:
                    state.fingerprint = secrets.token_hex(6)
                    ConsumerStore(self.journal).update(self.join().id, position=self.journal.signals.head())
            # A backlog is history to the newcomer, and is owed to a client that is away. So it becomes one
            # wake before the cursor. A client that is connected has no backlog but what its budget holds.
            readers = [(each.scope, each.name) for each in present(self.journal.run_dir)]
            is_alone = readers.count((self.scope, self.name)) <= 1
            if is_alone and isinstance(pending := self._plain.look(free=True), PendingWake):
                self.accept(pending)
            row = self.join()
        return _Cursor(row.state.fingerprint, row.wakes)

    def place_of(self, cursor: str | None) -> _Cursor | None:
        """Parse a cursor. None unless this listener has given it out."""
        row = self.join()
        found = re.fullmatch(r"([0-9a-f]+)-([0-9]{1,18})", cursor or "")
        if found and found[1] == row.state.fingerprint and int(found[2]) <= row.wakes:
            return _Cursor(found[1], int(found[2]))
        return None

    def read(self, after: _Cursor, limit: int, oldest: float) -> Page:
        """The wakes after a cursor, except those from before the time `oldest`."""
        with self.lock:
            row = self.join()
            runs = RunStore(self.journal).newest(row.id, row.wakes - after.number)
        events = []
        numbers = []
        for run in runs:
            number, payload = json.loads(run.output)
            if number > after.number and run.started >= oldest:
                cursor = str(_Cursor(after.epoch, number))
                numbers.append(number)
                events.append(_occurrence(cursor, run.started, payload, cursor))
        start = _Cursor(after.epoch, numbers[0] - 1 if numbers else row.wakes)
        return Page(str(start), events[:limit], truncated=start != after, has_more=len(events) > limit)


class Feed:
    """The wakes of one listener, as a request reads them."""

    def __init__(self, listener: Listener) -> None:
        assert isinstance(listener.consumer, _RecordingConsumer)
        self.listener = listener
        self._consumer = listener.consumer
        self._unstored: list[Wake] = []
        self._reading = asyncio.Lock()
        self.waiting = NotDue()
        """When the next wake can come, as of the last `read`."""

    async def read(self, cursor: str | None, limit: int, max_age_ms: int | None) -> Page:
        """Take a wake if one is due, and return what comes after the cursor."""
        if cursor and self._unstored:  # Before all else, since a frozen runtime may hold the journal's lock.
            wake = self._unstored.pop(0)
            event = _occurrence(wake.signals[0].id, wake.time, _payload(wake), cursor)
            return Page(cursor, [event], has_more=True)
        in_journal = self.listener.async_journal.call_with_retry
        async with self._reading:
            if after := await in_journal(self._consumer.place_of, cursor):
                waiting = await self.listener.take(_send_nowhere)
                self.waiting = waiting or NotDue()
                oldest = 0.0 if max_age_ms is None else time.time() - min(max_age_ms, 10**13) / 1000
                page = await in_journal(self._consumer.read, after, limit, oldest)
                return page._replace(has_more=page.has_more or not waiting)
            return Page(str(await in_journal(self._consumer.start)), [], truncated=cursor is not None)

    async def add_unstored(self, wake: Wake) -> None:
        self._unstored.append(wake)
        self.listener.loop.look_again()


async def _send_nowhere(_: Wake) -> None:
    """A wake reaches clients through its record."""


@asynccontextmanager
async def open_feed(app: AppContext, sensors: Sequence[str]) -> AsyncIterator[Feed]:
    """The feed of these sensors, or of all. While it is open, a runtime is kept up."""
    presence = await call(listening.presence_of, app, f"{LISTENER}:{','.join(sensors)}".removesuffix(":"))
    opening = listening.open_listener(app, presence, sensors=sensors, consumer_class=_RecordingConsumer)
    async with opening as listener:
        feed = Feed(listener)
        freezes = asyncio.create_task(listening.tell_freezes(app, feed.add_unstored))
        try:
            yield feed
        finally:
            freezes.cancel()
