"""Which of the runtimes that share a store runs each sensor.

A runtime holds one file lock for as long as it is open, and owns the sensors whose symlinks point to that
file. The kernel releases the lock however its process ends, and with it all of those sensors.
"""

import os
from pathlib import Path

from sensorium.model.errors import SensoriumError
from sensorium.system.locks import FileLock, is_held
from sensorium.system.paths import file_name


class OwnedElsewhere(SensoriumError):
    """Another open runtime runs this sensor."""


class Ownership:
    """One runtime's claims on sensor names."""

    def __init__(self, run_dir: Path) -> None:
        self._folder = run_dir / "owners"
        self._lock = FileLock(self._folder / f"runtime.{os.urandom(8).hex()}")
        self._claiming = FileLock(self._folder / "claiming")
        self._owned: set[str] = set()
        self._lock.acquire(wait=True)

    def is_elsewhere(self, name: str) -> bool:
        return name not in self._owned and is_held(self._link(name))

    def check(self, name: str) -> None:
        """Raise `OwnedElsewhere` if another runtime runs this sensor."""
        if self.is_elsewhere(name):
            raise OwnedElsewhere(
                f"the sensor {name} is running in another Runtime that has this store open",
                fix="change it there, close that runtime first, or use another name or store",
            )

    def claim(self, name: str) -> None:
        """Own this sensor from now on, or raise `OwnedElsewhere`."""
        if name in self._owned:
            return
        with self._claiming:
            self.check(name)
            link = self._link(name)
            link.unlink(missing_ok=True)
            link.symlink_to(self._lock.path.name)
        self._owned.add(name)

    def release(self, name: str) -> None:
        if name in self._owned:
            self._owned.remove(name)
            self._link(name).unlink(missing_ok=True)

    def close(self) -> None:
        for name in list(self._owned):
            self.release(name)
        self._lock.path.unlink(missing_ok=True)
        self._lock.release()

    def _link(self, name: str) -> Path:
        return self._folder / f"sensor.{file_name(name)}"
