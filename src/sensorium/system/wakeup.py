"""Tells other processes that something changed, within a millisecond and at no idle cost.

Each process that wants to know keeps a named pipe open in one folder, and a notifier writes a byte to each.
Unlike a socket, a pipe has no limit on the length of its path.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

_FOLDER = "wakeup"


class WakeupPipe:
    """One process's pipe. It becomes readable at each `notify_processes`."""

    def __init__(self, run_dir: Path) -> None:
        folder = run_dir / _FOLDER
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / os.urandom(8).hex()
        # A pipe with no reader is taken for a dead one, so it gets its name only once it is open.
        unnamed = self.path.with_suffix(".new")
        os.mkfifo(unnamed, 0o600)
        self.descriptor = os.open(unnamed, os.O_RDWR | os.O_NONBLOCK)
        unnamed.rename(self.path)

    def drain(self) -> None:
        """Empty the pipe."""
        with suppress(BlockingIOError):
            os.read(self.descriptor, 65536)

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self.descriptor)


def notify_processes(run_dir: Path, skip: WakeupPipe | None = None) -> None:
    """Write to every process's pipe. This never fails, since what it announces has already happened."""
    folder = run_dir / _FOLDER
    with suppress(OSError):
        for name in os.listdir(folder):
            if not name.endswith(".new") and not (skip and name == skip.path.name):
                _write_byte(os.path.join(folder, name))


def _write_byte(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            with suppress(OSError):
                os.unlink(path)
        return
    with suppress(OSError):  # A full pipe is readable already.
        os.write(descriptor, b"!")
    os.close(descriptor)
