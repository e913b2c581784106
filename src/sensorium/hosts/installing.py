"""Adds Sensorium's hooks and MCP server to a host's settings files, and removes them again."""

import json
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from sensorium.hosts.json_text import JsonText
from sensorium.model.errors import SensoriumError
from sensorium.system.files import read_regular, write_whole
from sensorium.system.paths import Home, file_name, own_program

NAME = "sensorium"
HOOK = "sensorium-hook"
HOOK_TIMEOUT = 10
"""The timeout that hosts are given for the hook, in seconds. The hook's own limit is shorter."""
READING_TOOLS = ("kinds", "status", "why", "incidents", "show", "inbox", "wait")
"""The MCP tools that change no sensor and run nothing, so that a host need not ask before it calls them."""

_MAX_FILE_BYTES = 8 << 20
_SERVER = ("mcpServers", NAME)


@dataclass(frozen=True)
class ManagedFile:
    """A file that we write or edit. Each function maps its old text to the new, and "" means no file."""

    file: Path
    add_ours: Callable[[str], str]
    remove_ours: Callable[[str], str]


@dataclass(frozen=True)
class FileEdit:
    """A planned change to one file. None stands for no file."""

    file: Path
    before: str | None
    after: str | None
    reversible: bool = True
    """Removing our part from `after` gives exactly `before`."""


def changes(home: Home, managed_files: Iterable[ManagedFile], *, install: bool) -> list[FileEdit]:
    """Plan the edits. Every file is read first, so one that cannot be parsed stops everything."""
    found = []
    for managed in managed_files:
        try:
            change = _install_edit(managed) if install else _uninstall_edit(home, managed)
        except (ValueError, RecursionError) as error:
            raise SensoriumError(f"{managed.file}: {error}; fix the file and try again") from error
        if change.after != change.before:
            found.append(change)
    return found


def apply(home: Home, planned: Iterable[FileEdit], within: Path) -> None:
    """Apply the edits, and delete the folders that they leave empty, up to `within`."""
    for change in planned:
        if not change.reversible:
            home.private("hosts")
            write_whole(_original(home, change.file), json.dumps([change.before, change.after]).encode())
        if change.after is None:
            change.file.unlink()
            with suppress(OSError):
                for folder in change.file.parents:
                    if folder.is_relative_to(within):
                        folder.rmdir()
        else:
            change.file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(change.file, change.after.encode())
        if change.reversible:
            _original(home, change.file).unlink(missing_ok=True)


def read_text(file: Path) -> str | None:
    content = read_regular(file, _MAX_FILE_BYTES)
    return None if content is None else content.decode()


def _install_edit(managed: ManagedFile) -> FileEdit:
    before = read_text(managed.file)
    after = managed.add_ours(before or "")
    is_update = bool(before) and managed.remove_ours(before or "") != before
    return FileEdit(managed.file, before, after, is_update or (managed.remove_ours(after) or None) == before)


def _uninstall_edit(home: Home, managed: ManagedFile) -> FileEdit:
    before = read_text(managed.file)
    if kept := read_text(_original(home, managed.file)):
        original, installed = json.loads(kept)
        if installed == before:
            return FileEdit(managed.file, before, original)
    if not before or (after := managed.remove_ours(before)) == before:
        return FileEdit(managed.file, before, before)
    return FileEdit(managed.file, before, after or None)


def _original(home: Home, file: Path) -> Path:
    """The backup of a file that `remove_ours` cannot restore, such as one with an empty `hooks`."""
    return home.state / "hosts" / f"{file_name(str(file))}.before"


def own_file(file: Path, content: object) -> ManagedFile:
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    return ManagedFile(file, lambda _: text, lambda _: "")


def json_settings(
    file: Path, hooks: Mapping[str, Any], server: Mapping[str, Any] | None = None
) -> ManagedFile:
    """Our `hooks` by event, and our entry of `mcpServers`, in a JSON file that is the user's."""

    def remove_ours(text: str) -> str:
        document = JsonText(text)
        for path in reversed(_our_hooks(document)):
            document.remove(path)
        if is_our_server(document.get(_SERVER)):
            document.remove(_SERVER)
        return document.text

    def add_ours(text: str) -> str:
        document = JsonText(text)
        ours = {path[1]: path for path in _our_hooks(document)}
        for event, groups in hooks.items():
            if event in ours:
                # In place, since Codex ties the user's trust in each hook to its position.
                document.set(ours[event], groups[0]["hooks"][0])
            else:
                document.append(("hooks", event), groups[0])
        if server and is_our_server(document.get(_SERVER) or server):
            for key, value in server.items():
                document.set((*_SERVER, key), value)
        return document.text

    return ManagedFile(file, add_ours, remove_ours)


def _our_hooks(document: JsonText) -> list[tuple[str | int, ...]]:
    return [
        path
        for path in document.paths(("hooks",), depth=4)
        if f"/{HOOK}" in str(document.get((*path, "command")))
    ]


def folder_variables() -> dict[str, str]:
    """The variables that say where our folders are. Hosts pass on few or none of the user's."""
    if os.environ.get("SENSORIUM_HOME"):
        return {"SENSORIUM_HOME": str(Home.find().state)}
    names = (f"XDG_{kind}_HOME" for kind in ("CONFIG", "STATE", "DATA"))
    return {name: os.environ[name] for name in names if os.path.isabs(os.environ.get(name, ""))}


def shell_line(name: str, *words: str) -> str:
    """A shell line for one of our commands. With `exec`, its parent is the host and not a shell."""
    settings = [f"{name}={value}" for name, value in folder_variables().items()]
    return shlex.join(["exec", *(["env", *settings] if settings else []), str(own_program(name)), *words])


def hooks_for(host: str, events: Sequence[str], timeout: int = HOOK_TIMEOUT) -> dict[str, Any]:
    hook = {"type": "command", "command": shell_line(HOOK, host), "timeout": timeout}
    return {event: [{"hooks": [dict(hook)]}] for event in events}


def mcp_server() -> dict[str, Any]:
    return {"command": str(own_program(NAME)), "args": ["mcp"]} | (
        {"env": folder_variables()} if folder_variables() else {}
    )


def is_our_server(entry: object) -> bool:
    """Whether an MCP server entry runs Sensorium. Another entry of the same name is left alone."""
    return isinstance(entry, dict) and str(entry.get("command")).endswith(f"/{NAME}")


def asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
