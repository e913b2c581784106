"""Copies a journal of one machine into a shared one, whole and in one transaction.

Into an empty journal every signal keeps its number. Otherwise the signals follow those that are there, and
are history to the consumers that were there before, so that nobody is woken for last month's events.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sensorium.consumers.store import ConsumerStore
from sensorium.journal import Journal
from sensorium.journal.database import CONTROL_VERSION, count_up, marks
from sensorium.journal.signals import encode
from sensorium.model.receipts import Outcome, Role
from sensorium.sensing.store import SensorStore

Fields = dict[str, Any]

_SEQUENCE_FIELDS = ("id", "sequence", "incident", "cause_incident", "latest", "announced", "muted_after")
"""In the tables of incidents, and in their JSON records, these hold the sequence of a signal, or 0."""
_PAGE = 200
_SIGNALS_AT_ONCE = 5000


@dataclass(frozen=True)
class Moved:
    """What a move has copied."""

    signals: int
    sensors: int
    consumers: int
    shift: int
    """What was added to each signal's number."""
    superseded: list[str]
    """Sensors that had already run on the shared journal. They keep the state that they have there."""


def move(source: Journal, target: Journal, now: float) -> Moved | None:
    """Copy a journal into a shared one. Return None if the target has this journal already."""
    SensorStore(source).merge_spool()
    with source.transaction(), target.announced():
        totals = source.counters()
        mark = [totals, [envelope.signal.id for envelope in source.signals.newest(1)]]
        if target.get_meta("moved") == mark:
            return None
        moved = _Move(source, target).run(now)
        for counter in ("id", "sequence", "runs", "wakes", "incidents"):
            count_up(target.database, counter, totals[counter])
        count_up(target.database, CONTROL_VERSION)
        problems = source.get_meta("problems") or []
        target.set_meta("problems", [_shifted(each, moved.shift, "sequence") for each in problems])
        target.set_meta("moved", mark)
    return moved


def _shifted(fields: Fields, shift: int, *names: str) -> Fields:
    """A copy in which those of the named fields that hold a sequence are raised by `shift`."""
    return fields | {name: fields[name] + shift for name in names if fields.get(name)}


class _Move:
    def __init__(self, source: Journal, target: Journal) -> None:
        self._source = source
        self._target = target
        self._node = target.node
        counters = target.counters()
        self._ids = counters["id"]
        """What is added to the id of each sensor and consumer."""
        self._shift = counters["sequence"]

    def run(self, now: float) -> Moved:
        node = self._node
        shift = self._shift
        origin = {"node": node, "owner": node, "imported": self._ids and self._ids + 1}
        signals = self._copy(
            "signals", "sequence", lambda row: origin | {"sequence": row["sequence"] + shift}
        )
        self._copy("fact_ids", "owner, scope, source, id", lambda _: {"owner": node})
        superseded = self._copy_sensors()
        sensors = len(SensorStore(self._source).all()) - len(superseded)
        return Moved(signals, sensors, self._copy_consumers(now), shift, superseded)

    def _copy_sensors(self) -> list[str]:
        there = SensorStore(self._target).all()
        superseded = {
            row.id: row.name for key, row in SensorStore(self._source).all().items() if key in there
        }

        def sensor(row: Fields) -> Fields | None:
            return None if row["id"] in superseded else {"id": row["id"] + self._ids, "owner": self._node}

        def part(row: Fields) -> Fields | None:
            if row["sensor"] in superseded:
                return None
            changes = _shifted(row, self._shift, *_SEQUENCE_FIELDS) | {"sensor": row["sensor"] + self._ids}
            if "record" in row:
                changes["record"] = encode(
                    _shifted(json.loads(row["record"]), self._shift, *_SEQUENCE_FIELDS)
                )
            if "run" in row:
                run = json.loads(row["run"])
                changes["run"] = encode(run | {"signals": [each + self._shift for each in run["signals"]]})
            return changes

        self._copy("sensors", "id", sensor)
        for table, key in (
            ("sensor_states", "sensor"),
            ("gate_keys", "sensor, key"),
            ("runs", "sensor, number"),
            ("incidents", "id"),
            ("signal_routes", "sequence"),
            ("suppressions", "sensor"),
        ):
            self._copy(table, key, part)
        return sorted(superseded.values())

    def _copy_consumers(self, now: float) -> int:
        """Copy the consumers. One whose name is taken is merged with it, pending signals included."""
        source = self._source
        consumers = ConsumerStore(self._target)
        shift = self._shift
        rows = ConsumerStore(source).all()
        namesakes = {
            row.id: other.id for row in rows if (other := consumers.get(row.role, row.scope, row.name))
        }

        def consumer(row: Fields) -> Fields | None:
            shifted_fields = {"position": row["position"] + shift, "start": row["start"] + shift}
            own = {"id": row["id"] + self._ids, "owner": consumers.owner(Role(row["role"]))}
            return None if row["id"] in namesakes else shifted_fields | own

        def of_consumer(row: Fields) -> Fields:
            holder = namesakes.get(row["consumer"], row["consumer"] + self._ids)
            return _shifted(row, shift, "sequence", "incident") | {"consumer": holder}

        def run(row: Fields) -> Fields | None:
            span = "first_signal", "last_signal"
            record = _shifted(json.loads(row["record"]), shift, *span)
            record["signals"] = [each + shift for each in record.get("signals", ())]
            changes = _shifted(row, shift, *span) | {"consumer": row["consumer"] + self._ids}
            return None if row["consumer"] in namesakes else changes | {"record": encode(record)}

        self._copy("consumers", "id", consumer)
        self._copy("consumer_runs", "consumer, number", run)
        self._copy("receipts", "sequence, consumer", of_consumer)
        self._copy("escalations", "consumer, incident", of_consumer)
        head = source.signals.head()
        for row in (row for row in rows if row.id in namesakes):
            for after in range(row.position, head, _SIGNALS_AT_ONCE):
                ahead = source.signals.between(after, after + _SIGNALS_AT_ONCE)
                pending = [
                    envelope.signal.sequence + shift for envelope in ahead if row.filter.admits(envelope)
                ]
                consumers.give_receipts(namesakes[row.id], pending, Outcome.AGAIN, now)
                self._target.database.now()  # The server ends a transaction that is silent for long.
        return len(rows)

    def _copy(self, table: str, key: str, changes: Callable[[Fields], Fields | None]) -> int:
        """Copy each row with its `changes`, or leave it out if they are None. Return how many there were."""
        columns = [name for _, name, *_ in self._source.database.execute(f"PRAGMA table_info({table})")]
        insert = (
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(columns)}) ON CONFLICT DO NOTHING"
        )
        total = 0
        for page in self._pages(table, columns, key):
            total += len(page)
            changed = [row | change for row in page if (change := changes(row))]
            self._target.database.execute_many(insert, [list(row.values()) for row in changed])
        return total

    def _pages(self, table: str, columns: list[str], key: str) -> Iterator[list[Fields]]:
        after: list[Any] = []
        while True:
            where = f"({key}) > ({marks(after)})" if after else "1 = 1"
            query = f"SELECT * FROM {table} WHERE {where} ORDER BY {key} LIMIT {_PAGE}"
            page = [
                dict(zip(columns, row, strict=True)) for row in self._source.database.execute(query, after)
            ]
            if not page:
                return
            yield page
            after = [page[-1][name] for name in key.split(", ")]
