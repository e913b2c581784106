"""Sensors that are started at the same moment are claimed in one transaction."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from sensorium.sensing.instance import SensorInstance
from sensorium.sensing.pool import RunnerPool
from sensorium.sensing.runner import Runner
from sensorium.sensors.contract import Sensor


class StartBatcher:
    """Starts sensors in batches. `name in batcher` says whether a name is in use or about to be."""

    def __init__(self, sensing: RunnerPool) -> None:
        self._sensing = sensing
        self._turn = asyncio.Lock()
        self._waiting: dict[str, SensorInstance] = {}
        self._claiming: dict[str, SensorInstance] = {}
        self._groups: set[asyncio.Task[dict[str, Runner]]] = set()
        self._next_group: asyncio.Task[dict[str, Runner]] | None = None

    def __contains__(self, name: object) -> bool:
        return self.sensor_named(str(name)) is not None

    def sensor_named(self, name: str) -> Sensor | None:
        runner = self._sensing.runners.get(("", name))
        instance = self._waiting.get(name) or self._claiming.get(name) or (runner and runner.instance)
        return instance.sensor if instance else None

    def add(self, instance: SensorInstance) -> Coroutine[Any, Any, Runner]:
        """Take the sensor's name at once. Await the result for its runner."""
        name = instance.context.name
        self._waiting[name] = instance

        async def runner() -> Runner:
            assert group
            await asyncio.wait([group])
            return group.result()[name]

        if not (group := self._next_group):
            group = self._next_group = asyncio.create_task(self._start_group())
            self._groups.add(group)
            group.add_done_callback(self._groups.discard)
        return runner()

    async def close(self) -> None:
        """Refuse further starts, since the runtime is stopping its sensors."""
        for group in self._groups:
            group.cancel()
        await asyncio.gather(*self._groups, return_exceptions=True)

    async def _start_group(self) -> dict[str, Runner]:
        async with self._turn:
            self._claiming = self._waiting
            self._waiting = {}
            self._next_group = None
            try:
                runners = await self._sensing.start(list(self._claiming.values()))
                return dict(zip(self._claiming, runners, strict=True))
            finally:
                self._claiming = {}
