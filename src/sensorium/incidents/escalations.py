"""Remembers which incidents each `after` delivery was given, and tells it when they have ended."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from sensorium.consumers.runs import RunStore
from sensorium.consumers.store import ConsumerStore
from sensorium.incidents.attempts import attempts_on
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.incident import MAX_WORK_SECONDS, RECURRENCE_SECONDS, Incident, ended_at
from sensorium.incidents.rules.wording import ending_line
from sensorium.incidents.tables import IS_RECOVERY, pages
from sensorium.journal.database import SHARED, marks
from sensorium.journal.nodes import SENSORS, Work
from sensorium.journal.signals import PAGE
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import Signal, sensor_source

if TYPE_CHECKING:
    from sensorium.journal import Journal

INCIDENT_ENDED = "incident.ended"

_IS_FAILURE = "EXISTS (SELECT 1 FROM signals WHERE sequence = e.incident AND type = 'consumer.failed')"
_IS_TAKEN = f"""EXISTS (
    SELECT 1 FROM receipts r JOIN consumers t ON t.id = r.consumer
    WHERE r.sequence IN (
        SELECT e.incident UNION ALL SELECT sequence FROM signal_routes WHERE incident = e.incident
    )
    AND r.outcome IN ('{Outcome.TOLD}', '{Outcome.COUNTED}') AND t.role <> '{Role.LISTENER}'
    AND NOT EXISTS (SELECT 1 FROM escalations o WHERE o.incident = e.incident AND o.consumer = t.id)
)"""
_IS_GONE = (
    "i.id IS NULL AND (e.ends_when_taken = 0 "
    "OR NOT EXISTS (SELECT 1 FROM signals WHERE sequence = e.incident AND cancelled = 0))"
)
_MAY_HAVE_ENDED = (
    "SELECT e.incident, e.consumer, e.wait, e.ends_when_taken, c.scope, c.name FROM escalations e "
    "JOIN consumers c ON c.id = e.consumer LEFT JOIN incidents i ON i.id = e.incident "
    f"WHERE e.closed = 0 AND (i.ended IS NOT NULL OR ({_IS_GONE}) "
    f"OR (e.ends_when_taken = 1 AND ({_IS_FAILURE} OR {_IS_TAKEN})))"
)
_OPEN_STATES = (
    "SELECT e.incident, c.scope, c.name, s.owner, s.scope, s.name FROM escalations e "
    "JOIN consumers c ON c.id = e.consumer JOIN incidents i ON i.id = e.incident "
    "JOIN sensors s ON s.id = i.sensor WHERE e.closed = 0 AND e.ends_when_taken = 0"
)
_ANY_AWAITS_TAKING = "SELECT 1 FROM escalations WHERE closed = 0 AND ends_when_taken = 1 LIMIT 1"


def incidents_of(journal: "Journal", signals: Sequence[Signal]) -> dict[int, Incident]:
    """By sequence, the incident of each of these signals. A fact is an incident by itself."""
    routes = IncidentStore(journal).routes_of([signal.sequence for signal in signals])
    rows = IncidentStore(journal).by_id({route.incident for route in routes.values() if route.incident})
    found = {
        sequence: rows[route.incident].incident
        for sequence, route in routes.items()
        if route.incident in rows
    }
    facts = [signal for signal in signals if signal.sequence not in found]
    since = IncidentStore(journal).available_since([signal.sequence for signal in facts])
    return found | {
        fact.sequence: _of_fact(journal, fact, since.get(fact.sequence, fact.time)) for fact in facts
    }


def _of_fact(journal: "Journal", fact: Signal, stored: float) -> Incident:
    """Of all facts, only a delivery's failure has an end that is reported."""
    incident = Incident.of_fact(fact, stored)
    if fact.type == "consumer.failed":
        query = f"SELECT min(e.stored) FROM signals s, signals e WHERE s.sequence = ? AND {IS_RECOVERY}"
        incident.ended = journal.database.execute(query, (fact.sequence,))[0][0]
    return incident


def escalated(journal: "Journal", consumer: int, incidents: Collection[int]) -> set[int]:
    """Those of these incidents that the consumer has been given."""
    query = "SELECT incident FROM escalations WHERE consumer = ? AND incident IN ({})"
    execute = journal.database.execute
    return {
        each for page in pages(incidents) for (each,) in execute(query.format(marks(page)), (consumer, *page))
    }


def note_escalated(
    journal: "Journal", consumer: int, incidents: Iterable[Incident], wait: float, *, listed: bool
) -> None:
    """Note that the consumer was given these. It is told the end only of those that a wake `listed`."""
    journal.database.execute_many(
        "INSERT INTO escalations (incident, consumer, closed, ends_when_taken, wait) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING",
        {(each.id, consumer, int(not listed), int(each.ends_when_taken), wait) for each in incidents},
    )
    IncidentStore(journal).mark_changed()


