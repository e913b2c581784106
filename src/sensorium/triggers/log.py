"""The trigger log: a JSON line for each lifecycle event that matched a rule.

Writers take turns under a lock. A full `triggers.jsonl` is renamed to `triggers.jsonl.N`, where N rises and
is never used again, so each file has a number for life: the current one's is one above the newest rotated
one's. A reader goes through the numbers in order, and so neither skips nor repeats a file however many
rotations it slept through.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from sensorium.system.locks import FileLock
from sensorium.system.paths import Home

ROTATE_AT = 5 * 2**20
KEPT_FILES = 9
"""Rotated files, beside the current one."""

Line = dict[str, Any]


class TriggerLog:
    """Appends to the trigger log of one home, and rotates it."""

    def __init__(self, home: Home, rotate_at: int = ROTATE_AT) -> None:
        self.file = home.data / "triggers.jsonl"
        self._rotate_at = rotate_at

    def append(self, records: Sequence[Line]) -> None:
        with FileLock(self.file.with_name(".triggers.lock")):
            for record in records:
                line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
                if not self._add(line):
                    self._rotate()
                    self._add(line)

    def rotated(self) -> list[int]:
        """The numbers of the rotated files, oldest first."""
        endings = (path.suffix[1:] for path in self.file.parent.glob(f"{self.file.name}.*"))
        return sorted(int(ending) for ending in endings if ending.isdecimal())

    def numbered(self, number: int) -> Path:
        return self.file.with_name(f"{self.file.name}.{number}")

    def _add(self, line: bytes) -> bool:
        """Append to the current file, unless it is full."""
        with open(self.file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            size = stream.tell()
            if size and size + len(line) > self._rotate_at:
                return False
            # A writer that died, or found the disk full, may have left half a line.
            torn = size and os.pread(stream.fileno(), 1, size - 1) != b"\n"
            stream.write(b"\n" + line if torn else line)
        return True

    def _rotate(self) -> None:
        numbers = self.rotated()
        numbers.append(max(numbers, default=0) + 1)
        self.file.rename(self.numbered(numbers[-1]))
        for number in numbers[:-KEPT_FILES]:
            self.numbered(number).unlink(missing_ok=True)


class Reader:
    """Reads the log from its oldest record. Each `read` goes on where the last one stopped."""

    def __init__(self, log: TriggerLog, warn: Callable[[str], None]) -> None:
        self._log = log
        self._warn = warn
        self._stream: BinaryIO | None = None
        self._number = 0

    def read(self) -> Iterator[Line]:
        while stream := self._stream or self._open_next():
            # Asked first, since what is written between the last line and the rotation must still be read.
            finished = not self._is_current(stream)
            yield from self._records(stream)
            if not finished:
                return
            self.close()

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _open_next(self) -> BinaryIO | None:
        # It takes no lock, so that a reader that is suspended holds up no writer.
        while True:
            rotated = self._log.rotated()
            number = next((each for each in rotated if each > self._number), None)
            with suppress(FileNotFoundError):
                self._stream = (self._log.numbered(number) if number else self._log.file).open("rb")
            if self._log.rotated() == rotated:
                break
            self.close()
        if self._stream:
            number = number or max(rotated, default=0) + 1
            if self._number and number > self._number + 1:
                self._warn(f"{number - self._number - 1} of the log's files were deleted before being read")
            self._number = number
        return self._stream

    def _is_current(self, stream: BinaryIO) -> bool:
        try:
            return os.path.samestat(os.fstat(stream.fileno()), self._log.file.stat())
        except FileNotFoundError:
            return False

    def _records(self, stream: BinaryIO) -> Iterator[Line]:
        if os.fstat(stream.fileno()).st_size < stream.tell():
            stream.seek(0)  # Someone emptied it.
        for line in stream:
            if record := _parse(line):
                yield record
            elif not line.endswith(b"\n"):
                stream.seek(-len(line), os.SEEK_CUR)  # The rest may be on its way.
                return
            elif line.strip():
                self._warn(f"skipped a damaged line in {stream.name}")


def _parse(line: bytes) -> Line | None:
    with suppress(ValueError, RecursionError):
        match record := json.loads(line):
            case {"ts": int(), "on": str(), "event": {"type": str()}}:
                return dict(record)
    return None
