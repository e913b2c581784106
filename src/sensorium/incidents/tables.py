"""The rows of incidents: the incidents themselves, each signal's route, and each sensor's suppression.

A signal has a route if it belongs to an incident or was kept from consumers. Any other signal passes.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sensorium.incidents.rules.incident import ENDING_TYPES, OPENING_TYPES, Incident, Kind
from sensorium.incidents.rules.tracking import Route, Suppression
from sensorium.journal.database import Database, count_up, marks
from sensorium.journal.signals import PAGE, encode
from sensorium.model.records import load_record
from sensorium.model.signals import Attention

INCIDENTS_VERSION = "incidents"
"""A counter that rises whenever a suppression may have to begin or end."""
ROUTES_VERSION = "routes"
"""A counter that rises whenever consumers must route their pending and held signals again."""

TRACKED_TYPES = ", ".join(f"'{name}'" for name in OPENING_TYPES | ENDING_TYPES)
"""As SQL, the types of a sensor's signals that are no facts."""
DEAD_ROUTES = ", ".join(f"'{route}'" for route in Route if route is not Route.PASS and not route.waits)
"""As SQL, the routes of signals that go to nobody."""
IS_RECOVERY = (
    "e.source = s.source AND e.scope = s.scope AND e.sequence > s.sequence AND e.type = 'consumer.recovered'"
)
"""As SQL, that the signal `e` ends the `consumer.failed` signal `s`."""

_ROUTE_COLUMNS = "sequence, sensor, incident, route, cause, cause_incident, released"


class SignalRoute(NamedTuple):
    """One signal's incident, and whether it may go on to consumers."""

    sequence: int
    sensor: int
    incident: int
    """0 for a fact."""
    route: Route
    cause: str = ""
    cause_incident: int = 0
    """The incident under which it was counted."""
    released: float = 0.0
    """When it was let through, if it had to wait."""

    @property
    def reason(self) -> str:
        return self.route.reason(self.cause)


@dataclass(frozen=True)
class IncidentRow:
    """An incident with its sensor."""

    incident: Incident
    sensor: int
    owner: str
    scope: str
    name: str


def pages(values: Collection[Any]) -> Iterator[list[Any]]:
    """The values in portions that fit one `IN (…)`."""
    listed = list(values)
    return (listed[at : at + PAGE] for at in range(0, len(listed), PAGE))


