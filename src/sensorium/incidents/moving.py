"""How incidents' rows move into a shared journal. An incident's id is the sequence of its first signal."""

from sensorium.journal.moving import Table

TABLES = (
    Table(
        "incidents",
        ("id",),
        parent="sensor",
        sequences=("id", "record.id", "record.latest", "record.announced"),
        other_numbers=("record.ended",),
    ),
    Table(
        "signal_routes",
        ("sequence",),
        parent="sensor",
        sequences=("sequence", "incident", "cause_incident"),
        other_numbers=("waits",),
    ),
    Table(
        "suppressions",
        ("sensor",),
        parent="sensor",
        sequences=("record.cause_incident", "record.muted_after"),
        other_numbers=("record.muted_until", "record.recheck_at"),
    ),
    Table("poll_requests", ("sensor",), parent="sensor", sequences=("wanted", "done")),
    Table(
        "escalations",
        ("consumer", "incident"),
        parent="consumer",
        merges=True,
        sequences=("incident",),
        other_numbers=("closed", "ends_when_taken"),
    ),
)
