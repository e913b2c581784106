"""The machines that share a journal, and the leases by which only one of them does a piece of work.

A node declares the work that its config names, never the code for it. Its leases last for as long as it
renews its own row, by the database's clock. Taking a lease starts a new epoch, so whoever held it before can
commit nothing more. A journal with one machine has no rows here.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sensorium.journal.database import (
    CONTROL_VERSION,
    SHARED,
    Database,
    JournalUnavailable,
    Transaction,
    count_up,
    next_id,
)
from sensorium.journal.lease_assignment import spread
from sensorium.journal.signals import encode
from sensorium.model.errors import SensoriumError

SENSORS = "sensors"
DELIVERIES = "deliveries"

_WORK = "section = ? AND scope = ? AND name = ?"


class LeaseLost(SensoriumError):
    """Another node has taken this work over."""


class Work(NamedTuple):
    """A sensor or a delivery, as the thing that a lease is for."""

    section: str
    scope: str
    name: str


class Declaration(NamedTuple):
    """What one node's config says of a piece of work."""

    digest: str
    """A digest of the entry as it is written, so it is the same on all nodes that agree."""
    fingerprint: str
    able: bool
    """The node could run it now."""


class Lease(NamedTuple):
    """One node's right to do a piece of work."""

    node: str
    epoch: int


@dataclass(frozen=True)
class NodeRow:
    """A machine that shares the journal, as it last reported."""

    name: str
    instance: str
    """Tells apart two machines that were given one name."""
    since: float
    """It has been up without a break from this time on."""
    seen: float
    up: bool
    report: dict[str, Any]


