"""Which files are open for writing, among the processes that this user may inspect. Linux only."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress


def being_written(paths: Iterable[str]) -> set[str]:
    # psutil's `open_files` reads two files for every descriptor; here most cost one `readlink`.
    by_name: dict[str, list[str]] = {}
    for path in paths:
        real = os.path.realpath(path) if os.path.islink(path) else path
        by_name.setdefault(os.path.basename(real), []).append(path)
    found = set()
    for pid in filter(str.isdigit, _names("/proc") if by_name else ()):
        for number in _names(f"/proc/{pid}/fd"):
            with suppress(OSError):
                target = os.readlink(link := f"/proc/{pid}/fd/{number}")
                for path in by_name.get(os.path.basename(target), ()):
                    if os.lstat(link).st_mode & stat.S_IWUSR and os.path.samefile(link, path):
                        found.add(path)
    return found


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
