"""Finds the facts that count as incidents. They have no rows of their own, since they can be very many."""

from collections.abc import Collection

from sensorium.incidents.tables import DEAD_ROUTES, IS_RECOVERY, TRACKED_TYPES
from sensorium.journal import Journal
from sensorium.journal.database import marks
from sensorium.journal.signals import MAX_COUNTED
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import Attention

_FACTS = f"""FROM signals s WHERE s.sequence > ? AND s.attention >= {Attention.WAKE.rank} AND s.cancelled = 0
AND s.target = '' AND NOT (s.type IN ({TRACKED_TYPES}) AND s.source <> '/emit')
AND NOT EXISTS (
    SELECT 1 FROM signal_routes o WHERE o.sequence = s.sequence AND o.route IN ({DEAD_ROUTES})
)"""
_UNTAKEN = f""" AND NOT EXISTS (
    SELECT 1 FROM receipts r JOIN consumers c ON c.id = r.consumer
    WHERE r.sequence = s.sequence AND c.role <> '{Role.LISTENER}'
    AND r.outcome IN ('{Outcome.TOLD}', '{Outcome.COUNTED}')
    AND NOT EXISTS (SELECT 1 FROM escalations e WHERE e.incident = s.sequence AND e.consumer = c.id)
) AND NOT (s.type = 'consumer.failed' AND EXISTS (SELECT 1 FROM signals e WHERE {IS_RECOVERY}))"""


def newest_facts(
    journal: Journal, scopes: Collection[str] | None, limit: int, *, untaken_only: bool
) -> list[int]:
    """The sequences of the newest waking facts among the last `MAX_COUNTED` signals.

    With `scopes`, only those of these scopes and of other nodes.
    """
    query, values = _selection(journal, scopes, untaken_only)
    query = f"SELECT s.sequence {query} ORDER BY s.sequence DESC LIMIT {limit:d}"
    return [sequence for (sequence,) in journal.database.execute(query, values)]


def count_facts(journal: Journal, scopes: Collection[str] | None, *, untaken_only: bool) -> int:
    """How many `newest_facts` would give with no limit."""
    query, values = _selection(journal, scopes, untaken_only)
    return int(journal.database.execute(f"SELECT count(*) {query}", values)[0][0])


def _selection(
    journal: Journal, scopes: Collection[str] | None, untaken_only: bool
) -> tuple[str, list[int | str]]:
    query = _FACTS + (_UNTAKEN if untaken_only else "")
    values: list[int | str] = [journal.signals.head() - MAX_COUNTED]
    if scopes is not None:
        query += f" AND (s.scope IN ({marks(list(scopes))}) OR s.node <> ?)"
        values += [*scopes, journal.node]
    return query, values
