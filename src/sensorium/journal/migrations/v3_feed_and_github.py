"""Convert the states that 0.1.0 stored for `feed` and `github`, and that 0.2.0 has not polled with since.

A state is recognised by its fields, because 0.1.0 stored it under the name of a class, or of any subclass.
"""

from typing import Any

from sensorium.journal.migrations import Migration


def apply(migration: Migration) -> None:
    migration.rewrite_json("sensor_states", ["sensor"], "state", converted)


def converted(state: Any) -> Any:
    """A sensor's state in format 3."""
    if not isinstance(state, dict):
        return state
    if state.keys() == {"about", "seen", "validators", "output"}:
        return _feed(state)
    if state.keys() >= {"about", "began", "troubles"}:
        return _pull_request(state)
    return state


def _feed(old: dict[str, Any]) -> dict[str, Any]:
    """There were two hashes for each item. The others need a whole reply, so the validators are dropped."""
    return old | {"most": len(old["seen"]) // 2, "validators": {}, "rehash": True}


def _pull_request(old: dict[str, Any]) -> dict[str, Any]:
    """One list held the keys of failed checks and of a conflict. The head commit was not stored."""
    state = dict(old)
    troubles = state.pop("troubles")
    conflicts = (key.removeprefix("conflict/") for key in troubles if key.startswith("conflict/"))
    state["conflict"] = next(conflicts, None)
    state["checks"] = {"commit": None, "since": old["began"], "failed": troubles, "passed": False}
    return state
