"""Labels each sensor's state with the plain name of its kind, and gives sensors a `generation`.

0.2.0 wrote `kind:NAME`, and 0.1.0 the name of the sensor's class. The last plan says which kind a class
belonged to. A Python program stores no plan, so its states get an empty label, which every kind accepts.
"""

import json

from sensorium.journal.migrations import Migration

_BUILT_IN = "command cron feed file git github heartbeat http log process processes script stream webhook"


def apply(migration: Migration) -> None:
    migration.run(
        f"ALTER TABLE sensors ADD COLUMN generation {migration.integer} NOT NULL DEFAULT 0",
        "UPDATE sensors SET generation = armed",
    )
    execute = migration.database.execute
    planned = {
        (owner, sensor["scope"], sensor["name"]): sensor["kind"]
        for node, snapshot in execute("SELECT node, value FROM metadata WHERE name = 'plan_snapshot'")
        for sensor in json.loads(snapshot)["sensors"]
        for owner in (node, "*")
    }
    states = execute(
        "SELECT s.id, t.kind, s.owner, s.scope, s.name FROM sensors s JOIN sensor_states t ON t.sensor = s.id"
    )
    migration.database.execute_many(
        "UPDATE sensor_states SET kind = ? WHERE sensor = ?",
        [(_label(old, planned.get(tuple(name), "")), sensor) for sensor, old, *name in states],
    )


def _label(old: str, planned: str) -> str:
    if old.startswith("kind:"):
        return old.removeprefix("kind:")
    # A sensor whose kind was edited may not have saved a state since.
    return old.lower().replace("httpwatch", "http") if planned in _BUILT_IN.split() else planned
