"""The status of sensors and consumers. While a runtime is up, its plan is used and no config is read."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sensorium.api.context import AppContext
from sensorium.api.reporting.cluster import ClusterStatus, PlanSnapshot
from sensorium.api.reporting.wording import counted, show_age, show_time, trouble_of, with_next_wake
from sensorium.config.secrets import Secrets
from sensorium.consumers.presence import present
from sensorium.consumers.rules.governor import Governor
from sensorium.consumers.store import ConsumerRow, ConsumerStore
from sensorium.daemon.lifetime import is_up
from sensorium.daemon.liveness import frozen_runtime
from sensorium.daemon.plan_snapshot import PLAN_SNAPSHOT, snapshot_of
from sensorium.incidents.store import IncidentStore
from sensorium.journal.nodes import DELIVERIES, SENSORS, Work
from sensorium.model.durations import show_duration
from sensorium.model.health import Health
from sensorium.model.receipts import OWED, Outcome, Role
from sensorium.model.text import Masker
from sensorium.sensing.store import FOREVER, SensorRow, SensorStore
from sensorium.system.paths import USER_SCOPE

_WRONG_JOURNAL = (
    "the runtime here does not report to this journal; if `store` or `node` has changed since it started, "
    "run `sensorium journal move` or restart it"
)


class SensorNotes(NamedTuple):
    """What to tell a person about a sensor, besides its state. A note that does not apply is empty."""

    waiting: str = ""
    muted: str = ""
    suppressed: str = ""
    resumes: str = ""
    last_error: str = ""
    quiet_exits: str = ""
    duplicates: str = ""


@dataclass(frozen=True)
class SensorStatus:
    """How one sensor is doing."""

    name: str
    scope: str
    kind: str
    source: str
    author: str
    interval: float | None
    trigger: str
    state: str
    """ok, failing, broken, starting, paused, retired, expired, waiting, disabled or stopped."""
    waiting: str
    paused_until: float | None
    expires: float | None
    runs: int
    failures: int
    failure_rate: float
    quiet_exits: int
    """Runs of a script that exited with status 1 and printed nothing. These are not failures."""
    duplicates: int
    last_run: float | None
    last_reading: str
    last_error: str
    last_error_time: float | None
    node: str = ""
    """The node that runs it. Empty on SQLite, and while nobody holds its lease."""
    leased: bool = False
    """It has `run_on: any`, so it runs on whichever node holds its lease."""
    remote: bool = False
    """Only other nodes declare it, so it cannot be changed from here."""
    muted_until: float | None = None
    hidden_by: str = ""
    """The sensor in its `depends_on` whose condition is true."""

    def notes(self, now: float) -> SensorNotes:
        notes = {"waiting": self.waiting}
        if self.muted_until:
            notes["muted"] = f"muted until {show_time(self.muted_until, now)}"
        if self.hidden_by:
            notes["suppressed"] = (
                f"counted under {self.hidden_by}, which it depends on, and wakes nobody while that is true"
            )
        if self.paused_until:
            notes["resumes"] = f"resumes in {show_duration(round(max(self.paused_until - now, 0)))}"
        if self.last_error:
            notes["last_error"] = f"last error, {show_age(self.last_error_time, now)}: {self.last_error}"
        if self.quiet_exits:
            runs = counted(self.quiet_exits, "run")
            notes["quiet_exits"] = f"{runs} ended with status 1 and nothing on stderr, which counts as quiet"
        if self.duplicates:
            notes["duplicates"] = f"{counted(self.duplicates, 'fact')} dropped for repeating an earlier id"
        return SensorNotes(**notes)


@dataclass(frozen=True)
class ConsumerStatus:
    """One consumer's pending signals, and how much of its budget it has used."""

    name: str
    scope: str
    role: str
    active: bool
    pending: int
    """Undelivered signals, including held and in-flight ones. New ones count up to `MAX_COUNTED`."""
    inbox: int
    parked: int
    wakes: int
    used: dict[str, int]
    """Wakes in the last hour and day, and urgent ones in the last hour."""
    trouble: str
    node: str = ""
    """The node that it is on, or that holds its lease."""
    failing: bool = False
    """Its runs keep failing, or its breaker has tripped."""
    held: str = ""
    """Why its pending signals are held back, with the time of the next wake."""
    next_at: float | None = None
    """When the next wake or try can come, if something is pending and must wait."""
    wakeable: bool = True
    """False for an open conversation that gets signals only during its turns."""

    @property
    def state(self) -> str:
        if self.active:
            return "failing" if self.failing else "active"
        return "not running" if self.role == Role.DELIVERY else "not listening"

    @property
    def delay(self) -> str:
        """Why its pending signals have not been sent. Empty if nothing holds them back."""
        return self.trouble or self.held

    @property
    def notes(self) -> list[str]:
        """What to tell a person about the consumer, besides its state."""
        notes = [self.delay] if self.delay else []
        if not self.wakeable:
            notes.append("cannot be woken now; it gets signals during its turns")
        if self.parked:
            notes.append(f"`sensorium retry {self.name}` tries what is parked again")
        return notes


