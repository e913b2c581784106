"""Gives a table, a column and two keys plain names. The other steps of format 3 use the new ones."""

from sensorium.journal.migrations import Migration


def apply(migration: Migration) -> None:
    migration.run(
        "ALTER TABLE memos RENAME TO metadata",
        "UPDATE metadata SET name = 'plan_snapshot' WHERE name = 'roster'",
        "ALTER TABLE sensors RENAME COLUMN parting TO flush_settings",
        "UPDATE counters SET name = 'control_version' WHERE name = 'orders'",
    )
