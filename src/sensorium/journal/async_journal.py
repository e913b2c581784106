"""The journal as an event loop uses it: calls go to one thread, and changes set events."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, Self, TypeVar

from sensorium.journal import Journal
from sensorium.journal.database import JournalUnavailable
from sensorium.model.health import backoff
from sensorium.system.clock import Clock
from sensorium.system.wakeup import WakeupPipe, notify_processes

P = ParamSpec("P")
T = TypeVar("T")

_MAX_RETRY_SECONDS = 5.0
_EXIT_TIMEOUT = 5.0

log = logging.getLogger(__name__)


class AsyncJournal:
    """Runs calls to a `Journal` on one thread, in order. Use it with `async with`."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self.journal = journal
        self.clock = clock
        self._watchers: set[asyncio.Event] = set()
        self._calls: set[asyncio.Future[Any]] = set()
        self._outage = ""
        self._failed_at = 0.0
        self._failed_functions: set[object] = set()

    @property
    def outage(self) -> str:
        """Why calls are failing and being tried again, or ""."""
        return self._outage if time.monotonic() - self._failed_at < 4 * _MAX_RETRY_SECONDS else ""

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "sensorium-journal")
        self._pipe = WakeupPipe(self.journal.run_dir)
        self._loop.add_reader(self._pipe.descriptor, self._on_wakeup)
        self._plain_announce = self.journal.announce
        self.journal.announce = self._announce
        database = self.journal.database
        self._stack = ExitStack()
        self._stack.enter_context(database.listening(lambda: self._loop.call_soon_threadsafe(self._changed)))
        self._stack.callback(setattr, database, "wait_for_commit_result", database.wait_for_commit_result)
        database.wait_for_commit_result = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stack.close()
        if self._calls:
            # A server may never answer. The call that is left waiting ends when the journal is closed.
            await asyncio.wait(self._calls, timeout=_EXIT_TIMEOUT if self.journal.nodes.is_shared else None)
        self._thread.shutdown(wait=False, cancel_futures=True)
        for future in self._calls:
            future.cancel()
        self.journal.announce = self._plain_announce
        self._loop.remove_reader(self._pipe.descriptor)
        self._pipe.close()

    def submit(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> asyncio.Future[T]:
        """Queue a function for the journal's thread. The result, or the error, may be ignored."""
        future = asyncio.wrap_future(self._thread.submit(function, *arguments, **keywords))
        self._calls.add(future)
        future.add_done_callback(self._on_done)
        return future

    async def call(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Run a function on the journal's thread. It runs to its end even if the caller is cancelled."""
        with self.clock.busy():
            future = self.submit(function, *arguments, **keywords)
            await asyncio.wait([future])
            return future.result()

    async def attempt(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Like `call`, but logs the start and the end of an outage. For callers that retry."""
        try:
            result = await self.call(function, *arguments, **keywords)
        except JournalUnavailable as error:
            if self._outage != str(error):
                self._outage = str(error)
                log.warning("%s; trying again until it works", error)
            self._failed_at = time.monotonic()
            self._failed_functions.add(function)
            raise
        # Reading may work all the while, as on a full disk.
        if self._failed_functions and function in self._failed_functions:
            self._outage = ""
            self._failed_functions = set()
            log.warning("the journal works again")
        return result

    async def call_with_retry(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Like `call`, but retries with backoff for as long as the journal is unavailable."""
        failures = 0
        while True:
            try:
                return await self.attempt(function, *arguments, **keywords)
            except JournalUnavailable:
                failures += 1
                await asyncio.sleep(backoff(failures, _MAX_RETRY_SECONDS * 10) / 10)

    @contextmanager
    def watch(self) -> Iterator[asyncio.Event]:
        """An event that is set whenever any process has announced a change. Clear it before reading."""
        event = asyncio.Event()
        self._watchers.add(event)
        try:
            yield event
        finally:
            self._watchers.discard(event)

    def _on_done(self, future: asyncio.Future[Any]) -> None:
        self._calls.discard(future)
        if not future.cancelled():
            future.exception()  # With its caller gone, asyncio would log it.

    def _announce(self) -> None:
        self._loop.call_soon_threadsafe(self._changed)
        notify_processes(self.journal.run_dir, skip=self._pipe)

    def _on_wakeup(self) -> None:
        self._pipe.drain()
        self._changed()

    def _changed(self) -> None:
        for event in self._watchers:
            event.set()