@dataclass(frozen=True)
class NodeStatus:
    """One of the machines that share a journal."""

    name: str
    here: bool
    up: bool
    seen: float
    """When it last renewed its leases."""
    sensors: list[str]
    deliveries: list[str]
    """`sensors` and `deliveries` name those that this node runs."""


@dataclass(frozen=True)
class Status:
    """All that `sensorium status` shows."""

    running: bool
    sensors: list[SensorStatus]
    consumers: list[ConsumerStatus]
    problems: list[str]
    totals: dict[str, int]
    """Polls made, signals raised and wakes sent since the journal began."""
    nodes: list[NodeStatus] = field(default_factory=list)
    """The machines that share a PostgreSQL journal. Empty on SQLite."""
    frozen: bool = False
    """A runtime is up but does no work. The first of `problems` says why."""


def status(app: AppContext, *, everywhere: bool = False) -> Status:
    """The status of the user and this project, or of every project, and of other nodes' sensors."""
    journal = app.journal
    running = is_up(app.home)
    cluster = ClusterStatus(app.journal)
    snapshot = _plan_snapshot(app, running, everywhere)
    hidden = () if everywhere else snapshot["views"].get(app.scope, ())

    def shown(node: str, scope: str, name: str = "", author: str = "") -> bool:
        if everywhere or (node != journal.node and author != "built-in" and name not in hidden):
            return True
        return node == journal.node and (scope == app.scope or (scope == USER_SCOPE and name not in hidden))

    freeze = frozen_runtime(app.home)
    running = running and not freeze
    snapshots = {journal.node: snapshot} | cluster.snapshots
    sensors = _sensors(app, cluster, snapshots, running, shown)
    consumers = list(_consumers(app, cluster, snapshots, running, shown))
    nodes = [
        NodeStatus(
            node.name,
            node.name == journal.node,
            node.up,
            node.seen,
            [each.name for each in sensors if each.node == node.name and node.up],
            [each.name for each in consumers if each.node == node.name and each.role == Role.DELIVERY],
        )
        for node in cluster.nodes.values()
    ]
    counters = journal.counters()
    totals = {"polls": counters["runs"], "signals": counters["sequence"], "wakes": counters["wakes"]}
    problems = [
        each["text"] if node == journal.node else f"on {node}: {each['text']}"
        for node, its in snapshots.items()
        for each in its["problems"]
        if shown(node, each["scope"])
    ]
    problems[:0] = [str(freeze)] if freeze else []
    problems += cluster.disagreements()
    if running and journal.nodes.is_shared and not cluster.is_up(journal.node):
        problems.append(_WRONG_JOURNAL)
    elif journal.nodes.is_shared and app.home.journal_file.exists():
        problems.append(f"{app.home.journal_file} is not in use; run `sensorium journal move`, or delete it")
    return Status(running, sensors, consumers, problems, totals, nodes, bool(freeze))


def _sensors(
    app: AppContext,
    cluster: ClusterStatus,
    snapshots: dict[str, PlanSnapshot],
    running: bool,
    shown: Callable[..., bool],
) -> list[SensorStatus]:
    """The sensors' status, this node's first. A leased sensor is listed once, for its holder."""
    journal = app.journal
    now = app.now()
    found: dict[tuple[str | None, Work], SensorStatus] = {}
    suppressions = IncidentStore(journal).suppressions()
    for node, snapshot in snapshots.items():
        rows = SensorStore(journal).all(node)
        remote = node != journal.node
        up = cluster.is_up(node) if remote else running
        for entry in snapshot["sensors"]:
            if not shown(node, entry["scope"], entry["name"], entry["author"]):
                continue
            work = Work(SENSORS, entry["scope"], entry["name"])
            sensor = _sensor(entry, row := rows.get((work.scope, work.name)), up, now)
            if row and (suppression := suppressions.get(row.id)):
                muted_until = suppression.muted_until if suppression.is_muted(now) else None
                hidden_by = suppression.hidden_by
                sensor = replace(sensor, muted_until=muted_until, hidden_by=hidden_by)
            if not (node and entry["run_on"] == "any"):
                found[node, work] = replace(sensor, node=node, remote=remote)
                continue
            holder = cluster.holder(work)
            first = found.get((None, work))
            if not first or node == holder:
                remote_only = first.remote if first else remote
                found[None, work] = replace(sensor, node=holder, leased=True, remote=remote_only)
    return list(found.values())


