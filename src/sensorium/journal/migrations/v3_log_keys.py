"""List the keys that each `log` and `stream` has reported, so that a known error keeps its key.

0.1.0 made a key from an entry's whole first line. JSON lines, stacks and access logs now get other keys,
which cannot be computed from the old ones. So each key gets an empty tally, which `LineGrouper` looks up.
"""

import json

from sensorium.journal.migrations import Migration

_KINDS = ("log", "stream")
_EMPTY_TALLY = '{"frame":"","prose":[],"places":[]}'


def apply(migration: Migration) -> None:
    kinds = migration.rows("sensor_states", ["sensor"], ["kind"])
    # 0.1.0 stored the name of the class, and 0.2.0 the name of the kind behind a prefix.
    sensors = [sensor for sensor, kind in kinds if kind.removeprefix("kind:").lower() in _KINDS]
    execute = migration.database.execute
    for sensor in sensors:
        for (name,) in execute("SELECT key FROM gate_keys WHERE sensor = ?", (sensor,)):
            form, _, key = json.loads(name).partition(":")
            if form == "change":
                row = (sensor, json.dumps(f"pick:template:legacy:{key}"), _EMPTY_TALLY)
                execute("INSERT INTO gate_keys (sensor, key, state) VALUES (?, ?, ?)", row)
