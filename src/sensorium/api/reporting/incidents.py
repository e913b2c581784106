"""What is unresolved: since when, who was told, what they answered and what comes next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain, count, islice
from typing import Literal, NamedTuple

from sensorium.api.context import AppContext
from sensorium.api.reporting.explanations import signal_outcomes
from sensorium.incidents.attempts import attempts_on
from sensorium.incidents.escalations import incidents_of
from sensorium.incidents.facts import count_facts, newest_facts
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.incident import Attempt, Incident, Kind, is_unresolved
from sensorium.incidents.rules.tracking import Route, Suppression
from sensorium.incidents.tables import IncidentRow
from sensorium.journal.database import SHARED
from sensorium.journal.signals import PAGE
from sensorium.model.receipts import OWED
from sensorium.system.paths import USER_SCOPE

MAX_LISTED = 100
_MAX_SEARCHED = 2000

State = Literal["open", "muted", "hidden", "resolved"]


@dataclass(frozen=True)
class IncidentStatus:
    """One incident, as `sensorium incidents` shows it."""

    id: int
    """The sequence of its first signal."""
    sensor: str
    scope: str
    node: str
    """The node of its sensor, where several share a journal and the sensor is not leased."""
    kind: Kind
    key: str
    summary: str
    state: State
    """`hidden` means that a sensor which it depends on stands for it."""
    since: float
    ended: float | None
    cause: str
    muted_until: float | None
    counted: dict[str, int]
    """By dependent sensor, how many signals were counted under it."""
    told: list[Attempt]
    next: dict[str, str]
    """By consumer that is still to get it: why it has not yet."""


@dataclass(frozen=True)
class IncidentList:
    """The newest incidents, oldest first, and how many more there are."""

    incidents: list[IncidentStatus]
    more: int


class _Found(NamedTuple):
    row: IncidentRow
    state: State
    suppression: Suppression


def incidents(
    app: AppContext, *, resolved_too: bool = False, everywhere: bool = False, limit: int = MAX_LISTED
) -> IncidentList:
    """List the incidents of the user and this project, or of all. States come first."""
    tracked = islice(_tracked(app, resolved_too, everywhere), 50 * limit if resolved_too else None)
    counter = count()
    counted = (each for each, _ in zip(tracked, counter, strict=False))
    scopes = None if everywhere else {app.scope, USER_SCOPE}
    facts = _facts(app, resolved_too, scopes, limit)
    fact_count = len(facts)
    if fact_count >= limit:
        fact_count = count_facts(app.journal, scopes, untaken_only=not resolved_too)

    def importance(each: _Found) -> tuple[bool, bool, bool, int]:
        unresolved = each.state != "resolved"
        is_state = unresolved and not each.row.incident.ends_when_taken
        return unresolved, each.state == "open", is_state, each.row.incident.id

    listed = nlargest(limit, chain(counted, facts), key=importance)
    listed.sort(key=lambda each: each.row.incident.id)
    return IncidentList(_described(app, listed), next(counter) + fact_count - len(listed))


def resolved_incidents(app: AppContext, limit: int) -> list[IncidentStatus]:
    """The newest resolved ones of the user and this project, newest first."""
    searched = islice(_tracked(app, True, False, page_size=2 * limit), _MAX_SEARCHED)
    tracked = islice((each for each in searched if each.state == "resolved"), limit)
    facts = (each for each in _facts(app, True, {app.scope, USER_SCOPE}, limit) if each.state == "resolved")
    newest = sorted([*tracked, *facts], key=lambda each: -each.row.incident.id)
    return _described(app, newest[:limit])


def count_unresolved(app: AppContext) -> Counter[tuple[Kind, State]]:
    """The unresolved incidents of every project, by kind and state."""
    counts = Counter((each.row.incident.kind, each.state) for each in _tracked(app, False, True))
    counts[Kind.FACT, "open"] = count_facts(app.journal, None, untaken_only=True)
    return counts


def _tracked(
    app: AppContext, resolved_too: bool, everywhere: bool, page_size: int = PAGE
) -> Iterator[_Found]:
    """The incidents that have rows, newest first."""
    journal = app.journal
    now = app.now()
    plan = app.loader.plan(listening=[app.project] if app.project else [], everywhere=everywhere)
    suppressions = IncidentStore(journal).suppressions()
    declared = {(work.scope, work.name) for work in journal.nodes.declarations()}

    def is_remote(row: IncidentRow) -> bool:
        return row.owner != journal.node and (row.owner != SHARED or (row.scope, row.name) in declared)

    rows = (
        row
        for row in IncidentStore(journal).newest(open_only=not resolved_too)
        if row.incident.attention.wakes
        and (everywhere or row.scope in (app.scope, USER_SCOPE) or is_remote(row))
    )
    while page := list(islice(rows, page_size)):
        attempts = attempts_on(journal, [row.incident for row in page if row.incident.ends_when_taken])
        for row in page:
            incident = row.incident
            suppression = suppressions.get(row.sensor) or Suppression()
            is_watched = incident.ends_when_taken or is_remote(row) or plan.watches(row.scope, row.name)
            state: State = "open"
            if not (is_watched and is_unresolved(incident, attempts.get(incident.id, ()))):
                state = "resolved"
            elif suppression.is_muted(now):
                state = "muted"
            elif suppression.cause_incident:
                state = "hidden"
            elif incident.withheld and incident.kind is Kind.CHANGE and not incident.announced:
                state = "resolved"  # It came only while it was suppressed.
            if resolved_too or state != "resolved":
                yield _Found(row, state, suppression)


def _facts(app: AppContext, resolved_too: bool, scopes: set[str] | None, limit: int) -> list[_Found]:
    journal = app.journal
    untaken = newest_facts(journal, scopes, limit, untaken_only=True)
    others = newest_facts(journal, scopes, limit, untaken_only=False) if resolved_too else []
    envelopes = [each for each in map(journal.signals.get, {*untaken, *others}) if each]
    facts = incidents_of(journal, [envelope.signal for envelope in envelopes])
    routes = IncidentStore(journal).routes_of(untaken)
    found = []
    for envelope in envelopes:
        signal = envelope.signal
        row = IncidentRow(facts[signal.sequence], 0, signal.node, envelope.scope, signal.sensor)
        if (route := routes.get(signal.sequence)) and route.route is Route.AWAIT_CAUSE:
            found.append(_Found(row, "hidden", Suppression(cause=route.cause)))
        else:
            found.append(_Found(row, "open" if signal.sequence in untaken else "resolved", Suppression()))
    return found


def _described(app: AppContext, listed: Sequence[_Found]) -> list[IncidentStatus]:
    journal = app.journal
    attempts = attempts_on(journal, [each.row.incident for each in listed])
    counted = IncidentStore(journal).counted_under(attempts.keys())
    owed = _owed(app, [each.row.incident for each in listed if each.state == "open"])
    return [
        IncidentStatus(
            id=row.incident.id,
            sensor=row.name,
            scope=row.scope,
            node="" if row.owner == SHARED else row.owner,
            kind=row.incident.kind,
            key=row.incident.key,
            summary=row.incident.summary,
            state=state,
            since=row.incident.opened,
            ended=row.incident.ended,
            cause=suppression.cause if state == "hidden" else "",
            muted_until=suppression.muted_until if state == "muted" else None,
            counted=counted.get(row.incident.id, {}),
            told=attempts[row.incident.id],
            next=owed.get(row.incident.id, {}),
        )
        for row, state, suppression in listed
    ]


def _owed(app: AppContext, unresolved: Sequence[Incident]) -> dict[int, dict[str, str]]:
    """By incident and consumer, what keeps its first or its latest signal waiting."""
    incident_of = {sequence: each.id for each in unresolved for sequence in (each.announced, each.latest)}
    envelopes = [each for each in map(app.journal.signals.get, sorted(incident_of)) if each]
    owed: dict[int, dict[str, str]] = {}
    for outcome in signal_outcomes(app, envelopes):
        waiting = {name: text for name, text in outcome.consumers.items() if outcome.states[name] in OWED}
        owed.setdefault(incident_of[outcome.signal.sequence], {}).update(waiting)
    return owed
