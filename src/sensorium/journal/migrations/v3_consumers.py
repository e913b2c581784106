"""A held receipt says when it is due and which stage holds it. Runs are no longer searched by signal."""

from typing import Any

from sensorium.journal.migrations import Migration


def apply(migration: Migration) -> None:
    migration.run(
        "ALTER TABLE receipts ADD COLUMN due_at DOUBLE PRECISION",
        "ALTER TABLE receipts ADD COLUMN stage TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX held_receipts ON receipts (consumer, due_at) WHERE outcome = 'held'",
        "ALTER TABLE consumer_runs DROP COLUMN first_signal",
        "ALTER TABLE consumer_runs DROP COLUMN last_signal",
    )
    migration.rewrite_json("consumers", ["id"], "state", _state)


def _state(state: dict[str, Any]) -> dict[str, Any]:
    for suspect in state.get("breaker", {}).get("suspects", {}).values():
        suspect["inconclusive"] = suspect.pop("spoke", False)
    return state
