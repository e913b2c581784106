"""Operations on a sensor that exists: change, pause, resume and remove."""

import shutil
from collections.abc import Mapping
from typing import Any

from sensorium.api.configuring import agents, removal
from sensorium.api.configuring.add_or_edit import TrialPolicy, add_or_edit
from sensorium.api.configuring.edit import Edit, Mode
from sensorium.api.configuring.lookup import NoSuchSensor, declaring_scope, find
from sensorium.api.context import AppContext
from sensorium.config.plan import SensorSpec
from sensorium.daemon.lifetime import is_up, start_runtime
from sensorium.model.errors import BadInput
from sensorium.sensing.store import FOREVER, SensorStore
from sensorium.system.paths import USER_SCOPE


def change(app: AppContext, name: str, settings: Mapping[str, Any]) -> SensorSpec:
    """Set some keys of a sensor where it is declared, and leave the others as they are."""
    add_or_edit(app, Edit(name, settings, Mode.AMEND), TrialPolicy.SKIPPED)
    return find(app, name)


def pause(app: AppContext, name: str, seconds: float | None = None) -> None:
    if seconds is not None and seconds <= 0:
        raise BadInput("a pause must last longer than 0s; `sensorium resume` ends one")
    spec = find(app, name)
    SensorStore(app.journal).pause(spec.scope, name, FOREVER if seconds is None else app.now() + seconds)


def resume(app: AppContext, name: str) -> None:
    """End a pause, or re-arm a sensor that has retired."""
    spec = find(app, name)
    SensorStore(app.journal).resume(spec.scope, name)
    if not (is_up(app.home) or (app.project and app.project.explicit_config)):
        start_runtime(app.home)


def remove(app: AppContext, name: str) -> list[str]:
    """Remove a sensor from its file, erase its state and cancel its pending signals.

    Returns the other nodes that still declare it, where it keeps running.
    """
    try:
        spec = find(app, name)
        if spec.scope != declaring_scope(app, name):
            raise NoSuchSensor(f"the project's {name} is not valid")  # Do not remove the user's instead.
    except NoSuchSensor:
        # An entry that does not validate, or one that was deleted by hand and left its state behind.
        scope = removal.erase_named(app, name)
        known = (each for each in (app.scope, USER_SCOPE) if SensorStore(app.journal).get(each, name))
        if scope is None and (scope := next(known, None)) is None:
            if agents.erase(app, app.scope, "deliveries", name):  # An agent's delivery is in no file.
                return []
            raise
    else:
        scope = spec.scope
        removal.erase(app, spec)
    others = SensorStore(app.journal).forget(scope, name, app.now())
    shutil.rmtree(app.home.entry_folder(scope, name), ignore_errors=True)
    return others
