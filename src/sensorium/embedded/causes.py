"""`depends_on` in an embedded runtime, where causes are known only as the program starts its sensors."""

import asyncio
from collections.abc import Callable, Sequence

from sensorium.embedded.ending import ShutdownState
from sensorium.incidents.keeper import IncidentKeeper, dependant
from sensorium.incidents.suppressing import Dependant, Key
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.errors import BadInput
from sensorium.sensing.instance import SensorInstance
from sensorium.sensing.pool import RunnerPool
from sensorium.sensing.runner import Runner
from sensorium.sensors.contract import Sensor

_META_NAME = "dependants"


def check_causes(instance: SensorInstance, sensor_named: Callable[[str], Sensor | None]) -> None:
    """Refuse a cause that has not been started, and a cycle."""
    name = instance.context.name
    routes = [[name, cause] for cause in _causes_of(instance.sensor)]
    for _, cause in routes:
        if cause != name and not sensor_named(cause):
            raise BadInput(f"{name}.depends_on: there is no sensor {cause!r}", fix="start that one first")
    seen = set()
    for route in routes:
        if route[-1] == name:
            cycle = " -> ".join(route)
            raise BadInput(f"{name}.depends_on: makes a cycle ({cycle})", fix="take one dependency out")
        if route[-1] not in seen and (sensor := sensor_named(route[-1])):
            seen.add(route[-1])
            routes += [[*route, cause] for cause in _causes_of(sensor)]


class IncidentKeepingPool(RunnerPool):
    """A pool that runs an `IncidentKeeper` once a sensor needs one, and tells it of each start and stop."""

    def __init__(self, async_journal: AsyncJournal, shutdown: ShutdownState) -> None:
        super().__init__(async_journal)
        self._shutdown = shutdown
        self._keeper = IncidentKeeper(async_journal, self)
        self._keeping: asyncio.Task[None] | None = None
        self._dependants: dict[Key, Dependant] = {}
        self._ever_dependants: set[str] | None = None
        """Stored, since a sensor that comes back without `depends_on` may have signals to be released."""

    async def start(self, instances: Sequence[SensorInstance]) -> list[Runner]:
        needs_keeper = await self._note_dependants(instances)
        runners = await super().start(instances)
        for instance in instances:
            key = "", instance.context.name
            if causes := _causes_of(instance.sensor):
                self._dependants[key] = dependant(instance.sensor.config, [("", name) for name in causes])
            else:
                self._dependants.pop(key, None)
        if needs_keeper and not self._keeping:
            self._keeping = self._shutdown.depends_on(
                asyncio.create_task(self._keeper.run(), name="incidents")
            )
        self._tell_keeper()
        return runners

    async def stop(self, names: Sequence[tuple[str, str]], *, for_good: bool = False) -> None:
        await super().stop(names, for_good=for_good)
        if for_good:  # Any other stop is the first half of a restart.
            self._tell_keeper()

    async def __aexit__(self, *error: object) -> None:
        if self._keeping:  # First, or it would take the causes that now stop for ones that hide nothing.
            self._keeping.cancel()
            await asyncio.wait([self._keeping])
        await super().__aexit__(*error)

    async def _note_dependants(self, instances: Sequence[SensorInstance]) -> bool:
        """Return whether any of these has, or ever had, `depends_on`."""
        call = self._async_journal.call_with_retry
        journal = self._async_journal.journal
        if self._ever_dependants is None:
            self._ever_dependants = set(await call(journal.get_meta, _META_NAME) or ())
        if (
            new := {each.context.name for each in instances if _causes_of(each.sensor)}
            - self._ever_dependants
        ):
            self._ever_dependants |= new
            await call(journal.set_meta, _META_NAME, sorted(self._ever_dependants))
        return any(each.context.name in self._ever_dependants for each in instances)

    def _tell_keeper(self) -> None:
        if self._keeping:
            self._keeper.follow(dict(self._dependants))


def _causes_of(sensor: Sensor) -> list[str]:
    return list(dict.fromkeys(sensor.config.shared("depends_on") or ()))
