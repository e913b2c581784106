"""Moving this machine's SQLite journal into the PostgreSQL one that `store` names."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sensorium.api.context import AppContext
from sensorium.config.stores import open_store
from sensorium.consumers import moving as consumer_rows
from sensorium.consumers.presence import present
from sensorium.daemon.leasing import instance_of
from sensorium.daemon.lifetime import start_runtime, stop_runtime, take_lock
from sensorium.incidents import moving as incident_rows
from sensorium.journal import Journal
from sensorium.journal.moving import Move
from sensorium.model.errors import SensoriumError
from sensorium.sensing import moving as sensor_rows
from sensorium.sensing.store import SensorStore

FEATURE_TABLES = (*sensor_rows.TABLES, *consumer_rows.TABLES, *incident_rows.TABLES)


@dataclass(frozen=True)
class Moved:
    """How much `journal move` has copied."""

    signals: int
    sensors: int
    consumers: int
    shift: int
    """What was added to each signal's number."""
    superseded: list[str]
    """Sensors that had already run on the shared journal. They keep the state that they have there."""


def copy_journal(source: Journal, target: Journal, now: float) -> Moved | None:
    """Copy a journal into a shared one in one transaction. Return None if the target has it already."""
    SensorStore(source).merge_spool()
    with source.transaction(), target.announced():
        identity = [source.counters(), [envelope.signal.id for envelope in source.signals.newest(1)]]
        if target.get_meta("moved") == identity:
            return None
        copy = Move(source, target, now)
        copy.run(FEATURE_TABLES)
        target.set_meta("moved", identity)
        superseded = sorted(row.name for row in SensorStore(source).all().values() if row.id in copy.existing)
    consumers = copy.copied["consumers"] + len(copy.existing) - len(superseded)
    return Moved(copy.copied["signals"], copy.copied["sensors"], consumers, copy.shift, superseded)


def move(app: AppContext) -> tuple[Moved | None, Path]:
    """Move the journal. Returns the counts (None if it was moved before) and the old file's new path."""
    home = app.home
    file = home.journal_file
    target = app.journal
    if not target.nodes.is_shared:
        raise SensoriumError(
            f"there is nowhere to move to; put `store: postgresql://…` in {home.config_file}"
        )
    if not file.exists():
        raise SensoriumError(f"there is nothing to move: {file} does not exist")
    if names := sorted({listener.name for listener in present(home.run_dir)}):
        raise SensoriumError(
            f"close these listeners first, since they would go on reading the old journal: {', '.join(names)}"
        )
    # Check this before stopping the runtime, since it also detects an unusable database.
    target.nodes.require_name(instance_of(home.run_dir))
    was_up = stop_runtime(home)
    # While the lock is held in "run" mode, a service that starts waits instead of failing.
    if not (lock := take_lock(home, "run")):
        raise SensoriumError("the runtime was started again at once; stop whatever starts it, and try again")
    with closing(open_store(file, home.run_dir)) as source:
        try:
            moved = copy_journal(source, target, app.now())
            source.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            kept = file.rename(file.with_name(f"{file.name}.moved-{time.strftime('%Y%m%d-%H%M%S')}"))
        except SensoriumError as error:
            raise SensoriumError(
                f"{error}; the runtime is stopped and {file} is as it was: try again"
            ) from None
        finally:
            lock.release()
    for ending in ("-wal", "-shm"):
        file.with_name(file.name + ending).unlink(missing_ok=True)
    if was_up:
        start_runtime(home)
    return moved, kept
