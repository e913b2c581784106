"""Turn each consumer's lists of wake and retry times into budgets, whose entries also have an amount."""

from typing import Any

from sensorium.journal.migrations import Migration


def apply(migration: Migration) -> None:
    migration.rewrite_json("consumers", ["id"], "state", with_budgets)


def with_budgets(state: dict[str, Any]) -> dict[str, Any]:
    """A consumer's state with its `governor` and `retries` in format 3."""
    if governor := state.get("governor"):
        state["governor"] = {
            "wakes": _budget(governor.get("wakes", [])),
            "urgent": _budget(governor.get("urgent", [])),
            "notices": {limit: _budget([time]) for limit, time in governor.get("noticed", {}).items()},
            "told": governor.get("told", []),
            "senders": governor.get("senders", {}),
        }
    if retries := state.get("retries"):
        retries["spent"] = _budget(retries.pop("times", []))
    return state


def _budget(times: list[float]) -> dict[str, Any]:
    return {"times": times, "amounts": [1] * len(times)}
