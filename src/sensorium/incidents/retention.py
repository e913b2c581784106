"""What retention needs to know of the incident tables, besides `IncidentStore.forget_signals`."""

from sensorium.incidents.tables import DEAD_ROUTES
from sensorium.journal.database import Database

GOES_TO_NOBODY = (
    f"EXISTS (SELECT 1 FROM signal_routes t WHERE t.sequence = s.sequence AND t.route IN ({DEAD_ROUTES}))"
)
"""As SQL, that the signal `s` was muted or counted under a cause."""


def delete_old_incidents(database: Database, oldest: float) -> None:
    """Delete the incidents that ended before `oldest`, and escalations that nothing refers to any more."""
    database.execute("DELETE FROM incidents WHERE ended < ?", (oldest,))
    database.execute(
        "DELETE FROM escalations WHERE consumer NOT IN (SELECT id FROM consumers) OR (closed = 1 "
        "AND NOT EXISTS (SELECT 1 FROM incidents i WHERE i.id = escalations.incident) "
        "AND NOT EXISTS (SELECT 1 FROM signals s WHERE s.sequence = escalations.incident))"
    )