class IncidentTables:
    """Reads and writes those rows. It decides nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def mark_changed(self) -> None:
        count_up(self._database, INCIDENTS_VERSION)

    def mark_routes_changed(self) -> None:
        count_up(self._database, ROUTES_VERSION)

    def by_id(self, ids: Collection[int]) -> dict[int, IncidentRow]:
        rows = (row for page in pages(ids) for row in self._select(f"i.id IN ({marks(page)})", page))
        return {row.incident.id: row for row in rows}

    def newest(self, *, open_only: bool) -> Iterator[IncidentRow]:
        """The incidents of every sensor, newest first, read a page at a time."""
        test = "i.ended IS NULL AND i.id < ?" if open_only else "i.id < ?"
        before = 2**62
        while page := self._select(f"{test} ORDER BY i.id DESC LIMIT {PAGE}", (before,)):
            yield from page
            before = page[-1].incident.id

    def open_of(self, sensor: int, kind: Kind, keys: Collection[str] | None = None) -> list[Incident]:
        """A sensor's open incidents of one kind, oldest first: all, or those of these keys."""
        query = "SELECT record FROM incidents WHERE sensor = ? AND kind = ? AND ended IS NULL"
        tests = [("", [])] if keys is None else [(f" AND key IN ({marks(p)})", p) for p in pages(keys)]
        rows = (self._database.execute(query + test, (sensor, kind.value, *page)) for test, page in tests)
        return sorted((_incident(record) for page in rows for (record,) in page), key=lambda each: each.id)

    def true_condition(self, sensor: int) -> int | None:
        """The id of one of a sensor's open conditions, the same for as long as that stays open."""
        rows = self._database.execute(
            "SELECT id FROM incidents WHERE sensor = ? AND kind = ? AND ended IS NULL ORDER BY key LIMIT 1",
            (sensor, Kind.CONDITION.value),
        )
        return int(rows[0][0]) if rows else None

    def save(self, sensor: int, incidents: Iterable[Incident]) -> None:
        self._database.execute_many(
            "INSERT INTO incidents (id, sensor, kind, key, ended, record) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, record = excluded.record",
            [(i.id, sensor, i.kind.value, i.key, i.ended, encode(vars(i))) for i in incidents],
        )

    def routes_of(self, sequences: Collection[int]) -> dict[int, SignalRoute]:
        found = (self._routes(f"sequence IN ({marks(page)})", page) for page in pages(sequences))
        return {each.sequence: each for page in found for each in page}

    def has_open_state(self, sensor: int) -> bool:
        query = "SELECT 1 FROM incidents WHERE sensor = ? AND kind IN (?, ?) AND ended IS NULL LIMIT 1"
        return bool(self._database.execute(query, (sensor, Kind.CONDITION.value, Kind.FAILURE.value)))

    def count_muted_facts(self, sensor: int, after: int) -> int:
        query = (
            "SELECT count(*) FROM signal_routes r JOIN signals s ON s.sequence = r.sequence "
            f"WHERE r.sequence > ? AND r.sensor = ? AND r.route = ? AND s.type NOT IN ({TRACKED_TYPES})"
        )
        return int(self._database.execute(query, (after, sensor, Route.MUTED.value))[0][0])

    def signals_of(self, incident: int, limit: int) -> list[int]:
        """The sequences of an incident's newest waking signals."""
        query = (
            "SELECT r.sequence FROM signal_routes r JOIN signals s ON s.sequence = r.sequence "
            f"WHERE r.incident = ? AND s.attention >= {Attention.WAKE.rank} "
            f"ORDER BY r.sequence DESC LIMIT {limit:d}"
        )
        return [sequence for (sequence,) in self._database.execute(query, (incident,))]

    def available_since(self, sequences: Collection[int]) -> dict[int, float]:
        """When each signal could first go to consumers. A signal's own `time` is its author's."""
        query = (
            "SELECT s.sequence, s.stored, r.released FROM signals s "
            "LEFT JOIN signal_routes r ON r.sequence = s.sequence WHERE s.sequence IN ({})"
        )
        rows = (
            row
            for page in pages(sequences)
            for row in self._database.execute(query.format(marks(page)), page)
        )
        return {sequence: max(stored, released or 0.0) for sequence, stored, released in rows}

    def waiting(self, sensor: int, route: Route, through: int) -> list[SignalRoute]:
        test = "waits = 1 AND route = ? AND sensor = ? AND sequence <= ?"
        return self._routes(test, (route.value, sensor, through))

    def awaiting_poll(self) -> dict[int, int]:
        """By sensor, its newest signal that waits for its causes to be polled."""
        query = (
            "SELECT sensor, max(sequence) FROM signal_routes WHERE waits = 1 AND route = ? GROUP BY sensor"
        )
        return dict(self._database.execute(query, (Route.AWAIT_POLL.value,)))

    def counted_under(self, incidents: Collection[int]) -> dict[int, dict[str, int]]:
        """By incident and by the name of a dependent sensor, how many signals were counted under it."""
        counts: dict[int, dict[str, int]] = {}
        for page in pages(incidents):
            for incident, name, count in self._database.execute(
                "SELECT r.cause_incident, s.name, count(*) FROM signal_routes r "
                "JOIN sensors s ON s.id = r.sensor WHERE r.cause_incident > 0 "
                f"AND r.cause_incident IN ({marks(page)}) GROUP BY 1, 2 ORDER BY 2",
                page,
            ):
                counts.setdefault(incident, {})[name] = count
        return counts

    def save_routes(self, routes: Iterable[SignalRoute]) -> None:
        self._database.execute_many(
            f"INSERT INTO signal_routes ({_ROUTE_COLUMNS}, waits) VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (sequence) DO UPDATE SET route = excluded.route, waits = excluded.waits, "
            "cause = excluded.cause, cause_incident = excluded.cause_incident, released = excluded.released",
            [(*each[:3], each.route.value, *each[4:], int(each.route.waits)) for each in routes],
        )

    def suppressions(self, sensors: Collection[int] | None = None) -> dict[int, Suppression]:
        """By sensor, for all that have ever been muted or hidden, or for those among these."""
        query = "SELECT sensor, record FROM suppressions"
        tests = (
            [("", [])] if sensors is None else [(f" WHERE sensor IN ({marks(p)})", p) for p in pages(sensors)]
        )
        rows = (row for test, page in tests for row in self._database.execute(query + test, page))
        return {sensor: load_record(Suppression, json.loads(record)) for sensor, record in rows}

    def muted_until(self, now: float) -> dict[int, float]:
        """By sensor, when its mute ends, for those that are muted now."""
        suppressions = self.suppressions().items()
        return {sensor: each.muted_until or 0.0 for sensor, each in suppressions if each.is_muted(now)}

    def save_suppression(self, sensor: int, suppression: Suppression) -> None:
        self._database.execute(
            "INSERT INTO suppressions (sensor, record) VALUES (?, ?) "
            "ON CONFLICT (sensor) DO UPDATE SET record = excluded.record",
            (sensor, encode(vars(suppression))),
        )
        self.mark_changed()
        self.mark_routes_changed()

    def poll_requests(self) -> dict[int, tuple[int, int]]:
        """By cause: the newest signal that wants it polled, and the newest for which it has been."""
        rows = self._database.execute("SELECT sensor, wanted, done FROM poll_requests")
        return {sensor: (wanted, done) for sensor, wanted, done in rows}

    def request_poll(self, sensor: int, wanted: int) -> None:
        self._database.execute(
            "INSERT INTO poll_requests (sensor, wanted, done) VALUES (?, ?, 0) "
            "ON CONFLICT (sensor) DO UPDATE SET wanted = excluded.wanted",
            (sensor, wanted),
        )
        self.mark_changed()

    def note_polled(self, sensor: int, done: int) -> None:
        self._database.execute("UPDATE poll_requests SET done = ? WHERE sensor = ?", (done, sensor))
        self.mark_changed()

    def forget_signals(self, sequences: Sequence[int]) -> None:
        """Delete up to a page of routes, and each change or ended incident that has none left."""
        query = f"DELETE FROM signal_routes WHERE sequence IN ({marks(sequences)}) RETURNING incident"
        if ids := list({incident for (incident,) in self._database.execute(query, sequences) if incident}):
            self._database.execute(
                f"DELETE FROM incidents WHERE id IN ({marks(ids)}) AND (kind = ? OR ended IS NOT NULL) "
                "AND NOT EXISTS (SELECT 1 FROM signal_routes r WHERE r.incident = incidents.id)",
                (*ids, Kind.CHANGE.value),
            )

    def forget_sensor(self, sensor: int) -> None:
        for table in ("incidents", "signal_routes", "suppressions", "poll_requests"):
            self._database.execute(f"DELETE FROM {table} WHERE sensor = ?", (sensor,))

    def _select(self, condition: str, values: Sequence[Any]) -> list[IncidentRow]:
        rows = self._database.execute(
            "SELECT i.record, s.id, s.owner, s.scope, s.name FROM incidents i "
            f"JOIN sensors s ON s.id = i.sensor WHERE {condition}",
            values,
        )
        return [IncidentRow(_incident(record), *sensor) for record, *sensor in rows]

    def _routes(self, condition: str, values: Sequence[Any]) -> list[SignalRoute]:
        query = f"SELECT {_ROUTE_COLUMNS} FROM signal_routes WHERE {condition} ORDER BY sequence"
        return [
            SignalRoute(sequence, sensor, incident, Route(route), *rest)
            for sequence, sensor, incident, route, *rest in self._database.execute(query, values)
        ]


def _incident(record: str) -> Incident:
    return load_record(Incident, json.loads(record))
