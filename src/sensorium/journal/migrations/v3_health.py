"""Gives a sensor that was failing under 0.1.0 the record of failures by source that later releases keep."""

from typing import Any

from sensorium.journal.migrations import Migration

_FAILURES_BEFORE_NOTICE = 3


def apply(migration: Migration) -> None:
    migration.rewrite_json("sensors", ["id"], "health", converted)


def converted(health: dict[str, Any]) -> dict[str, Any]:
    if not (streak := health.get("streak")) or health.get("troubles"):
        return health
    told = streak >= _FAILURES_BEFORE_NOTICE
    return health | {"troubles": {"": {"streak": streak, "recent": "x", "told": told, "often": False}}}
