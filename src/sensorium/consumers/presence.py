"""Who is listening right now. Each listener holds the lock on a small file that describes it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sensorium.model.records import load_record
from sensorium.system.locks import FileLock, is_held
from sensorium.system.paths import Project
from sensorium.system.wakeup import notify_processes

DEFAULT_NAME = "default"
"""Every project has a listener of its own under this name."""


@dataclass(frozen=True)
class Presence:
    """A listener that is running."""

    name: str
    scope: str
    config: str = ""
    """The file that it was given with `--config`."""
    host: str = ""
    """The agent host, if it is a conversation."""
    host_pid: int = 0
    """Commands that descend from this process speak for the conversation."""
    wakeable: bool = True
    folder: str = ""
    """Where the conversation works now, which may be a worktree of its project."""

    @property
    def project(self) -> Project | None:
        return Project(Path(self.scope), Path(self.config) if self.config else None) if self.scope else None


@contextmanager
def be_present(run_dir: Path, presence: Presence) -> Iterator[None]:
    path = run_dir / "presence" / os.urandom(8).hex()
    # An unlocked file is taken for a dead listener's, so it gets its name only once it is locked.
    with FileLock(path.with_suffix(".new")) as lock:
        lock.path.write_text(json.dumps(asdict(presence)))
        lock.path.rename(path)
        notify_processes(run_dir)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            notify_processes(run_dir)


def present(run_dir: Path) -> list[Presence]:
    folder = run_dir / "presence"
    while os.path.isdir(folder):
        # A file that has gone since the listing may have given way to one that was not yet in it.
        with suppress(FileNotFoundError):
            return [each for path in sorted(folder.iterdir()) if not path.suffix and (each := _read(path))]
    return []


def _read(path: Path) -> Presence | None:
    if is_held(path):
        return load_record(Presence, json.loads(path.read_text()))
    path.unlink()
    return None
