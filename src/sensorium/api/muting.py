"""Muting and unmuting sensors. A muted sensor runs on, and its signals are stored but go to nobody."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from sensorium.api.context import AppContext
from sensorium.incidents.store import IncidentStore
from sensorium.incidents.suppressor import Key
from sensorium.model.errors import BadInput, SensoriumError, suggestion
from sensorium.sensing.store import SensorStore
from sensorium.system.paths import USER_SCOPE


def mute(app: AppContext, patterns: Sequence[str], seconds: float) -> list[str]:
    """Mute the sensors that these names or globs select, and return their names."""
    if seconds <= 0:
        raise BadInput("a mute must last longer than 0s; `sensorium unmute` ends one")
    sensors = _select(app, patterns, app.plan().sensors)
    _set_mute(app, sensors, app.now() + seconds)
    return [name for _, name in sensors]


def unmute(app: AppContext, patterns: Sequence[str]) -> list[str]:
    """End the mute of the selected sensors, or of all if there is no pattern. Return those that had one."""
    now = app.now()
    muted = {
        sensor for sensor, each in IncidentStore(app.journal).suppressions().items() if each.is_muted(now)
    }
    # A mute outlasts its entry, which may be out of the config for only a moment.
    keys = {key for key, row in SensorStore(app.journal).all().items() if row.id in muted}
    sensors = [key for key in _select(app, patterns or ["*"], {*app.plan().sensors, *keys}) if key in keys]
    _set_mute(app, sensors, now)
    return [name for _, name in sensors]


def _set_mute(app: AppContext, sensors: Sequence[Key], until: float) -> None:
    with app.journal.transaction():
        rows = [SensorStore(app.journal).ensure(*key) for key in sensors]
        IncidentStore(app.journal).mute({row.id: row.retired for row in rows}, until, app.now())


def _select(app: AppContext, patterns: Sequence[str], known: Collection[Key]) -> list[Key]:
    """The project's sensors and the user's that match. Of two with one name, the project's is meant."""
    visible = {
        name: (scope, name) for wanted in (USER_SCOPE, app.scope) for scope, name in known if scope == wanted
    }
    selected: set[str] = set()
    for pattern in patterns:
        if not (names := {name for name in visible if fnmatchcase(name, pattern)}):
            hint = (
                suggestion(pattern, visible) or "; put quotes round a glob, so that the shell leaves it alone"
            )
            raise SensoriumError(f"no sensor matches {pattern!r}{hint}")
        selected |= names
    return [visible[name] for name in sorted(selected)]
