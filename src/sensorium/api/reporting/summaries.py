"""The short answer to "why did it not tell me?", cheap enough to give for a page of sensors at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from sensorium.api.context import AppContext
from sensorium.api.reporting.explanations import SignalOutcome, signal_outcomes
from sensorium.api.reporting.health import SensorStatus
from sensorium.config.plan import SensorSpec
from sensorium.journal import Journal
from sensorium.model.readings import Change, Value
from sensorium.model.text import one_line
from sensorium.pipeline.gate import Code, Decision
from sensorium.sensing.commits import Run
from sensorium.sensing.store import SensorStore


@dataclass(frozen=True)
class MainDecision:
    """The decision that says most about where a sensor stands."""

    decision: Decision
    time: float
    """When the gate first decided so."""
    due: float | None = None
    """When the key's wait ends, if that is still to come."""

    @property
    def reading(self) -> str:
        """The value or message of a key's reading. Without keys the sensor's last reading says as much."""
        fields = self.decision.reading_json if self.decision.key else None
        return one_line(str(fields.get("value", fields.get("message", ""))), 120) if fields else ""


@dataclass(frozen=True)
class SensorSummary:
    """A sensor with its recent runs, the gate's main decision and what became of its last signal."""

    sensor: SensorStatus
    runs: list[Run]
    """Oldest first."""
    outcome: SignalOutcome | None
    """The outcome of the last signal that these runs raised."""
    main_decision: MainDecision | None
    threshold: float | None = None
    """The setting behind that decision's threshold, as the config gives it now, if that is known here."""

    @property
    def is_failing(self) -> bool:
        """Also if it has been paused or stopped since its last run failed."""
        sensor = self.sensor
        failed_last = sensor.last_run is not None and sensor.last_error_time == sensor.last_run
        return failed_last or sensor.state in ("failing", "broken")

    @property
    def outcome_matters(self) -> bool:
        """The signal came of the latest run that is kept, or it should wake someone and has not yet."""
        if not self.outcome:
            return False
        states = self.outcome.states.values()
        owed = not states or any(state.is_open for state in states)
        return bool(self.runs[-1].signals) or (owed and self.outcome.signal.attention.wakes)


def sensor_summaries(app: AppContext, sensors: Sequence[SensorStatus], last: int) -> list[SensorSummary]:
    """Look at each sensor's `last` runs. Give at most 500 sensors."""
    journal = app.journal
    histories = [_history(journal, each, last) for each in sensors]
    latest = [next((run.signals[-1] for run in reversed(runs) if run.signals), 0) for runs in histories]
    entries = [entry for sequence in latest if sequence and (entry := journal.signals.get(sequence))]
    found = {outcome.signal.sequence: outcome for outcome in signal_outcomes(app, entries)}
    specs = app.plan().sensors
    summaries = []
    for sensor, runs, sequence in zip(sensors, histories, latest, strict=True):
        decision = main_decision(runs, app.now())
        spec = None if sensor.remote else specs.get((sensor.scope, sensor.name))
        threshold = _current_threshold(spec, decision.decision) if spec and decision else None
        summaries.append(SensorSummary(sensor, runs, found.get(sequence), decision, threshold))
    return summaries


def main_decision(runs: Sequence[Run], now: float) -> MainDecision | None:
    """Choose among the keys' last decisions: the nearest wait, a true condition, or the newest."""
    latest: dict[str | None, MainDecision] = {}
    for run in runs:
        for decision in run.decisions:
            is_due = decision.is_waiting and (decision.until or 0) > now
            latest.pop(decision.key, None)
            latest[decision.key] = MainDecision(decision, run.time, decision.until if is_due else None)
    decisions = list(reversed(latest.values()))
    if waits := [each for each in decisions if each.due]:
        return min(waits, key=lambda each: each.due or 0)
    true = (each for each in decisions if each.decision.code in (Code.BECAME_TRUE, Code.STILL_TRUE))
    fired = (each for each in decisions if each.decision.fired and each.time == decisions[0].time)
    return next(chain(true, fired, decisions), None)


def _current_threshold(spec: SensorSpec, decision: Decision) -> float | None:
    if decision.threshold is None:
        return None
    limits = [each for each in map(spec.config.shared, ("above", "below", "clear")) if each is not None]
    if isinstance(decision.reading, Change) or not (limits or isinstance(decision.reading, Value)):
        limits = [spec.config.shared("threshold")]
    return decision.threshold if decision.threshold in limits else next(iter(limits), None)


def _history(journal: Journal, sensor: SensorStatus, last: int) -> list[Run]:
    if sensor.remote:  # Each node has its own sensor of a name, so read as that node would.
        journal = Journal(journal.database, journal.run_dir, sensor.node)
    return list(SensorStore(journal).history(sensor.scope, sensor.name, last))
