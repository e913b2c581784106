"""The nodes of a shared journal: which are up, what each declares, and who holds which lease."""

from collections.abc import Iterator
from typing import Any

from sensorium.daemon.plan_snapshot import PLAN_SNAPSHOT
from sensorium.journal import Journal
from sensorium.journal.nodes import Work

PlanSnapshot = dict[str, Any]


class ClusterStatus:
    """The nodes, leases and declarations of a shared journal. Empty for a single machine."""

    def __init__(self, journal: Journal) -> None:
        self.nodes = journal.nodes.all()
        self.snapshots: dict[str, PlanSnapshot] = {
            name: snapshot
            for name in self.nodes
            if name != journal.node and (snapshot := journal.get_meta(PLAN_SNAPSHOT, name))
        }
        """The last plan snapshot of each other node."""
        self._leases = journal.nodes.leases()
        self._declarations = journal.nodes.declarations()

    def is_up(self, node: str) -> bool:
        return node in self.nodes and self.nodes[node].up

    def holder(self, work: Work) -> str:
        lease = self._leases.get(work)
        return lease.node if lease and self.is_up(lease.node) else ""

    def listening(self, node: str) -> set[tuple[str, str]]:
        listeners = self.nodes[node].report.get("listening", ()) if self.is_up(node) else ()
        return {(scope, name) for scope, name in listeners}

    def disagreements(self) -> Iterator[str]:
        for work, by_node in self._declarations.items():
            able = {node: each.digest for node, each in by_node.items() if each.able and self.is_up(node)}
            if len(set(able.values())) > 1:
                yield (
                    f"{work.section}.{work.name} is written differently on {', '.join(able)}, and only one "
                    "of them runs it; make the entries the same, or give them different names"
                )
