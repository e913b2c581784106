"""What the state folder keeps about each scope's config: what was trusted, and each entry's `PATH`.

A project runs from the text in its record, never from its file. That is why a checkout changes nothing,
and why the last trusted config outlives a restart.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from sensorium.config.text import holds
from sensorium.model.records import load_record
from sensorium.system.files import Watched, digest, write_whole
from sensorium.system.locks import FileLock, is_held
from sensorium.system.paths import Home, Project, file_name
from sensorium.system.worktrees import same_folder_in_other_checkouts

Pins = dict[str, str]
"""The digest of each file of code, by its path."""


def pins_hold(pins: Pins) -> bool:
    return all(digest(Path(file)) == pin for file, pin in pins.items())


@dataclass
class Trust:
    """The stored record of one scope."""

    scope: str
    text: str | None = None
    """The trusted text of a project's file, or the user's file as Sensorium itself last wrote it."""
    pins: dict[str, Pins] = field(default_factory=dict)
    """The pinned digests by entry, as in `sensors.NAME`."""
    folder_trusted: bool = False
    """A person ran `trust` here, so the folder's own configuration, such as git's, may run."""
    path: str | None = None
    """The `PATH` at `trust`."""
    paths: dict[str, str] = field(default_factory=dict)
    """The `PATH` at `add`, by entry."""
    inode: int = 0
    """The folder's inode when it was trusted. A later folder at that path is another project."""


class Trusts:
    """The trust records in the state folder, one file for each scope."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.state / "config" / "scopes"
        self._lock_file = home.state / "config" / "edit.lock"

    def being_edited(self) -> bool:
        return is_held(self._lock_file)

    def file(self, scope: str) -> Path:
        return self._folder / f"{file_name(scope or 'user')}.json"

    def get(self, scope: str) -> Trust:
        """The record as it is stored. This does not touch the project's folder."""
        return _read(self.file(scope)) or Trust(scope)

    def current(self, scope: str, watched: Watched | None = None, *, was_gone: bool = False) -> Trust:
        """The record that holds for the folder which is at this path now."""
        record = _read(self.file(scope))
        if not scope:
            return record or Trust(scope)
        inode = _inode_of(scope)
        file = Project(Path(scope)).file
        if record and (
            (record.inode == inode and not was_gone) or (record.text and holds(file, record.text))
        ):
            return replace(record, inode=inode)
        return replace(self._inherited(Path(scope), watched or Watched()) or Trust(scope), inode=inode)

    def _inherited(self, root: Path, watched: Watched) -> Trust | None:
        """A git worktree with no record takes that of another checkout whose trusted text it holds."""
        for other in same_folder_in_other_checkouts(root):
            watched.add(self.file(str(other)))
            record = self.get(str(other))
            if record.text and holds(Project(root).file, record.text):
                pins = {label: _moved(pins, other, root) for label, pins in record.pins.items()}
                return replace(record, scope=str(root), pins=pins)
        return None

    def trusted_scopes(self, watched: Watched) -> list[str]:
        watched.add(self._folder)
        files = sorted(self._folder.glob("*.json"))
        for file in files:
            watched.add(file)
        return [record.scope for record in map(_read, files) if record and record.scope and record.text]

    def lock(self) -> FileLock:
        """Keeps out other edits of any config. A file and its record agree only while none is under way."""
        self._home.private("config", "scopes")
        return FileLock(self._lock_file)

    @contextmanager
    def editing(self, scope: str) -> Iterator[Trust]:
        """Hold the lock, and store the record if the block ends well."""
        with self.lock():
            record = self.current(scope)
            yield record
            write_whole(self.file(scope), json.dumps(asdict(record)).encode())


def _moved(pins: Pins, old_root: Path, new_root: Path) -> Pins:
    return {
        str(new_root / Path(file).relative_to(old_root)) if Path(file).is_relative_to(old_root) else file: pin
        for file, pin in pins.items()
    }


def _inode_of(folder: str) -> int:
    try:
        return os.stat(folder).st_ino
    except OSError:
        return 0


def _read(file: Path) -> Trust | None:
    try:
        return load_record(Trust, json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError, AttributeError):
        return None  # A damaged record trusts nothing, and the project's notice says how to fix that.
