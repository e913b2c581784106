"""Finds attend's config files, and copies their entries into Sensorium's."""

from pathlib import Path

from sensorium.api.configuring.scope_file import ScopeFile
from sensorium.api.context import AppContext
from sensorium.config.document import parse
from sensorium.config.editing import block, keys_named, with_entry
from sensorium.config.layers import entry_name
from sensorium.config.text import read_text
from sensorium.config.trust import Trusts
from sensorium.model.errors import SensoriumError
from sensorium.system.paths import USER_SCOPE, xdg
from sensorium.system.wakeup import notify_processes


def attend_files(app: AppContext, *, user: bool = False) -> dict[Path, Path]:
    """The attend configs that have entries to import, each with its destination file."""
    places = {xdg("XDG_CONFIG_HOME") / "attend" / "config.yaml": app.home.config_file}
    if app.project and not user:
        places[app.project.root / ".claude" / "attend.yaml"] = app.project.file

    def has_new_entries(source: Path, file: Path) -> bool:
        try:
            return _merged(source, file) != read_text(file)[0]
        except SensoriumError:
            return True  # Offer the import, which will report the error.

    return {
        source: file for source, file in places.items() if source.is_file() and has_new_entries(source, file)
    }


def getting_started_hint(app: AppContext) -> str:
    """The suggestion to show a user who has no sensor yet."""
    if sources := attend_files(app):
        return f"`sensorium config init` brings over {' and '.join(map(str, sources))}"
    return "Try: sensorium add todo file=~/todo.md --user"


def import_config(app: AppContext, source: Path, file: Path) -> None:
    """Import an attend config, adding only what `file` lacks. This does not trust a project's file."""
    scope = USER_SCOPE if file == app.home.config_file else app.scope
    with Trusts(app.home).editing(scope):
        ScopeFile.of(app, scope).write(_merged(source, file))
    notify_processes(app.home.run_dir)


def _merged(source: Path, file: Path) -> str:
    theirs, ours = read_text(source)[0] or "", read_text(file)[0]
    if ours is None:
        return theirs
    document = parse(file, ours)
    settings = dict(parse(source, theirs).top())
    sensors = settings.pop("sensors", None)
    for key, entry in sensors.items() if isinstance(sensors, dict) else ():
        if not keys_named(document, "sensors", entry_name(key)):
            document = with_entry(document, "sensors", key, entry if isinstance(entry, dict) else None)
    if rest := {key: value for key, value in settings.items() if key not in document.top()}:
        document = parse(file, f"{document.text.rstrip()}\n{block(rest)}".lstrip("\n"))
    return document.text
