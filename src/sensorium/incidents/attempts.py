"""Works out from receipts and runs who has had an incident, and what came of it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sensorium.consumers.runs import ConsumerRun, RunStatus, RunStore
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.incident import Attempt, Incident, Progress
from sensorium.incidents.tables import pages
from sensorium.journal.database import marks
from sensorium.model.receipts import Outcome, Role

if TYPE_CHECKING:
    from sensorium.journal import Journal

_SIGNALS_SEARCHED = 50
"""How many of an incident's newest signals are searched for attempts."""
_GIVEN = (Outcome.TOLD, Outcome.COUNTED)
_TRIED = (*_GIVEN, Outcome.IN_FLIGHT, Outcome.PARKED)
_RECEIPTS = (
    "SELECT r.sequence, c.id, c.name, c.role, r.outcome, r.time FROM receipts r "
    "JOIN consumers c ON c.id = r.consumer "
    f"WHERE c.role <> '{Role.LISTENER}' AND r.outcome IN ({', '.join(repr(each.value) for each in _TRIED)}) "
    "AND r.sequence IN ({})"
)


class _Receipt(NamedTuple):
    sequence: int
    consumer: int
    name: str
    role: str
    outcome: str
    time: float


def attempts_on(journal: "Journal", incidents: Collection[Incident]) -> dict[int, list[Attempt]]:
    """By incident id, the runs and turns that had one of its waking signals, oldest first."""
    return attempts_on_signals(journal, {each.id: _signals_of(journal, each) for each in incidents})


def _signals_of(journal: "Journal", incident: Incident) -> Sequence[int]:
    if incident.latest == incident.id and incident.attention.wakes:
        return [incident.id]
    return IncidentStore(journal).signals_of(incident.id, _SIGNALS_SEARCHED)


def attempts_on_signals(journal: "Journal", groups: Mapping[int, Sequence[int]]) -> dict[int, list[Attempt]]:
    """`attempts_on` for any groups of signals."""
    group_of = {sequence: group for group, sequences in groups.items() for sequence in sequences}
    by_consumer: defaultdict[int, list[_Receipt]] = defaultdict(list)
    for page in pages(group_of):
        for row in journal.database.execute(_RECEIPTS.format(marks(page)), page):
            by_consumer[row[1]].append(_Receipt(*row))
    found: dict[int, dict[Attempt, None]] = {group: {} for group in groups}
    for consumer, receipts in by_consumer.items():
        sequences = [receipt.sequence for receipt in receipts]
        runs = RunStore(journal).overlapping(consumer, min(sequences), max(sequences))
        for receipt in receipts:
            run = next((run for run in runs if run.covers(receipt.sequence)), None)
            found[group_of[receipt.sequence]][_attempt(receipt, run)] = None
    return {group: sorted(attempts, key=lambda each: each.time) for group, attempts in found.items()}


def _attempt(receipt: _Receipt, run: ConsumerRun | None) -> Attempt:
    given = receipt.outcome in _GIVEN
    if run is None:  # A Python agent keeps no runs, and a program's run is stored only when it has ended.
        progress = Progress.FAILED if receipt.outcome == Outcome.PARKED else Progress.WORKING
        run = ConsumerRun(receipt.time)
    else:
        progress = Progress.WORKING if run.status is RunStatus.RUNNING else Progress.FAILED
    if given and not (run.number and run.status is RunStatus.RUNNING):
        progress = Progress.DONE
    return Attempt(
        receipt.name,
        progress,
        run.ended or run.started,
        takes=given and not run.escalates,
        answer=run.error or run.output,
        timeout=run.timeout,
        exclusive=run.exclusive,
        is_conversation=receipt.role == Role.CONVERSATION,
        is_agent=run.is_agent or receipt.role != Role.DELIVERY,
    )
