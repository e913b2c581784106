"""Which kind of sensor a stored state belongs to.

A state is stored under the name of its kind, so it outlives a renamed class. Sensorium 0.1.0 stored the name
of the class, and one that is still running does so even after the journal has been upgraded.
"""

_PREFIX = "kind:"
_KINDS_OF_CLASSES = {
    "Command": "command",
    "Cron": "cron",
    "Feed": "feed",
    "File": "file",
    "Git": "git",
    "GitHub": "github",
    "Heartbeat": "heartbeat",
    "HttpWatch": "http",
    "Log": "log",
    "Process": "process",
    "Processes": "processes",
    "Script": "script",
    "Stream": "stream",
    "Webhook": "webhook",
}
"""The built-in classes of 0.1.0."""


def stored_kind(kind: str) -> str:
    return _PREFIX + kind


def is_state_of(kind: str, stored: str) -> bool:
    """Whether a sensor of this kind may have a state that was saved under `stored`."""
    if stored.startswith(_PREFIX):
        return stored == stored_kind(kind)
    # The class of a Python sensor or a plug-in can have had any name.
    return _KINDS_OF_CLASSES.get(stored) == kind or kind not in _KINDS_OF_CLASSES.values()
