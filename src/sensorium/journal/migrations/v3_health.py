"""Gives a sensor that was failing under 0.1.0 the record of failures by source that later releases keep."""

import json

from sensorium.journal.migrations import Migration

_FAILURES_BEFORE_NOTICE = 3


def apply(migration: Migration) -> None:
    for sensor, stored in migration.rows("sensors", ["id"], ["health"]):
        health = json.loads(stored)
        if (streak := health.get("streak")) and not health.get("troubles"):
            told = streak >= _FAILURES_BEFORE_NOTICE
            health["troubles"] = {"": {"streak": streak, "recent": "x", "told": told, "often": False}}
            migration.database.execute(
                "UPDATE sensors SET health = ? WHERE id = ?", (json.dumps(health), sensor)
            )