def _consumers(
    app: AppContext,
    cluster: ClusterStatus,
    snapshots: dict[str, PlanSnapshot],
    running: bool,
    shown: Callable[..., bool],
) -> Iterator[ConsumerStatus]:
    journal = app.journal
    now = app.now()
    listening = {node: cluster.listening(node) for node in cluster.nodes}
    here = present(journal.run_dir)
    listening[journal.node] = {(each.scope, each.name) for each in here}
    wakeable = {(each.scope, each.name) for each in here if each.wakeable}
    deliveries = {
        (each["scope"], each["name"]): each["waiting"]
        for node, snapshot in reversed(snapshots.items())
        for each in snapshot["deliveries"]
        if shown(node, each["scope"])
    }
    for row in ConsumerStore(journal).all():
        key = row.scope, row.name
        if row.role is not Role.DELIVERY:
            active = key in listening.get(row.node, ())
            if shown(row.node, row.scope) and (active or row.role in (Role.LISTENER, Role.AGENT)):
                cannot_be_woken = active and row.node == journal.node and key not in wakeable
                yield replace(_consumer(app, row, active, "", now), wakeable=not cannot_be_woken)
        elif key in deliveries:
            holder = cluster.holder(Work(DELIVERIES, *key))
            active = bool(holder) if journal.nodes.is_shared else running and not deliveries[key]
            yield _consumer(app, replace(row, node=holder), active, "" if active else deliveries[key], now)


def _plan_snapshot(app: AppContext, running: bool, everywhere: bool) -> PlanSnapshot:
    snapshot: PlanSnapshot | None = app.journal.get_meta(PLAN_SNAPSHOT) if running else None
    project = app.project
    if snapshot and (
        not project
        or (app.scope in snapshot["views"] and not project.explicit_config)
        or not any(os.path.exists(project.file.with_suffix(end)) for end in (project.file.suffix, ".yml"))
    ):
        return snapshot
    plan = app.loader.plan(listening=[project] if project else [], everywhere=everywhere)
    snapshot = snapshot_of(plan, Masker(Secrets(app.home).all().values()))
    # The built-ins of a project run only while someone listens there.
    listened = {each.scope for each in present(app.journal.run_dir)}
    snapshot["sensors"] = [
        s for s in snapshot["sensors"] if s["author"] != "built-in" or s["scope"] in listened
    ]
    return snapshot


def _sensor(entry: dict[str, Any], row: SensorRow | None, running: bool, now: float) -> SensorStatus:
    health = row.health if row else Health()
    current = row is not None and row.fingerprint == entry["fingerprint"]
    paused_until = row.paused_until if row and row.paused_until > now else None
    states = {
        "disabled": not entry["enabled"],
        "waiting": entry["waiting"],
        "expired": entry["expires"] and entry["expires"] <= now,
        "retired": row and row.stays_retired(entry["fingerprint"]),
        "paused": paused_until,
        "stopped": not running,
        "broken": health.is_broken,
        "failing": health.streak,
        "starting": not (row and current and row.started),
    }
    copied = ("name", "scope", "kind", "source", "author", "interval", "trigger", "waiting", "expires")
    return SensorStatus(
        **{name: entry[name] for name in copied},
        state=next((state for state, holds in states.items() if holds), "ok"),
        paused_until=paused_until if paused_until != FOREVER else None,
        runs=health.runs,
        failures=health.failures,
        failure_rate=health.failures / health.runs if health.runs else 0.0,
        quiet_exits=health.quiet_exits,
        duplicates=row.duplicates if row else 0,
        last_run=health.last_run,
        last_reading=health.last_reading,
        last_error=health.last_error,
        last_error_time=health.last_error_time,
    )


def _consumer(app: AppContext, row: ConsumerRow, active: bool, waiting: str, now: float) -> ConsumerStatus:
    receipts = ConsumerStore(app.journal).open_counts(row.id)
    pending = app.journal.signals.count(row.filter, row.position, row.id, row.node)
    pending += sum(receipts.get(outcome, 0) for outcome in OWED)
    state = row.state
    next_at = state.next_at if pending and (state.next_at or 0) > now else None
    held = with_next_wake(state.held, next_at, now) if next_at and not state.trouble else ""
    if not held and receipts.get(Outcome.HELD):
        held = _oldest_hold(app, row)
    return ConsumerStatus(
        row.name,
        row.scope,
        row.role,
        active,
        pending,
        receipts.get(Outcome.COUNTED, 0),
        receipts.get(Outcome.PARKED, 0),
        row.wakes,
        Governor(None, state.governor).usage(now),
        waiting or trouble_of(state, now),
        row.node,
        bool(pending and state.retries.announced)
        or any(each.tripped for each in state.breaker.held(now).values()),
        held,
        next_at,
    )


def _oldest_hold(app: AppContext, row: ConsumerRow) -> str:
    """Why a routing stage, such as quiet hours, holds the oldest of this consumer's held signals."""
    consumers = ConsumerStore(app.journal)
    oldest = next(consumers.with_outcome(row.id, Outcome.HELD, page=1), None)
    for receipt in consumers.receipts([oldest.signal.sequence]) if oldest else ():
        if (receipt.role, receipt.scope, receipt.consumer) == (row.role, row.scope, row.name):
            return receipt.detail
    return ""