class Nodes:
    """The tables of nodes, declarations and leases."""

    def __init__(
        self, database: Database, transaction: Transaction, announced: Transaction, node: str
    ) -> None:
        self._database = database
        self._transaction = transaction
        self._announced = announced
        self._node = node
        self.is_shared = bool(node)
        """Other machines may use this journal. If not, this one holds every lease."""

    def all(self, now: float | None = None) -> dict[str, NodeRow]:
        now = now or self._database.now()
        query = "SELECT name, instance, since, seen, until, report FROM nodes"
        return {
            name: NodeRow(name, instance, since, seen, until > now, json.loads(report))
            for name, instance, since, seen, until, report in sorted(self._database.execute(query))
        }

    def leases(self) -> dict[Work, Lease]:
        """Every lease, including those of nodes that are down, until another node takes them."""
        rows = self._database.execute("SELECT section, scope, name, node, epoch FROM leases")
        return {Work(*row[:3]): Lease(*row[3:]) for row in rows}

    def declarations(self, condition: str = "1 = 1", *values: str) -> dict[Work, dict[str, Declaration]]:
        """The declarations by work and node, in an order that is the same on all nodes."""
        query = "SELECT section, scope, name, node, digest, fingerprint, able FROM declarations WHERE "
        found: dict[Work, dict[str, Declaration]] = {}
        for *work, node, digest, fingerprint, able in sorted(
            self._database.execute(query + condition, values)
        ):
            found.setdefault(Work(*work), {})[node] = Declaration(digest, fingerprint, able == 1)
        return found

    def declared(self, work: Work) -> dict[str, Declaration]:
        return self.declarations(_WORK, *work).get(work, {}) if self.is_shared else {}

    def holds(self, work: Work) -> bool:
        query = f"SELECT 1 FROM leases WHERE {_WORK} AND node = ?"
        return not self.is_shared or bool(self._database.execute(query, (*work, self._node)))

    def owner_of(self, work: Work) -> str:
        """The owner of the work's rows: `SHARED` if this node declares it for a lease, else this node."""
        return SHARED if self._node in self.declared(work) else self._node

    def require(self, work: Work) -> None:
        """Check that this node holds the lease, in a transaction that only the holder may make."""
        if not self.holds(work):
            raise LeaseLost(f"another node has taken over {work.name}")

    def require_fresh(self, work: Work) -> None:
        """Check just before acting that the lease has not run out, since then it may be taken."""
        self.require(work)
        if self.is_shared and not self.all()[self._node].up:
            raise JournalUnavailable("this node's leases have run out")

    def require_name(self, instance: str) -> None:
        """Raise if another machine is up under this node's name."""
        _require_own(self.all().get(self._node), instance)

    def renew(
        self,
        instance: str,
        period: float,
        declared: Mapping[Work, Declaration],
        busy: Collection[Work] = (),
        report: Mapping[str, Any] | None = None,
    ) -> dict[Work, int]:
        """Stay up for another period, and return the work that this node should do, with its epochs.

        A lease that should move on is kept until a later call no longer names it as `busy`.
        """
        with self._transaction():
            now = self._database.now()
            nodes = self.all(now)
            since = self._renew_own_row(nodes.get(self._node), instance, now, now + period, report or {})
            up = {name for name, row in nodes.items() if row.up} | {self._node}
            leases = self.leases()
            declarations = self._declare(declared)
            able = {
                work: candidates
                for work, by_node in declarations.items()
                if (candidates := [node for node, each in by_node.items() if each.able and node in up])
            }
            if now - since < period / 2:
                # If the database was away, everyone's leases have run out. The others get time to be back.
                able = {w: able[w] for w in able if w not in leases or leases[w].node in up}
            chosen = spread(able, {work: lease.node for work, lease in leases.items() if lease.node in up})
            mine = {}
            for work in (work for work, node in chosen.items() if node == self._node):
                if work not in leases or leases[work].node not in up:
                    mine[work] = self._take(work)
                elif leases[work].node == self._node:
                    mine[work] = leases[work].epoch
            for work, lease in leases.items():
                if lease.node == self._node and work not in mine and work not in busy:
                    self._change(f"DELETE FROM leases WHERE {_WORK}", *work)
        return mine

    def presence_changes(self, period: float) -> dict[str, bool]:
        """The nodes that have been silent for a period past their lease (False), or are back (True).

        Each change is returned once, to whichever node asks first. A clean stop is no change.
        """
        with self._transaction():
            now = self._database.now()
            # A node that has only just reached the database cannot know who else can.
            changed = self._database.execute(
                "SELECT name, missed FROM nodes WHERE missed = 1 AND until > ? OR missed = 0 AND until > 0 "
                "AND until < ? AND (SELECT since FROM nodes WHERE name = ?) < ?",
                (now, now - period, self._node, now - period),
            )
            self._database.execute_many(
                "UPDATE nodes SET missed = 1 - ? WHERE name = ?", [r[::-1] for r in changed]
            )
        return {name: missed == 1 for name, missed in changed}

    def leave(self, instance: str) -> None:
        """Free this node's work at once, rather than when its period ends."""
        with self._transaction():
            query = "UPDATE nodes SET until = 0 WHERE name = ? AND instance = ? RETURNING name"
            if self._database.execute(query, (self._node, instance)):
                self._change("DELETE FROM leases WHERE node = ?", self._node)

    def forget_unseen(self, oldest: float) -> None:
        with self._transaction():
            for (node,) in self._database.execute(
                "DELETE FROM nodes WHERE seen < ? RETURNING name", (oldest,)
            ):
                for table in ("declarations", "leases"):
                    self._database.execute(f"DELETE FROM {table} WHERE node = ?", (node,))

    def _renew_own_row(
        self, row: NodeRow | None, instance: str, now: float, until: float, report: Mapping[str, Any]
    ) -> float:
        _require_own(row, instance)
        if not (row and row.up):
            self._announce_change()
        since = row.since if row and row.up else now
        self._database.execute(
            "INSERT INTO nodes (name, instance, since, seen, until, report) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET "
            "instance = excluded.instance, since = excluded.since, seen = excluded.seen, "
            "until = excluded.until, report = excluded.report",
            (self._node, instance, since, now, until, encode(report)),
        )
        return since

    def _declare(self, declared: Mapping[Work, Declaration]) -> dict[Work, dict[str, Declaration]]:
        """Store this node's declarations if they have changed, and return everyone's."""
        stored = self.declarations()
        if declared == {work: each[self._node] for work, each in stored.items() if self._node in each}:
            return stored
        self._change("DELETE FROM declarations WHERE node = ?", self._node)
        self._database.execute_many(
            "INSERT INTO declarations (section, scope, name, node, digest, fingerprint, able) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(*work, self._node, d.digest, d.fingerprint, int(d.able)) for work, d in declared.items()],
        )
        return self.declarations()

    def _take(self, work: Work) -> int:
        epoch = next_id(self._database)
        self._change(
            "INSERT INTO leases (section, scope, name, node, epoch) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (section, scope, name) DO UPDATE SET node = excluded.node, epoch = excluded.epoch",
            *work,
            self._node,
            epoch,
        )
        if work.section == SENSORS:
            self._database.execute(
                "UPDATE sensors SET epoch = ?, started = 0 WHERE owner = ? AND scope = ? AND name = ?",
                (epoch, SHARED, work.scope, work.name),
            )
        return epoch

    def _change(self, statement: str, *values: Any) -> None:
        self._database.execute(statement, values)
        self._announce_change()

    def _announce_change(self) -> None:
        with self._announced():
            count_up(self._database, CONTROL_VERSION)


def _require_own(row: NodeRow | None, instance: str) -> None:
    if row and row.up and row.instance != instance:
        raise SensoriumError(
            f"another runtime is up under the node name {row.name}; "
            "give this one a name of its own with `node: NAME` in the user config"
        )
