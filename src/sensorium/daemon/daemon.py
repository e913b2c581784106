"""The runtime of one user: it follows the config files, and runs their sensors and deliveries."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from typing import Self

from sensorium.config.loader import Loader
from sensorium.config.plan import Plan
from sensorium.config.store import store_settings
from sensorium.consumers.delivering import DeliveryPool
from sensorium.consumers.presence import present
from sensorium.daemon.config_watch import POLL_SECONDS, ConfigWatch
from sensorium.daemon.leasing import LeaseKeeper
from sensorium.daemon.lifetime import beat, note_outage
from sensorium.daemon.liveness import BEAT_SECONDS
from sensorium.daemon.problem_notices import ProblemNotices, raise_notice
from sensorium.incidents.keeper import IncidentKeeper, dependants_of
from sensorium.journal.async_journal import AsyncJournal
from sensorium.journal.database import CONTROL_VERSION, JournalUnavailable
from sensorium.journal.nodes import SENSORS, Work
from sensorium.model.errors import SensoriumError
from sensorium.model.text import Masker
from sensorium.retention.maintenance import maintain
from sensorium.sensing.factory import SensorFactory
from sensorium.sensing.pool import RunnerPool
from sensorium.sensing.supervisor import Supervisor
from sensorium.system.paths import USER_SCOPE, Home, Project
from sensorium.system.racing import race
from sensorium.system.threads import call

IDLE_SECONDS = 300.0

_MIN_REFRESH_GAP = 0.05
"""Under a flood of signals the wake-up pipe is never quiet, and little of that is for the daemon."""
_MAX_REFRESH_SECONDS = 120.0
"""A daemon that takes longer to apply a plan counts as frozen. Sensors may be slow to stop."""
_STORE_CHECK_SECONDS = 9.0
_STORE_CHANGED = (
    "`store` or `node` has changed, and the runtime goes on as it was; "
    "run `sensorium journal move` to take its journal along, or restart it"
)

log = logging.getLogger(__name__)


class Daemon:
    """Runs what the config files ask for. Enter it to start everything, then await `run`."""

    plan: Plan

    def __init__(self, home: Home, async_journal: AsyncJournal, projects: Sequence[Project] = ()) -> None:
        """`projects` count as listened to for the whole life of this runtime."""
        self.home = home
        self.async_journal = async_journal
        self._clock = async_journal.clock
        self._journal = async_journal.journal
        self._projects = list(projects)
        self._loader = Loader(home)
        self._factory = SensorFactory(home, self._clock)
        self._notices = ProblemNotices(home, async_journal)
        self._leases = LeaseKeeper(async_journal, self._stop) if self._journal.nodes.is_shared else None
        self._published: Plan | None = None
        self._applied: Plan | None = None
        self._listeners = 0
        self._stores_seen: set[object] = set()
        self._next_store_check = 0.0
        self._refreshing_since: float | None = None

    def masker(self) -> Masker:
        return self._factory.masker()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._leases:
                stack.push_async_callback(self._leases.leave)
            deliveries = DeliveryPool(self.async_journal, self._factory.context, self.masker)
            self._deliveries = await stack.enter_async_context(deliveries)
            # Other nodes cannot read this machine's spool, so on a shared journal nothing is deferred.
            runners = RunnerPool(self.async_journal, defer_quiet=not self._journal.nodes.is_shared)
            self._runners = await stack.enter_async_context(runners)
            self._supervisor = Supervisor(self.async_journal, self._runners, self._factory)
            self._incidents = IncidentKeeper(self.async_journal, self._runners)
            await self._refresh()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def run(self, *, idle_exit: bool = False, holds_lock: bool = False) -> None:
        """Run until idle for long enough. Raises if the journal is broken for good.

        With `holds_lock` this is the home's runtime, in real time: it proves to other processes that it is
        alive, and waits for the kernel's file events instead of polling the config each second.
        """
        await race(
            self._follow(idle_exit, holds_lock),
            self._incidents.run(),
            maintain(self.async_journal, self._retention_limits),
            asyncio.shield(self._runners.recording),
            *([self._leases.run()] if self._leases else []),
            *([self._prove_alive()] if holds_lock else []),
        )

    async def _follow(self, idle_exit: bool, use_events: bool) -> None:
        clock = self._clock
        needed_at = refreshed_at = clock.steady()
        with ExitStack() as stack:
            news = stack.enter_context(self.async_journal.watch())
            watch = (
                stack.enter_context(closing(ConfigWatch(self.home, self._loader, news)))
                if use_events
                else None
            )
            while not idle_exit or clock.steady() - needed_at < IDLE_SECONDS:
                if (rest := refreshed_at + _MIN_REFRESH_GAP - clock.steady()) > 0:
                    await clock.sleep(rest)
                news.clear()
                refreshed_at = clock.steady()
                delay = POLL_SECONDS
                if await self._refresh() and watch:
                    delay = min(watch.next_poll(), self._supervisor.next_change - clock.now())
                if self._is_needed():
                    needed_at = clock.steady()
                await clock.wait(news, delay)

    def _is_needed(self) -> bool:
        if not self._published or (self._leases and self._leases.has_work):
            return True
        return bool(self._listeners or self._supervisor.has_work or self._deliveries.pending)

    async def _refresh(self) -> bool:
        """Read the plan and bring everything into line with it. False means that the journal is away."""
        self._refreshing_since = self._clock.steady()
        try:
            with self._clock.busy():
                # `remove` edits the file and then raises the version, so the plan must be read second.
                try:
                    counters = await self.async_journal.attempt(self._journal.counters)
                finally:
                    self.plan = await call(self._read_plan)
                await self._apply(self.plan, counters[CONTROL_VERSION])
                await self._notice_new_store()
        except JournalUnavailable:
            return False
        finally:
            self._refreshing_since = None
        return True

    async def _apply(self, plan: Plan, control_version: int) -> None:
        share = await self._leases.share(plan, control_version) if self._leases else plan
        if share is not self._applied:
            await self._deliveries.apply(share)
            self._applied = share
        if await self._supervisor.follow(share, control_version):
            self._incidents.follow(dependants_of(plan), plan)
        if plan is not self._published:
            await self._notices.publish(plan, self.masker(), self._supervisor.halted)
            self._supervisor.halted = {}
            self._published = plan

    async def _stop(self, work: Work) -> None:
        stop = self._runners.stop if work.section == SENSORS else self._deliveries.stop
        await stop([(work.scope, work.name)])

    def _read_plan(self) -> Plan:
        listeners = present(self._journal.run_dir)
        self._listeners = len(listeners)
        with suppress(SensoriumError):  # The plan names a damaged secrets file among its problems.
            self._factory.reread_secrets()
        projects = [listener.project for listener in listeners if listener.project]
        return self._loader.plan(listening=self._projects + projects, everywhere=True)

    def _retention_limits(self) -> tuple[float, int] | None:
        # An unread config may ask for a longer retention than the default.
        return None if USER_SCOPE in self.plan.unread else (self.plan.keep_seconds, self.plan.keep_bytes)

    async def _notice_new_store(self) -> None:
        """Report a changed `store`. It is not followed, since sensors would start without their state."""
        if self._clock.steady() < self._next_store_check:
            return
        self._next_store_check = self._clock.steady() + _STORE_CHECK_SECONDS
        try:
            settings = await call(store_settings, self.home)
        except (SensoriumError, OSError):  # The plan names that among its problems.
            return
        store = settings if settings.url else None
        if self._stores_seen and store not in self._stores_seen:
            log.warning("%s", _STORE_CHANGED)
            await self.async_journal.call(
                raise_notice, self._journal, USER_SCOPE, _STORE_CHANGED, self._clock.now()
            )
        self._stores_seen.add(store)

    async def _prove_alive(self) -> None:
        """Beat for as long as the event loop, the journal and the following of the config work."""
        outage = ""
        while True:
            if not self._journal.nodes.is_shared:  # A server that is away is an outage, and is told as one.
                await self.async_journal.call(lambda: None)
                if outage != (outage := self.async_journal.outage):
                    note_outage(self.home, outage)
            since = self._refreshing_since
            is_stuck = since is not None and self._clock.steady() - since >= _MAX_REFRESH_SECONDS
            if self._leases or not (outage or is_stuck):
                beat(self.home)
            await asyncio.sleep(BEAT_SECONDS)