def close_escalations(journal: "Journal", now: float) -> bool:
    """Tell each delivery of its incidents that have ended. Return whether some can end unannounced."""
    with journal.transaction():
        candidates = journal.database.execute(_MAY_HAVE_ENDED)
        ids = {incident for incident, *_ in candidates}
        rows = IncidentStore(journal).by_id(ids)
        cancelled = {each for page in pages(ids - rows.keys()) for each in journal.signals.cancelled(page)}
        sources = {each: sensor_source(row.name) for each, row in rows.items()}
        incidents = {each: row.incident for each, row in rows.items()}
        for envelope in filter(None, map(journal.signals.get, ids - rows.keys())):
            sources[envelope.signal.sequence] = envelope.signal.source
            incidents[envelope.signal.sequence] = _of_fact(journal, envelope.signal, envelope.signal.time)
        attempts = attempts_on(journal, [each for each in incidents.values() if each.ended is None])
        closed = []
        lines = []
        for number, consumer, wait, ends_when_taken, scope, name in candidates:
            incident = incidents.get(number)  # None if its signal has left the journal.
            if incident and number in cancelled and sources[number].startswith("/sensor/"):
                lines.append(_unwatched_line(incident, sources[number].rpartition("/")[2], scope, name))
            elif incident and (number in rows or ends_when_taken):
                ended = (
                    now if number in cancelled else ended_at(incident, attempts.get(number, ()), now, wait)
                )
                if ended is None:
                    continue
                if number in rows and incident.ended is None:
                    IncidentStore(journal).save(rows[number].sensor, [replace(incident, ended=ended)])
                summary = ending_line(incident, ended)
                key = incident.key or None
                line = Signal(INCIDENT_ENDED, {"incident": number}, summary, key, source=sources[number])
                lines.append(Envelope(line, scope, name))
            closed.append((number, consumer))
        journal.database.execute_many(
            "UPDATE escalations SET closed = 1 WHERE incident = ? AND consumer = ?", closed
        )
        _send(journal, lines, now)
        return bool(journal.database.execute(_ANY_AWAITS_TAKING))


def sensors_with_open_escalations(journal: "Journal") -> set[tuple[str, str]]:
    """The scope and name of each sensor whose state was escalated, and that no other node may be running."""
    sensors = {row[3:] for row in journal.database.execute(_OPEN_STATES)}
    return {
        (scope, name)
        for owner, scope, name in sensors
        if owner in (journal.node, SHARED) and not journal.nodes.declared(Work(SENSORS, scope, name))
    }


def tell_unwatched(journal: "Journal", sensors: Collection[tuple[str, str]], now: float) -> None:
    """Tell each delivery once of its incidents whose sensors have left the config.

    The escalations stay open, so that their real end is told if a sensor is put back.
    """
    with journal.transaction():
        found = [
            (number, scope, name)
            for number, scope, name, owner, *sensor in journal.database.execute(_OPEN_STATES)
            if owner in (journal.node, SHARED) and tuple(sensor) in sensors
        ]
        rows = IncidentStore(journal).by_id({number for number, *_ in found})
        _send(journal, [_unwatched_line(rows[at].incident, rows[at].name, *to) for at, *to in found], now)


def _unwatched_line(incident: Incident, sensor: str, scope: str, consumer: str) -> Envelope:
    """Its id has it stored only once. Its source is not the sensor's, whose signals `remove` cancels."""
    line = Signal(
        INCIDENT_ENDED,
        {"incident": incident.id},
        f"no longer watched, as the sensor was removed: {incident.summary}",
        incident.key or None,
        id=f"unwatched-{incident.id}-{consumer}",
        source=f"/incident/{sensor}",
    )
    return Envelope(line, scope, consumer)


def _send(journal: "Journal", lines: Sequence[Envelope], now: float) -> None:
    owners = [
        ConsumerStore(journal).owner(Role.DELIVERY) if each.signal.id else journal.node for each in lines
    ]
    journal.signals.append(lines, now, owners)


def end_settled(journal: "Journal", now: float) -> None:
    """End the incidents that were taken and have been silent since, and those whose signals have all gone."""
    with journal.transaction():
        RunStore(journal).end_turns_before(now - MAX_WORK_SECONDS)
    rows = (row for row in IncidentStore(journal).newest(open_only=True) if row.incident.ends_when_taken)
    silent = (row for row in rows if now - row.incident.last_seen > RECURRENCE_SECONDS)
    while page := list(islice(silent, PAGE)):
        with journal.transaction():
            page = list(IncidentStore(journal).by_id([row.incident.id for row in page]).values())
            attempts = attempts_on(journal, [row.incident for row in page])
            for row in page:
                ended = ended_at(row.incident, attempts[row.incident.id], now, RECURRENCE_SECONDS)
                is_void = row.incident.withheld and not row.incident.one_off
                if ended or is_void or not IncidentStore(journal).signals_of(row.incident.id, 1):
                    IncidentStore(journal).save(row.sensor, [replace(row.incident, ended=ended or now)])
