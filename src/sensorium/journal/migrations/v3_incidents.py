"""Gives each incident a stored state, which format 2 worked out from receipts, runs and escalations.

Nobody is paged anew: a delivery that had an incident is owed only its end, and one that had passed it by
counts as told.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sensorium.journal.migrations import Migration

Record = dict[str, Any]

_TYPES = {"condition": "condition.met", "failure": "sensor.failed", "change": "sensor.changed"}
_ATTENTIONS = ("log", "inform", "wake", "urgent")
_OWED = ("again", "held", "in_flight")
_GIVEN = ("told", "counted")
_SIGNALS_SEARCHED = 50
_MAX_ANSWER_CHARS = 2000


def apply(migration: Migration) -> None:
    integer = migration.integer
    migration.run(
        "ALTER TABLE incidents RENAME TO old_incidents",
        "DROP INDEX open_incidents",
        "INSERT INTO counters (name, value) VALUES ('work', 0)",
        f"""CREATE TABLE incidents (
            id {integer} NOT NULL, sensor {integer} NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL,
            scope TEXT NOT NULL, node TEXT NOT NULL, state TEXT NOT NULL,
            listed INTEGER NOT NULL, working INTEGER NOT NULL, muted INTEGER NOT NULL,
            cause {integer} NOT NULL, closed DOUBLE PRECISION, due_at DOUBLE PRECISION, record TEXT NOT NULL,
            CONSTRAINT incident_ids PRIMARY KEY (id)
        )""",
        "CREATE INDEX incidents_by_key ON incidents (sensor, kind, key, id)",
        "CREATE INDEX live_incidents ON incidents (sensor, id) WHERE closed IS NULL",
        "CREATE INDEX closed_incidents ON incidents (closed) WHERE closed IS NOT NULL",
        "CREATE INDEX due_incidents ON incidents (due_at) WHERE due_at IS NOT NULL",
        "CREATE INDEX working_incidents ON incidents (id) WHERE working = 1",
        "CREATE INDEX incidents_by_cause ON incidents (cause) WHERE cause > 0",
        "ALTER TABLE signal_routes ADD COLUMN causes TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE signal_routes ADD COLUMN reminder_for TEXT NOT NULL DEFAULT ''",
        "DROP INDEX waiting_routes",
        "CREATE INDEX waiting_routes ON signal_routes (sensor, sequence) WHERE waits = 1",
    )
    _Conversion(migration).run()
    migration.run(
        "ALTER TABLE signal_routes DROP COLUMN cause",
        "DROP TABLE old_incidents",
        "DROP TABLE escalations",
        "DELETE FROM consumer_runs WHERE consumer IN (SELECT id FROM consumers WHERE role = 'conversation')",
    )
    migration.rewrite_json("consumers", ["id"], "state", lambda state: _without(state, "interrupted"))
    unused = "first_signal", "last_signal", "timeout", "is_agent", "exclusive", "escalates"
    migration.rewrite_json(
        "consumer_runs", ["consumer", "number"], "record", lambda run: _without(run, *unused)
    )


def _without(record: Record, *names: str) -> Record:
    return {name: value for name, value in record.items() if name not in names}


class _Conversion:
    """Reads the tables of format 2, and fills the new ones."""

    def __init__(self, migration: Migration) -> None:
        self._migration = migration
        self._execute = migration.database.execute
        self._sensors = {
            row[0]: row[1:] for row in self._execute("SELECT id, owner, scope, name FROM sensors")
        }
        query = "SELECT id, role, scope, name, position FROM consumers WHERE role <> 'listener'"
        self._consumers = {row[0]: row[1:] for row in self._execute(query)}
        self._escalations: defaultdict[int, dict[int, tuple[int, float]]] = defaultdict(dict)
        for incident, consumer, closed, wait in self._execute(
            "SELECT incident, consumer, closed, wait FROM escalations"
        ):
            self._escalations[incident][consumer] = closed, wait
        self._suppressions: dict[int, Record] = {}

    def run(self) -> None:
        for sensor, text in self._execute("SELECT sensor, record FROM suppressions"):
            self._suppressions[sensor] = record = self._suppression(sensor, json.loads(text))
            self._execute("UPDATE suppressions SET record = ? WHERE sensor = ?", (json.dumps(record), sensor))
        for sensor, cause in self._execute(
            "SELECT DISTINCT sensor, cause FROM signal_routes WHERE cause <> ''"
        ):
            causes = json.dumps([self._cause(sensor, cause)])
            self._execute(
                "UPDATE signal_routes SET causes = ? WHERE sensor = ? AND cause = ?", (causes, sensor, cause)
            )
        for _, sensor, text in self._migration.rows("old_incidents", ["id"], ["sensor", "record"]):
            if sensor in self._sensors:
                self._insert(self._incident(sensor, json.loads(text)))
        for incident in list(self._facts()):
            self._insert(incident)
            self._execute(
                "INSERT INTO signal_routes (sequence, sensor, incident, route, waits, cause, cause_incident) "
                "VALUES (?, ?, ?, 'pass', 0, '', 0) "
                "ON CONFLICT (sequence) DO UPDATE SET incident = excluded.incident",
                (incident["id"], incident["sensor"], incident["id"]),
            )

    def _cause(self, sensor: int, name: str) -> list[str]:
        """The origin of a sensor's cause: the one of this name in its own scope, or else the user's."""
        owner, scope, _ = self._sensors.get(sensor, ("", "", ""))
        is_own = any(row[1:] == (scope, name) for row in self._sensors.values())
        return [f"/sensor/{name}", scope if is_own else "", "", "", "" if owner == "*" else owner]

    def _suppression(self, sensor: int, old: Record) -> Record:
        new: Record = {
            name: old[name]
            for name in ("muted_until", "muted_after", "cause_incident", "recheck_at")
            if name in old
        }
        new["lifted"] = "after the mute" if old.get("lifted_mute") else f"after {old.get('cause')} cleared"
        if old.get("cause_incident"):
            new["causes"] = [self._cause(sensor, old["cause"])]
        elif old.get("owes_reminders") and old.get("muted_until") is None:
            new["muted_until"] = old.get("lifted_at", 0.0)  # It ends again, and then the reminders are sent.
            new["muted_after"] = self._execute("SELECT value FROM counters WHERE name = 'sequence'")[0][0]
        return new

    def _incident(self, sensor: int, old: Record) -> Record:
        owner, scope, name = self._sensors[sensor]
        address = self._execute(
            "SELECT target, maker, node FROM signals WHERE sequence = ?", (old.get("latest", 0),)
        )
        origin = [
            f"/sensor/{name}",
            scope,
            *(address[0] if address else ("", "", "" if owner == "*" else owner)),
        ]
        is_state = old["kind"] != "change" and not old.get("one_off")
        kept = (
            "id",
            "kind",
            "key",
            "opened",
            "last_seen",
            "latest",
            "summary",
            "attention",
            "note",
            "one_off",
        )
        new = {name: old[name] for name in kept if name in old}
        new |= {"sensor": sensor, "origin": origin, "type": _TYPES[old["kind"]], "updated": old["last_seen"]}
        new |= {"since": old.get("announced_at") or old["opened"], "announced": bool(old.get("announced"))}
        if old.get("ended") is not None:
            new |= {"ended": old["ended"], "resolution": "recovered" if is_state else "stopped"}
        else:
            new["firing"] = is_state
            self._suppress(new, withheld=bool(old.get("withheld")))
        query = "SELECT sequence FROM signal_routes WHERE incident = ? ORDER BY sequence DESC LIMIT ?"
        return self._with_consumers(
            new, [each for (each,) in self._execute(query, (old["id"], _SIGNALS_SEARCHED))]
        )

    def _suppress(self, new: Record, *, withheld: bool) -> None:
        suppression = self._suppressions.get(new["sensor"], {})
        new["muted"] = suppression.get("muted_until") is not None
        new["cause"] = suppression.get("cause_incident", 0)
        if withheld and suppression.get("causes") and not new["muted"]:
            new["withheld_by"] = suppression["causes"]
        elif withheld or (new["muted"] and new.get("firing")):
            new["withheld_by_mute"] = True
        if new["muted"] and not new.get("announced"):
            new["since"] = None
        if withheld and new["kind"] == "change" and not (new["muted"] or new["cause"] or new["announced"]):
            new |= {"ended": new["last_seen"], "resolution": "stopped"}

    def _facts(self) -> Iterator[Record]:
        """The facts that were escalated, or that a delivery is holding. Format 2 had no rows for them."""
        for sequence, stored, rank, sensor, signal_type, key, summary, note, *origin in self._execute(
            "SELECT s.sequence, s.stored, s.attention, coalesce(t.sensor, 0), s.type, s.subject, "
            "s.summary, s.note, s.source, s.scope, s.target, s.maker, s.node "
            "FROM signals s LEFT JOIN signal_routes t ON t.sequence = s.sequence "
            "WHERE s.attention >= 2 AND s.cancelled = 0 AND s.target = '' AND coalesce(t.incident, 0) = 0 "
            "AND s.sequence IN (SELECT incident FROM escalations WHERE closed = 0 "
            "UNION SELECT r.sequence FROM receipts r JOIN consumers c ON c.id = r.consumer "
            "WHERE r.open = 1 AND r.outcome = 'held' AND c.role = 'delivery')"
        ):
            new = {"id": sequence, "sensor": sensor, "origin": origin, "kind": "fact", "type": signal_type}
            new |= {"key": key or "", "latest": sequence, "summary": summary, "note": note}
            new |= dict.fromkeys(("opened", "since", "updated", "last_seen"), stored)
            new["attention"] = _ATTENTIONS[rank]
            self._suppress(new, withheld=False)
            yield self._with_consumers(new, [sequence])

    def _with_consumers(self, new: Record, sequences: list[int]) -> Record:
        """Add who has had the incident, and resolve a change or a fact that was taken."""
        escalated = self._escalations[new["id"]]
        attempts: dict[int, Record] = {}
        owed = set()
        among = ", ".join(map(str, sequences or [0]))
        query = f"SELECT consumer, sequence, outcome, time FROM receipts WHERE sequence IN ({among})"
        for consumer, sequence, outcome, time in self._execute(f"{query} ORDER BY time"):
            if consumer in self._consumers and outcome in _GIVEN:
                attempts[consumer] = self._attempt(consumer, sequence, time)
            elif consumer in self._consumers and outcome in _OWED:
                owed.add(consumer)
        new["attempts"] = list(attempts.values())
        takes = [each for consumer, each in attempts.items() if consumer not in escalated]
        new["handled"] = bool(takes)
        if takes and "ended" not in new and not new.get("firing"):
            last = max(takes, key=lambda each: each["time"])
            if new["kind"] != "change" or new["last_seen"] <= last["time"]:
                new |= {"ended": last["time"], "resolution": "handled", "remark": last["consumer"]}
        new["escalations"] = []
        # A muted one is told again when its mute ends, and is then owed to everybody.
        is_passed = "ended" not in new and not new.get("muted") and new.get("attention") != "inform"
        for consumer, (role, scope, name, position) in self._consumers.items():
            escalation = {"consumer": name, "scope": scope, "after": 0.0}
            if consumer in escalated:
                closed, wait = escalated[consumer]
                if not (closed and "ended" in new):
                    new["escalations"].append(
                        escalation | {"after": wait, "signal": new["id"], "sent": not closed}
                    )
            elif role == "delivery" and is_passed and consumer not in owed and position >= new["id"]:
                new["escalations"].append(escalation | {"named": True})
        return new

    def _attempt(self, consumer: int, sequence: int, time: float) -> Record:
        role, scope, name, *_ = self._consumers[consumer]
        query = (
            "SELECT record FROM consumer_runs WHERE consumer = ? AND ended <= ? ORDER BY number DESC LIMIT 1"
        )
        runs = (json.loads(text) for (text,) in self._execute(query, (consumer, time + 1)))
        run: Record = next((each for each in runs if sequence in each.get("signals", ())), {})
        is_conversation = role == "conversation"
        return {
            "consumer": name,
            "scope": scope,
            "progress": "done",
            "time": run.get("ended") or time,
            "through": sequence,
            "answer": run.get("output", "").strip()[-_MAX_ANSWER_CHARS:],
            "is_agent": is_conversation or run.get("is_agent", False),
            "is_conversation": is_conversation,
        }

    def _insert(self, new: Record) -> None:
        is_resolved = "ended" in new
        new = {name: value for name, value in new.items() if value != []}
        new["state"] = "resolved" if is_resolved else "open"
        # The runtime takes routine news off the list once it knows the deliveries.
        new["listed"] = new.get("attention", "wake") in ("wake", "urgent")
        is_due = any(each.get("sent") for each in new.get("escalations", ())) or not is_resolved
        flags = int(new["listed"]), 0, int(new.get("muted", False)), 0 if is_resolved else new.get("cause", 0)
        self._execute(
            "INSERT INTO incidents (id, sensor, kind, key, scope, node, state, listed, working, muted, "
            "cause, closed, due_at, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(new[name] for name in ("id", "sensor", "kind", "key")),
                *(new["origin"][1], new["origin"][4], new["state"], *flags),
                *(new.get("ended"), new["updated"] if is_due else None, json.dumps(new)),
            ),
        )
