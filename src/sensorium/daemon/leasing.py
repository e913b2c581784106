"""A runtime as one node among several: it renews its leases, and stops work whose lease is gone.

The engine gets a plan in which work whose lease this node does not hold is `waiting`.
"""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sensorium.config.plan import Plan, Spec
from sensorium.consumers.presence import present
from sensorium.journal.async_journal import AsyncJournal
from sensorium.journal.database import JournalUnavailable
from sensorium.journal.nodes import Declaration, Work
from sensorium.model.digests import digest
from sensorium.model.filters import Envelope
from sensorium.model.signals import Attention, Signal
from sensorium.system.files import read_regular, write_whole

_RENEWALS_PER_PERIOD = 4
_SAFE_FRACTION = 0.9
"""The fraction of a lease's period to rely on, so that a node stops before another can start."""

Key = tuple[str, str]


class LeaseKeeper:
    """Takes and renews this node's leases. They are in real time, since the database keeps them."""

    def __init__(
        self, async_journal: AsyncJournal, stop: Callable[[Work], Coroutine[Any, Any, None]]
    ) -> None:
        """`stop` returns once the work has ended and stored all that it can."""
        self._async_journal = async_journal
        self._journal = async_journal.journal
        self._stop = stop
        self._instance = instance_of(self._journal.run_dir)
        self._plan: Plan | None = None
        self._share: Plan | None = None
        self._control_version = -1
        self._declared: dict[Work, Declaration] = {}
        self._held: dict[Work, int] = {}
        self._stopping: dict[Work, asyncio.Task[None]] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self._renewing = asyncio.Lock()
        self._stopped = asyncio.Event()

    @property
    def has_work(self) -> bool:
        """Whether this node may be needed: to take a lease over, or to deliver another node's signal."""
        return any(each.able for each in self._declared.values())

    async def share(self, plan: Plan, control_version: int) -> Plan:
        """This node's part of a plan. It is the same object for as long as nothing changes."""
        if plan is not self._plan:
            self._plan = plan
            self._share = None
            self._control_version = -1
            self._declared = {_work(spec): _declaration(spec) for spec in _leased(plan)}
        if control_version != self._control_version:
            await self._renew(plan)
            self._control_version = control_version
        if self._share is None:
            self._share = replace(
                plan, sensors=self._own(plan.sensors), deliveries=self._own(plan.deliveries)
            )
        return self._share

    async def run(self) -> None:
        """Renew the leases. This ends only if the journal is broken for good, or the node's name is taken."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), self._journal.lease / _RENEWALS_PER_PERIOD)
            self._stopped.clear()
            if self._plan:
                with suppress(JournalUnavailable):
                    await self._renew(self._plan)

    async def leave(self) -> None:
        """Give up this node's leases. Call it when all work has stopped."""
        for pending in [*self._stopping.values(), self._expiry]:
            if pending:
                pending.cancel()
        # If this fails, the leases run out.
        self._async_journal.submit(self._journal.nodes.leave, self._instance)

    async def _renew(self, plan: Plan) -> None:
        loop = asyncio.get_running_loop()
        async with self._renewing:
            asked = loop.time()
            busy = {*self._held, *self._stopping}
            mine = await self._async_journal.attempt(self._store_renewal, plan, self._declared, busy)
            if self._expiry:
                self._expiry.cancel()
            until = asked + self._journal.lease * _SAFE_FRACTION
            self._expiry = loop.call_at(until, self._hold, {})
            self._hold(mine if loop.time() < until else {})  # The answer may come at the end of an outage.

    def _store_renewal(
        self, plan: Plan, declared: dict[Work, Declaration], busy: set[Work]
    ) -> dict[Work, int]:
        journal = self._journal
        report: dict[str, Any] = {"listening": [(each.scope, each.name) for each in present(journal.run_dir)]}
        # An unread config may ask for a longer retention than the default.
        report["keep"] = (1e18, 2**60) if "" in plan.unread else (plan.keep_seconds, plan.keep_bytes)
        with journal.transaction():
            mine = journal.nodes.renew(self._instance, journal.lease, declared, busy, report)
            notices = [_notice(*change) for change in journal.nodes.presence_changes(journal.lease).items()]
            journal.signals.append(notices, self._async_journal.clock.now())
        return mine

    def _hold(self, mine: dict[Work, int]) -> None:
        for work, epoch in self._held.items():
            if mine.get(work) != epoch:
                self._stopping[work] = asyncio.create_task(self._stop(work))
                self._stopping[work].add_done_callback(partial(self._on_stopped, work))
        held = {work: epoch for work, epoch in mine.items() if work not in self._stopping}
        if held != self._held:
            self._held = held
            self._share = None
            self._journal.announce()

    def _on_stopped(self, work: Work, _: object) -> None:
        del self._stopping[work]
        self._stopped.set()

    def _own(self, specs: Mapping[Key, Spec[Any, Any]]) -> dict[Key, Spec[Any, Any]]:
        return {
            key: spec.on_hold("this node does not hold its lease")
            if _work(spec) in self._declared and _work(spec) not in self._held
            else spec
            for key, spec in specs.items()
        }


def _notice(node: str, back: bool) -> Envelope:
    """A notice that a node is down or up. It only informs, since a laptop goes silent every night."""
    kind, text = ("node.up", "is back") if back else ("node.down", "is silent, and so are its own sensors")
    return Envelope(
        Signal(kind, None, f"node {node} {text}", node, attention=Attention.INFORM, source="/nodes")
    )


def _leased(plan: Plan) -> Iterator[Spec[Any, Any]]:
    yield from (spec for spec in plan.sensors.values() if spec.run_on == "any")
    yield from plan.deliveries.values()


def _work(spec: Spec[Any, Any]) -> Work:
    return Work(spec.section, spec.scope, spec.name)


def _declaration(spec: Spec[Any, Any]) -> Declaration:
    written = {key: value for key, value in spec.written.items() if key not in ("enabled", "run_on")}
    return Declaration(digest(written), spec.fingerprint, spec.runnable)


def instance_of(run_dir: Path) -> str:
    """A random id of this state folder. It distinguishes a restart from another node with the same name."""
    file = run_dir / "instance"
    if not (token := read_regular(file, 100)):
        write_whole(file, token := os.urandom(8).hex().encode())
    return token.hex()
