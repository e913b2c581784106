"""Stored secrets: one JSON file in the state folder, which only the user can read."""

import json
import re
from collections.abc import Iterable
from typing import Protocol

from sensorium.model.errors import BadInput, SensoriumError, suggestion
from sensorium.system.files import digest, write_whole
from sensorium.system.locks import FileLock
from sensorium.system.paths import Home

MAX_SECRET_BYTES = 64 * 1024


def check_secret_name(name: str) -> None:
    # The name is not echoed: `secret set NAME=value` is an easy mistake.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise BadInput("a secret's name is letters, digits and _, as an environment variable's is")


class SecretValues(Protocol):
    """Where an entry's secrets come from."""

    def values(self, names: Iterable[str]) -> dict[str, str]:
        """The values of these secrets. Raises `SensoriumError` if one is missing."""


class Secrets:
    """Reads and edits the stored secrets."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.file = home.state / "secrets.json"
        self._known: tuple[str, dict[str, str]] = ("", {})

    def all(self) -> dict[str, str]:
        """Every secret by name. It is the same object, not to be altered, until one changes."""
        current = digest(self.file)
        if current != self._known[0] or (not current and self.file.exists()):
            self._known = current, self._read()
        return self._known[1]

    def names(self) -> list[str]:
        return sorted(self.all())

    def values(self, names: Iterable[str]) -> dict[str, str]:
        wanted = sorted(names)
        stored = self.all() if wanted else {}
        for name in wanted:
            if name not in stored:
                check_secret_name(name)
                raise SensoriumError(
                    f"the secret {name} is not set", fix=f"run `sensorium secret set {name}`"
                )
        return {name: stored[name] for name in wanted}

    def set(self, name: str, value: str) -> None:
        check_secret_name(name)
        if not value or "\0" in value:
            raise BadInput(f"the value for {name} is empty or holds a NUL byte")
        if len(value.encode()) > MAX_SECRET_BYTES:
            raise BadInput(f"the value for {name} is larger than {MAX_SECRET_BYTES // 1024} KiB")
        with FileLock(self._home.private() / "secrets.lock"):
            write_whole(self.file, json.dumps(self._read() | {name: value}).encode())

    def remove(self, name: str) -> None:
        check_secret_name(name)
        with FileLock(self._home.private() / "secrets.lock"):
            stored = self._read()
            if stored.pop(name, None) is None:
                raise SensoriumError(f"there is no secret {name}{suggestion(name, stored)}")
            write_whole(self.file, json.dumps(stored).encode())

    def _read(self) -> dict[str, str]:
        try:
            stored = json.loads(self.file.read_bytes())
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise SensoriumError(f"cannot read {self.file}: {error.strerror}") from error
        except ValueError:
            stored = None
        if not isinstance(stored, dict) or not all(isinstance(value, str) for value in stored.values()):
            raise SensoriumError(
                f"{self.file} is damaged", fix="fix it, or delete it and set the secrets again"
            )
        return stored
