"""The task that keeps incidents current between signals: it polls causes and tells of ends."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sensorium.incidents.escalations import (
    close_escalations,
    end_settled,
    sensors_with_open_escalations,
    tell_unwatched,
)
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.tracking import MAX_CAUSE_WAIT_SECONDS
from sensorium.incidents.suppressing import Agenda, Dependant, Key, Suppressor
from sensorium.incidents.tables import INCIDENTS_VERSION
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.durations import HOUR
from sensorium.model.pace import PaceSettings
from sensorium.sensing.pool import RunnerPool
from sensorium.sensing.runner import Runner
from sensorium.sensors.contract import PollingSensor, Sensor
from sensorium.system.clock import EARLY

if TYPE_CHECKING:
    from sensorium.config.plan import Plan

_ESCALATION_CHECK_SECONDS = 30.0
"""How often to look whether an escalated change or fact has been resolved, which no signal reports."""
_MAX_EDIT_SECONDS = 60.0
"""A sensor that is out of the config for longer than this counts as removed."""
_MIN_POLL_GAP_SECONDS = 5.0
"""However many signals its dependants raise, a cause is polled out of turn no more often than this."""


def dependants_of(plan: "Plan") -> dict[Key, Dependant]:
    """The plan's sensors that have `depends_on`."""
    return {key: dependant(plan.sensors[key].config, causes) for key, causes in plan.causes.items()}


def dependant(config: Sensor.Config, causes: Sequence[Key]) -> Dependant:
    return Dependant(causes, config.interval if isinstance(config, PaceSettings) else math.inf)


class IncidentKeeper:
    """Await `run` beside the sensors, and call `follow` whenever they have been started or stopped."""

    def __init__(self, async_journal: AsyncJournal, pool: RunnerPool) -> None:
        self._async_journal = async_journal
        self._clock = async_journal.clock
        self._pool = pool
        self._suppressor = Suppressor(async_journal.journal)
        self._dependants: Mapping[Key, Dependant] | None = None
        self._news = asyncio.Event()
        self._seen_version: int | None = None
        self._polls: dict[tuple[str, Key], asyncio.Task[None]] = {}
        self._rechecked: set[Key] = set()
        self._sweep_at = 0.0
        self._plan: Plan | None = None
        self._missing_since: dict[Key, float] = {}

    def follow(self, dependants: Mapping[Key, Dependant], plan: "Plan | None" = None) -> None:
        self._dependants = dependants
        self._plan = plan
        self._look_again()

    async def run(self) -> None:
        until = math.inf
        with self._async_journal.watch() as self._news:
            try:
                while True:
                    self._news.clear()
                    with self._clock.busy():
                        until = await self._advance(until)
                    await self._clock.wait(
                        self._news, None if until == math.inf else until - self._clock.now()
                    )
            finally:
                for task in self._polls.values():
                    task.cancel()

    async def _advance(self, until: float) -> float:
        """Make a pass if anything has changed or is due. Return when the next is due."""
        call = self._async_journal.call_with_retry
        now = self._clock.now() + EARLY
        version = (await call(self._async_journal.journal.counters))[INCIDENTS_VERSION]
        if self._dependants is None or (version == self._seen_version and now < until):
            return until
        self._seen_version = version
        rechecked, self._rechecked = self._rechecked, set()
        running = {key for key, runner in self._pool.runners.items() if not runner.task.done()}
        agenda = await call(self._suppressor.advance, self._dependants, running, rechecked, now)
        self._start_polls(agenda)
        journal = self._async_journal.journal
        if not now < self._sweep_at <= now + HOUR:
            self._sweep_at = now + HOUR
            await call(end_settled, journal, now)
        recheck_at = (
            now + _ESCALATION_CHECK_SECONDS if await call(close_escalations, journal, now) else math.inf
        )
        return min(agenda.until, recheck_at, self._sweep_at, await self._follow_removals(now))

    async def _follow_removals(self, now: float) -> float:
        """Tell of escalated incidents whose sensors have left the config. Return when to look again."""
        if not (plan := self._plan):
            return math.inf
        call = self._async_journal.call_with_retry
        journal = self._async_journal.journal
        self._missing_since = {
            key: min(self._missing_since.get(key, now), now)
            for key in await call(sensors_with_open_escalations, journal)
            if key[0] in plan.views and not (key in plan.sensors or plan.watches(*key))
        }
        due = {key: since + _MAX_EDIT_SECONDS for key, since in self._missing_since.items()}
        if removed := {key for key, time in due.items() if time <= now}:
            await call(tell_unwatched, journal, removed, now)
        return min((time for time in due.values() if time > now), default=math.inf)

    def _start_polls(self, agenda: Agenda) -> None:
        for key, request in agenda.cause_polls.items():
            # A cause that does not poll cannot be asked, so its dependants give it the whole wait.
            if (runner := self._pool.runners.get(key)) and isinstance(runner.instance.sensor, PollingSensor):
                self._start_once("cause", key, self._poll_cause, runner, *request)
        for key in agenda.rechecks - self._rechecked:
            self._start_once("recheck", key, self._recheck, key)

    def _start_once(
        self, purpose: str, key: Key, poll: Callable[..., Coroutine[Any, Any, None]], *arguments: Any
    ) -> None:
        def on_done(_: object) -> None:
            del self._polls[purpose, key]
            self._look_again()

        if (purpose, key) not in self._polls:
            self._polls[purpose, key] = task = asyncio.create_task(poll(*arguments))
            task.add_done_callback(on_done)

    async def _poll_cause(self, runner: Runner, sensor: int, wanted: int) -> None:
        journal = self._async_journal.journal

        def note_polled() -> None:
            with journal.announced():
                IncidentStore(journal).note_polled(sensor, wanted)

        with self._clock.busy():
            await _poll(runner)
            await self._async_journal.call_with_retry(note_polled)
        await self._clock.sleep(_MIN_POLL_GAP_SECONDS)

    async def _recheck(self, key: Key) -> None:
        if runner := self._pool.runners.get(key):
            with self._clock.busy():
                await _poll(runner)
        self._rechecked.add(key)

    def _look_again(self) -> None:
        self._seen_version = None
        self._news.set()


async def _poll(runner: Runner) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(runner.poll_now(), MAX_CAUSE_WAIT_SECONDS)
