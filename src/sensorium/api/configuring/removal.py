"""Removes entries from config files. This works on an untrusted file too, and leaves it untrusted."""

from collections.abc import Callable

from sensorium.api.configuring import agents
from sensorium.api.configuring.scope_file import ScopeFile
from sensorium.api.context import AppContext
from sensorium.config.document import Document, parse
from sensorium.config.editing import keys_named, with_entry, without_entry
from sensorium.config.layers import read_layer
from sensorium.config.resolver import BUILT_INS
from sensorium.config.specs import AnySpec, kind_of
from sensorium.config.trust import Trusts
from sensorium.system.paths import USER_SCOPE
from sensorium.system.wakeup import notify_processes


def erase(app: AppContext, spec: AnySpec) -> None:
    """Remove an entry from where it is declared. A built-in is turned off instead."""
    if spec.author == "built-in":
        _turn_off(app, ScopeFile.of(app, spec.scope), spec.name)
    elif spec.author == "agent":
        agents.erase(app, spec.scope, spec.section, spec.name)
    else:
        _erase(app, ScopeFile.of(app, spec.scope), spec.section, spec.name)


def erase_named(app: AppContext, name: str) -> str | None:
    """Remove a sensor, valid or not, from the project or else the user's file. Returns its scope."""
    if app.project and agents.erase(app, app.scope, "sensors", name):
        return app.scope
    for scope in dict.fromkeys((app.scope, USER_SCOPE)):
        file = ScopeFile.of(app, scope)
        if name in BUILT_INS and not _has_own_kind(file, name):
            _turn_off(app, file, name)
            return scope
        if _erase(app, file, "sensors", name):
            return scope
    return None


def _has_own_kind(file: ScopeFile, name: str) -> bool:
    entry = read_layer(file.read(), file.scope).entries.get(("sensors", name))
    return bool(entry and kind_of("sensors", entry.settings))


def _turn_off(app: AppContext, file: ScopeFile, name: str) -> None:
    _edit_file_and_record(
        app, file, f"sensors.{name}", lambda old: with_entry(old, "sensors", f"-{name}", None)
    )


def _erase(app: AppContext, file: ScopeFile, section: str, name: str) -> bool:
    def edit(document: Document) -> Document:
        return without_entry(document, section, name) if keys_named(document, section, name) else document

    return _edit_file_and_record(app, file, f"{section}.{name}", edit)


def _edit_file_and_record(
    app: AppContext, file: ScopeFile, label: str, edit: Callable[[Document], Document]
) -> bool:
    """Apply one edit to both the file and its trusted copy, keeping any differences between them."""
    with Trusts(app.home).editing(file.scope) as record:
        document = file.read()
        trusted = record.text
        edited = edit(document)
        if file.matches(record, document):
            record.text = edited.text if edited is not document else record.text
        elif file.is_pinned:
            record.text = edit(parse(file.path, record.text or "")).text
        if edited is not document:
            file.write(edited.text)
        if record.text != trusted:
            record.pins.pop(label, None)
        record.paths.pop(label, None)
    notify_processes(app.home.run_dir)
    return edited is not document or (record.text or "") != (trusted or "")
