"""Checks that a process id still belongs to the host process that a report named."""

import psutil

_SLACK_SECONDS = 5.0
"""A process's start time is worked out from the boot time, which drifts as the clock is corrected."""


def process_at(pid: int, time: float) -> psutil.Process | None:
    """The process that had this id at that time, if it still runs."""
    try:
        process = psutil.Process(pid)
        return (
            process if pid and process.create_time() <= time + _SLACK_SECONDS and is_alive(process) else None
        )
    except (psutil.Error, OverflowError, ValueError):
        return None


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
