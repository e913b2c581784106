"""A dry run: the real runner and gate, on a scratch copy of the sensor's state."""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sensorium.api.context import AppContext
from sensorium.config.plan import SensorSpec
from sensorium.config.stores import open_store
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.errors import SensoriumError
from sensorium.model.signals import Signal
from sensorium.sensing.commits import Run
from sensorium.sensing.committer import GroupCommitter
from sensorium.sensing.factory import SensorFactory
from sensorium.sensing.runner import Runner
from sensorium.sensing.store import SensorStore
from sensorium.sensors.contract import PollingSensor
from sensorium.system.clock import Clock
from sensorium.system.execution import ExecutionContext
from sensorium.system.paths import xdg

_LISTEN_SECONDS = 0.5
"""How long a sensor that does not poll is given to say something."""


@dataclass(frozen=True)
class Trial:
    """The result of a dry run."""

    ok: bool
    error: str
    runs: list[Run]
    signals: list[Signal]
    """What a real run would have raised."""


async def try_out(app: AppContext, spec: SensorSpec) -> Trial:
    if spec.waiting:
        raise SensoriumError(f"{spec.name} may not run yet: {spec.waiting}")
    clock = Clock()
    instance = SensorFactory(app.home, clock).instance(spec)
    real = SensorStore(app.journal).get(spec.scope, spec.name)
    saved = SensorStore(app.journal).saved(real.id, instance.kind) if real else (None, {})
    with TemporaryDirectory(prefix="sensorium-", ignore_cleanup_errors=True) as scratch:
        context = await asyncio.to_thread(_scratch_copy, instance.context, spec, Path(scratch))
        journal = open_store(None, Path(scratch, "run"))
        try:
            async with AsyncJournal(journal, clock) as async_journal:
                committer = GroupCommitter(async_journal)
                recording = asyncio.create_task(committer.run())
                row = SensorStore(journal).claim(spec.scope, spec.name, spec.fingerprint)
                runner = Runner(replace(instance, context=context, dry_run=True), row, saved, committer, 0)
                try:
                    await runner.started.wait()
                    if not (isinstance(instance.sensor, PollingSensor) or runner.pipeline.health.failures):
                        await asyncio.wait([runner.task], timeout=_LISTEN_SECONDS)
                finally:
                    await runner.stop()
                    recording.cancel()
            error = runner.pipeline.health.last_error
            signals = [envelope.signal for envelope in journal.signals.since(0, journal.signals.head())]
            return Trial(not error, error, list(SensorStore(journal).history(spec.scope, spec.name)), signals)
        finally:
            journal.close()


def _scratch_copy(context: ExecutionContext, spec: SensorSpec, scratch: Path) -> ExecutionContext:
    state_dir = scratch / "state"
    markers = scratch / "xdg"
    _copy(context.state_dir, state_dir)
    markers.mkdir()
    # All of XDG_STATE_HOME may be gigabytes. A script's markers are in attend's folder or one that it names.
    text = " ".join(file.read_text(errors="replace") for file in spec.config.reach().code if file.is_file())
    text += f" attend {spec.written.get(spec.kind)}"
    real = context.xdg_state_home or xdg("XDG_STATE_HOME")
    if not context.sandbox and real.is_dir():
        for path in real.iterdir():
            if path.name in text and path not in context.hidden:
                _copy(path, markers / path.name)
    return replace(context, state_dir=state_dir, xdg_state_home=markers)


def _copy(source: Path, target: Path) -> None:
    """Copy a folder without its links, which could lead to the real files or anywhere else."""

    def links(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if os.path.islink(os.path.join(folder, name))]

    with suppress(OSError):  # Such as a socket among the files, or nothing there yet.
        if source.is_dir():
            shutil.copytree(source, target, ignore=links)
        else:
            shutil.copy2(source, target)
