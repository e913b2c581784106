"""The sensors that `Runtime.add` and a model's tools made, which the journal keeps for the next run."""

import asyncio
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sensorium.config.agent_checks import check_count
from sensorium.config.proposals import Proposal
from sensorium.config.stores import open_store
from sensorium.embedded.causes import check_causes
from sensorium.embedded.definitions import Definition, Definitions
from sensorium.embedded.handles import SensorInfo
from sensorium.embedded.instances import InstanceFactory
from sensorium.embedded.starts import StartBatcher
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.errors import BadInput, SensoriumError, suggestion
from sensorium.model.filters import Envelope
from sensorium.model.records import load_record
from sensorium.model.signals import CONFIG_PROBLEM, Attention, Signal
from sensorium.sensing.instance import SensorInstance
from sensorium.sensing.pool import RunnerPool
from sensorium.sensing.runner import Runner
from sensorium.sensing.store import SensorStore
from sensorium.system.clock import Clock
from sensorium.system.threads import call

MAX_ADDED = 1000
"""The most added sensors. They are stored as one document, which each change rewrites."""

_META_NAME = "added_sensors"


class AddedSensors:
    """Adds, restores, expires and removes sensors that are given as config keys."""

    def __init__(
        self,
        async_journal: AsyncJournal,
        pool: RunnerPool,
        starts: StartBatcher,
        factory: InstanceFactory,
        definitions: Definitions,
    ) -> None:
        self._async_journal = async_journal
        self._journal = async_journal.journal
        self._clock = async_journal.clock
        self._pool = pool
        self._starts = starts
        self._factory = factory
        self._definitions = definitions
        self._turn = asyncio.Lock()
        self._added: dict[str, Definition] = {}
        self._errors: dict[str, str] = {}
        """Why a stored sensor could not be started in this run."""
        self._expiries: dict[str, asyncio.Task[None]] = {}

    async def restore(self) -> None:
        """Start the stored sensors. One that cannot start any more is kept, and a waking signal says why."""
        self._added = await self._async_journal.call_with_retry(self._stored)
        instances = []
        for definition in self._added.values():
            try:
                if not self._has_expired(definition):
                    instances.append(await call(self._definitions.instance, definition))
            except SensoriumError as error:
                self._errors[definition.name] = str(error)
        notices = [_stop_notice(name, error) for name, error in self._errors.items()]
        if notices:
            await self._async_journal.call_with_retry(
                self._journal.signals.append, notices, self._clock.now()
            )
        await asyncio.gather(*map(self._start, instances))

    async def close(self) -> None:
        for task in self._expiries.values():
            task.cancel()
        await asyncio.gather(*self._expiries.values(), return_exceptions=True)

    def infos(self) -> list[SensorInfo]:
        names = {*self._added, *(name for _, name in self._pool.runners)}
        return [self._info(name) for name in sorted(names)]

    async def add(self, name: str, settings: Mapping[str, object]) -> Runner:
        definition = self._definitions.from_program(name, settings)
        async with self._turn:
            runner = self._pool.runners.get(("", name))
            if not (runner and self._added.get(name) == definition):
                runner = await self._keep(definition, await self._checked_instance(definition))
        await _first_look(runner)
        return runner

    async def add_for_model(self, asked: Proposal, script: str | None) -> Runner:
        """Keep a model's sensor if it is within the limits and its trial run works."""
        name = asked.name
        async with self._turn:
            await self._check_name_is_free_for_model(name)
            others = sum(each.by_model and each.name != name for each in self._added.values())
            check_count(others, self._definitions.grants.max_sensors, "sensors")
            try:
                definition = await call(self._definitions.from_model, asked, script)
                if error := await _trial_error(await self._checked_instance(definition)):
                    raise SensoriumError(
                        f"nothing was changed, since the trial run of {name} failed: {error}"
                    )
                instance = await call(self._definitions.instance, definition)
                await self._pool.stop([("", name)])
                await self._async_journal.call_with_retry(SensorStore(self._journal).resume, "", name)
                runner = await self._keep(definition, instance)
            finally:
                await call(self._definitions.drop_scripts_but_for, list(self._added.values()))
        await _first_look(runner)
        return runner

    async def remove(self, name: str, *, by_model: bool = False) -> None:
        """Stop a sensor, erase its state and cancel its pending signals."""
        async with self._turn:
            known = [each.name for each in self.infos() if each.by_model or not by_model]
            if name not in known and (by_model or not await self._has_state(name)):
                raise BadInput(
                    f"there is no sensor {name!r}{' of yours' * by_model}{suggestion(name, known)}"
                )
            await self._pool.stop([("", name)], for_good=True)
            await self.forget_definition(name)
            await self._async_journal.call_with_retry(SensorStore(self._journal).forget, "", name)
            await call(shutil.rmtree, self._factory.state_dir(name), ignore_errors=True)
            await call(self._definitions.drop_scripts_but_for, list(self._added.values()))

    async def forget_definition(self, name: str) -> None:
        """Do not start this sensor again in the next run."""
        if name in self._added:
            await self._store(name, None)

    async def _checked_instance(self, definition: Definition) -> SensorInstance:
        instance: SensorInstance = await call(self._definitions.instance, definition)
        check_causes(instance, self._starts.sensor_named)
        return instance

    async def _keep(self, definition: Definition, instance: SensorInstance) -> Runner:
        if definition.name not in self._added and len(self._added) >= MAX_ADDED:
            raise BadInput(f"at most {MAX_ADDED:,} sensors can be added; use `start` for more")
        await self._store(definition.name, definition)
        return await self._start(instance)

    async def _start(self, instance: SensorInstance) -> Runner:
        name = instance.context.name
        runner = await self._starts.add(instance)
        await runner.alive.wait()
        if (definition := self._added.get(name)) and definition.expires is not None:
            self._expiries[name] = asyncio.create_task(self._expire(definition), name=f"expiry of {name}")
        return runner

    async def _expire(self, definition: Definition) -> None:
        assert definition.expires is not None
        while not self._has_expired(definition):
            await self._clock.sleep(min(definition.expires - self._clock.now(), 60))  # The machine may sleep.
        await self._pool.stop([("", definition.name)], for_good=True)

    def _has_expired(self, definition: Definition) -> bool:
        return definition.expires is not None and definition.expires <= self._clock.now()

    async def _check_name_is_free_for_model(self, name: str) -> None:
        if (known := self._added.get(name)) and known.by_model:
            return
        if known or name in self._starts or await self._has_state(name):
            raise BadInput(f"{name} is one of the program's own sensors; choose another name")

    async def _has_state(self, name: str) -> bool:
        return bool(await self._async_journal.call_with_retry(SensorStore(self._journal).get, "", name))

    def _stored(self) -> dict[str, Definition]:
        return {
            each["name"]: load_record(Definition, each) for each in self._journal.get_meta(_META_NAME) or ()
        }

    async def _store(self, name: str, definition: Definition | None) -> None:
        def write() -> None:
            with self._journal.transaction():
                others = [each for each in self._journal.get_meta(_META_NAME) or () if each["name"] != name]
                self._journal.set_meta(_META_NAME, others + ([asdict(definition)] if definition else []))

        await self._async_journal.call_with_retry(write)
        self._errors.pop(name, None)
        if expiry := self._expiries.pop(name, None):
            expiry.cancel()
        if definition:
            self._added[name] = definition
        else:
            self._added.pop(name, None)

    def _info(self, name: str) -> SensorInfo:
        definition = self._added.get(name)
        runner = self._pool.runners.get(("", name))
        info = SensorInfo(name, "stopped")
        if definition:
            info = replace(info, settings=dict(definition.settings), by_model=definition.by_model)
        if definition and self._has_expired(definition):
            return replace(info, state="expired")
        if runner and runner.pipeline.retired:
            return replace(info, state="retired")
        if runner and runner.pipeline.health.failures:
            return replace(info, state="failing", error=runner.pipeline.health.last_error)
        if runner and not runner.task.done():
            return replace(info, state="ok")
        return replace(info, state="failing", error=self._errors[name]) if name in self._errors else info


async def _first_look(runner: Runner) -> None:
    """Wait until a sensor has its baseline, so that nothing which happens next can escape it."""
    if not runner.started.is_set():
        await runner.poll_now()


async def _trial_error(instance: SensorInstance) -> str:
    """Run a sensor once against a journal in memory, and return why that failed, or ""."""
    with TemporaryDirectory(prefix="sensorium-", ignore_cleanup_errors=True) as scratch:
        context = replace(instance.context, state_dir=Path(scratch, "state"), clock=Clock())
        journal = open_store(None, Path(scratch, "run"))
        try:
            async with (
                AsyncJournal(journal, context.clock) as async_journal,
                RunnerPool(async_journal) as pool,
            ):
                (runner,) = await pool.start([replace(instance, context=context, dry_run=True)])
                await runner.started.wait()
                return runner.pipeline.health.last_error
        finally:
            journal.close()


def _stop_notice(name: str, error: str) -> Envelope:
    text = f"{name} has stopped watching: {error}"
    return Envelope(Signal(CONFIG_PROBLEM, None, text, attention=Attention.WAKE, source="/config"))
