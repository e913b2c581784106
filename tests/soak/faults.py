"""What is done to the runtime. Each fault is a context that lasts while it is in force."""

import math
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import psutil

from tests.cli_harness import TIMEOUT

_DISK_SIZE = "256m"
_BROKEN = (
    "sensors: [\n",
    "\0\0\0\0",
    "sensors:\n  script: {script: count.sh, interval: soon}\n",
    "- a list\n",
)


def own_mounts():
    """The words that run a command where it can mount a disk of its own, or none if there is no such way."""
    words = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare"):
        return []
    refused = subprocess.run(
        [*words, "mount", "-t", "tmpfs", "tmpfs", "/tmp"], capture_output=True
    ).returncode
    return [] if refused else words


@contextmanager
def small_disk(environment):
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "tmpfs", environment.disk], check=True
    )
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", environment.disk], check=True)


def kill(environment, how=signal.SIGKILL):
    """Return whether there was a runtime to kill."""
    killed = _to_runtimes(environment, lambda process: process.send_signal(how))
    psutil.wait_procs(killed, TIMEOUT)
    return bool(killed)


@contextmanager
def suspended(environment, _):
    stopped = _to_runtimes(environment, psutil.Process.suspend)
    yield
    for process in stopped:
        with suppress(psutil.Error):
            process.resume()


@contextmanager
def locked_database(environment, _):
    with closing(_connect(environment)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full_disk(environment, _):
    if not os.path.ismount(environment.disk):
        _to_runtimes(environment, lambda process: _limit_files(process, 0))
        yield
        _to_runtimes(environment, lambda process: _limit_files(process, None))
        return
    # SQLite would otherwise go on for a while in the space that its log already has.
    with closing(_connect(environment)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    ballast = environment.disk / "ballast"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(environment.disk).free - 2**20)
        file.seek(0, os.SEEK_END)
        while True:
            file.write(bytes(4096))
    yield
    ballast.unlink()


@contextmanager
def crashed_server(environment, _):
    environment.server.stop(crash=True)
    yield
    environment.server.start()


def frozen_server(environment, _):
    return environment.server.frozen()


@contextmanager
def killed_other_node(environment, _):
    environment.end_other_node(kill=True)
    yield
    environment.start_other_node()


@contextmanager
def edited_config(environment, random):
    environment.edit_config(timeout=random.randint(30, 300))
    yield


@contextmanager
def half_written_config(environment, random):
    timeout = random.randint(30, 300)
    text = environment.config_text()
    end = int(random.random() * len(text))
    end = random.choice([end, text.rfind("\n", 0, end) + 1])
    with _without_sensors(environment, text[:end]):
        yield
        environment.edit_config(timeout=timeout)


@contextmanager
def broken_config(environment, random):
    with _without_sensors(environment, random.choice(_BROKEN)):
        yield
        environment.edit_config(timeout=random.randint(30, 300))


@contextmanager
def all_disabled(environment):
    with environment.config_lock, _without_sensors(environment, environment.config_text(enabled=False)):
        yield
        environment.edit_config()


FAULTS = (suspended, locked_database, full_disk, edited_config, half_written_config, broken_config)
POSTGRESQL_FAULTS = (suspended, edited_config, crashed_server, frozen_server, killed_other_node)


@contextmanager
def _without_sensors(environment, text):
    """Save a config under which sensors may not run, and note for how long that lasts."""
    with environment.config_lock:
        environment.sensors_off_until = math.inf
        environment.save_config(text)
        yield
        environment.sensors_off_until = time.monotonic() + 1  # The runtime takes a moment to follow.


def _connect(environment):
    return sqlite3.connect(environment.state / "journal.db", timeout=60, isolation_level=None)


def _limit_files(process, size):
    _, hard = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (hard if size is None else size, hard))


def _to_runtimes(environment, act):
    reached = []
    for process in environment.runtimes():
        with suppress(psutil.Error):
            act(process)
            reached.append(process)
    return reached
