"""The hosts and folders that the user has allowed, with "always", for the agents of one project."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sensorium.config.grants import Grants, host_names
from sensorium.config.permissions import PermissionRequest
from sensorium.model.records import load_record
from sensorium.system.files import write_whole
from sensorium.system.locks import FileLock
from sensorium.system.paths import Home, file_name


@dataclass(frozen=True)
class Allowance:
    """Hosts that watchers may call and paths that sensors may read, with no further approval."""

    hosts: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.hosts or self.paths)

    def __or__(self, other: "Allowance") -> "Allowance":
        return Allowance(sorted({*self.hosts, *other.hosts}), sorted({*self.paths, *other.paths}))

    def __str__(self) -> str:
        return " and ".join([*(f"call {host}" for host in self.hosts), *(f"read {p}" for p in self.paths)])

    def added_to(self, grants: Grants) -> Grants:
        # A path that has become a link since would lead somewhere that the user never saw.
        paths = [path for path in map(Path, self.paths) if path.resolve() == path]
        return grants.model_copy(
            update={"hosts": [*grants.hosts, *self.hosts], "paths": [*grants.paths, *paths]}
        )


def allowance_for(requests: Iterable[PermissionRequest], project: Path) -> Allowance:
    """What would cover all of these requests. It is empty if any is about more than a host or a path."""
    allowance = Allowance()
    for request in requests:
        if (names := host_names(request.url)) and "$" not in names[0]:
            allowance |= Allowance(hosts=names[:1])
        elif request.path and not _is_too_wide(request.path, project):
            widened = not (request.path.is_dir() or _is_too_wide(request.path.parent, project))
            allowance |= Allowance(paths=[str(request.path.parent if widened else request.path)])
        else:
            return Allowance()
    return allowance


def _is_too_wide(folder: Path, project: Path) -> bool:
    """Whether a folder is too wide to allow: home holds keys, and a project private dotfiles."""
    return Path.home().resolve().is_relative_to(folder) or project.is_relative_to(folder)


class Allowances:
    """The stored allowance of each project."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def get(self, scope: str) -> Allowance:
        """A project's allowance. An unreadable file allows nothing, so the user is asked again."""
        try:
            return Allowance() | load_record(Allowance, json.loads(self._file(scope).read_bytes()))
        except (OSError, ValueError, TypeError, AttributeError):
            return Allowance()

    def add(self, scope: str, more: Allowance) -> None:
        with FileLock(self._home.private("allowances") / "edit.lock"):
            write_whole(self._file(scope), json.dumps(asdict(self.get(scope) | more), indent=1).encode())

    def forget(self, scope: str) -> None:
        self._file(scope).unlink(missing_ok=True)

    def _file(self, scope: str) -> Path:
        return self._home.state / "allowances" / f"{file_name(scope)}.json"
