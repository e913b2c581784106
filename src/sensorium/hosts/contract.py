"""The interface of an agent host: how to read its events, wake it, and install Sensorium in it."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import psutil

from sensorium.hosts.installing import ManagedFile, changes
from sensorium.hosts.payloads import FRAME
from sensorium.hosts.report import Report
from sensorium.model.errors import SensoriumError
from sensorium.system.paths import Home

_TRANSCRIPT_TAIL_BYTES = 1 << 20


@dataclass(frozen=True)
class HostWindows:
    """The processes whose windows may show a conversation."""

    processes: tuple[psutil.Process, ...]
    """The conversation is open in one of these."""
    certain: bool = True
    """There is one process, and whatever session it shows next is the same conversation."""


@dataclass(frozen=True)
class HostCheck:
    """Whether Sensorium is installed in a host, and what keeps that from working."""

    wired: bool
    faults: tuple[str, ...] = ()
    """The problems found, each with its fix."""


class Host(ABC):
    """One agent program, such as Claude Code."""

    name: ClassVar[str]
    title: ClassVar[str]
    next_steps: ClassVar[str]
    """What the user must still do or approve after `install`."""
    writing_tools: ClassVar[tuple[str, ...]]
    """The tools that change the files that they name."""
    shell_tools: ClassVar[tuple[str, ...]]
    """The tools that run a command."""
    wake_remedy: ClassVar[str] = "send it a prompt; if that does not help, start it again"
    """What the user can do about a window that cannot be woken. Empty if none of its windows ever can."""
    memory_patterns: ClassVar[tuple[str, ...]]
    """Patterns for the paths of its memory and instruction files."""
    block_decision: ClassVar[str] = "block"
    """The `decision` value with which a hook keeps a turn from ending. Empty if the host has none."""
    reports_failures: ClassVar[bool] = True
    """A tool event with no error means that the tool succeeded."""

    @abstractmethod
    def folder(self) -> Path:
        """The folder of the user's settings."""

    @abstractmethod
    def managed_files(self) -> list[ManagedFile]:
        """The files that `install` writes or edits."""

    def faults(self) -> Iterator[str]:
        """What keeps a complete installation from working."""
        return iter(())

    def check(self, home: Home) -> HostCheck:
        try:
            if not changes(home, self.managed_files(), install=False):
                return HostCheck(wired=False)
            stale = [
                f"{change.file} is missing or out of date; run `sensorium install {self.name}`"
                for change in changes(home, self.managed_files(), install=True)
            ]
            return HostCheck(True, (*stale, *self.faults()))
        except (SensoriumError, OSError) as error:
            return HostCheck(False, (str(error),))

    def windows_of(self, process: psutil.Process, report: Report) -> HostWindows | None:
        """The windows that show the conversation of this host process, or None for a headless run."""
        return HostWindows((process,))

    def context_use(self, report: Report) -> tuple[int, int]:
        """The tokens in use, and the size of the context window. Zero means unknown."""
        return report.tokens, report.capacity

    def takes_context(self, report: Report) -> bool:
        """Whether what the hook prints at this moment reaches the model in the running turn."""
        return report.moment in ("prompt", "tool") and not report.interrupted

    def answer(self, report: Report, lines: list[str]) -> dict[str, Any]:
        """What the hook prints to show these lines to the model."""
        if report.moment == "stop":
            return {"decision": self.block_decision, "reason": framed(lines)}
        return {"hookSpecificOutput": {"hookEventName": report.event, "additionalContext": framed(lines)}}

    def wake(self, report: Report, lines: list[str]) -> bool:
        """Start a turn; the relay calls this. Returns True if the model is sure to see the lines."""
        raise SensoriumError(f"{self.title} cannot be woken")


def framed(lines: list[str]) -> str:
    return "\n".join([FRAME, *lines])


def print_at_once(text: str) -> None:
    """Print a text in one write, so that the host takes it for one notification."""
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.buffer.flush()


def arguments_of(process: psutil.Process, program: str) -> list[str] | None:
    """The words after the program's name, which an interpreter may precede. None if it is another program."""
    words = process.cmdline()
    at = next((at for at, word in enumerate(words) if os.path.basename(word).startswith(program)), None)
    return None if at is None else words[at + 1 :]


def newest_records(transcript: str, *marks: bytes) -> Iterator[Any]:
    """The JSON lines near the end of a transcript that contain one of `marks`, newest first."""
    if os.path.isfile(transcript):
        with open(transcript, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _TRANSCRIPT_TAIL_BYTES, 0))
            lines = file.read().split(b"\n")
        for line in reversed(lines):
            if any(mark in line for mark in marks):
                with suppress(ValueError):  # The first line is cut, and the last may be half written.
                    yield json.loads(line)
