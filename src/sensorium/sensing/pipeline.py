"""One sensor's way into the journal: what it hands over is picked and gated, and each step is one commit."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sensorium.incidents.rules.activity import changed_keys
from sensorium.model.filters import Envelope
from sensorium.model.material import Document, Gives, Lines, Material, forms_of
from sensorium.model.pace import PaceSettings
from sensorium.model.readings import Change, Condition, Reading, Value
from sensorium.model.signals import CHANGED, CLEARED, MET, Attention, Signal, sensor_source
from sensorium.model.text import cut, one_line
from sensorium.pipeline.gate import Decision, Verdict
from sensorium.pipeline.intake import to_json
from sensorium.pipeline.pick.picking_gate import PickingGate
from sensorium.pipeline.pick.sifted import Sifted
from sensorium.sensing.commits import Commit, Committed, Run
from sensorium.sensing.committer import GroupCommitter
from sensorium.sensing.instance import SensorInstance
from sensorium.sensing.source_states import SourceStates
from sensorium.sensing.step import Step
from sensorium.sensing.store import SensorRow
from sensorium.system.clock import Timer
from sensorium.system.privacy import with_privacy_hint
from sensorium.system.threads import call

UNSTORED_STEPS = 1000
"""While the journal is away a sensor goes on for this many steps with news, and then waits."""

_MAX_OUTPUT_CHARS = 8000
_MAX_REMARKS = 90
_DECISIONS_KEPT = 1000


class SensorPipeline:
    """Holds one sensor's gate, health and state, and turns each of its steps into a commit."""

    def __init__(
        self,
        instance: SensorInstance,
        row: SensorRow,
        saved: tuple[str | None, Mapping[str, Any]],
        committer: GroupCommitter,
        on_end: Callable[[], None],
    ) -> None:
        self._instance = instance
        self._row = row
        self._committer = committer
        self._on_end = on_end
        self._clock = instance.context.clock
        self._config = instance.sensor.config
        self._note = " ".join(self._config.note.split())
        sources = list(self._config.configs_by_source())
        self.states = SourceStates(saved[0], sources)
        self.epoch = row.epoch
        self.health = row.health
        self.generation = row.generation
        self.retired = row.retired
        self.fenced = False
        """Someone removed the sensor or claimed it anew."""
        self.started = False
        """Every source has had its first run, so what happens from now on will be seen."""
        self._sources = sources or [""]
        self._unstarted = {source for source in self._sources if not self.states.has_ended(source)}
        self._gate = PickingGate(self._config, saved[1], sources, tracing=instance.dry_run)
        self.picks = self._gate.picker.is_needed
        """Finished readings pass the picking stages too, as lines and documents always do."""
        self._first_signals: list[Signal] = []
        self._unwatched_since = self._off_since = row.health.last_run
        self._unpolled: set[str] = set(self._sources if isinstance(self._config, PaceSettings) else ())
        self._timer: Timer | None = None
        self._due: float | None = None
        self._last_runs: dict[str, object] = {}
        self._unstored: deque[asyncio.Future[Committed]] = deque()
        self._may_retire = False
        self._is_behind = False
        self._unsaved_runs = 0
        self._held: set[str | None] = set()
        """What the gate has been given to hold since the last signal: keys, and texts that have no key."""

    def resume(self) -> None:
        """Forget what an edit of the settings has made void. That is stored with the first step."""
        self._first_signals = self._noted(
            self._gate.resume(self._instance.watch_digest, self._clock.now()).signals
        )
        if self._gate.picks_changed:
            self.health.dropped.clear()
        for source in [source for source in self.health.troubles if source not in self._sources]:
            if notice := self.health.forget_source(source):
                self._first_signals.append(replace(notice, attention=Attention.INFORM))

    def mark_started(self, source: str) -> None:
        self._unstarted.discard(source)
        self.started = not self._unstarted

    async def sift(self, step: Step) -> None:
        """Do ahead of `record` what could hold up other sensors: slow sifting, and what stages await."""
        picker = self._gate.picker
        step.sifted = await call(self._sift, step) if picker.may_be_slow(step.materials) else self._sift(step)
        await picker.prepare(step.sifted)

    def record(self, step: Step) -> Sequence[Reading]:
        """Put a step through the stages and the gate, queue its commit, and return its readings."""
        now = self._clock.now()
        readings: Sequence[Any] = step.materials
        if self._instance.dry_run and readings and self._config.GIVES == Gives.UNDECLARED:
            # What a script gives is not known until it runs, so its settings could not be refused before.
            unused = self._config.without_effect(forms_of(readings))
            remarks = (f"going by this run, {name.rstrip('_')} {cause}" for name, cause in unused.items())
            step.remarks = (*step.remarks, *remarks)
        if step.is_raw or self.picks or self._gate.picker.is_blind(step.source):
            readings = self._picked(step, now)
        elif step.error:
            readings = _events(step.materials)
        if readings:
            self.health.last_reading = one_line(
                _describe(readings[-1], bool(self._config.shared("until"))), 120
            )
        verdict = self._gate.judge(readings, now) if readings or step.notices else None
        if verdict and step.notices:  # They are judged apart, since a notice must not retire a `once` sensor.
            told = self._gate.judge(step.notices, now)
            verdict.signals += told.signals
            verdict.decisions += told.decisions
        signals = self._noted(verdict.signals) if verdict and verdict.signals else []
        if step.retire:
            step.retire = self.states.end(step.source)
        if step.retire and (held := self._noted(self._gate.flush(now).signals)):
            # What was held came before a fact that tells of the end.
            signals = sorted(signals + held, key=lambda each: each.type not in (CHANGED, MET, CLEARED))
        error = step.error or step.fault or ("; ".join(verdict.unjudged[:3]) if verdict else "")
        error = error and self._masked(with_privacy_hint(error))
        self.health.quiet_exits += step.quiet_exit
        if (step.is_run or error) and (notice := self.health.after_run(error, now, step.source)):
            quiet = not self._config.attention.wakes
            signals.append(replace(notice, attention=Attention.INFORM) if quiet else notice)
        self._commit(step, error, verdict, signals, now)
        return readings

    def relax(self) -> None:
        self._gate.relax(self._clock.now())
        self._set_timer(self._gate.next_call)

    def release_all(self) -> None:
        """Release all that the gate holds, because the sensor stops for good."""
        self._on_verdict(self._gate.flush(self._clock.now()))

    def must_wait(self) -> bool:
        """Whether the journal is too far behind, or the last step may have retired the sensor."""
        return self._may_retire or len(self._unstored) >= UNSTORED_STEPS

    async def keep_up(self) -> None:
        """Wait until `must_wait` is false."""
        if self._may_retire:
            await self.stored()
            self._may_retire = False
        elif len(self._unstored) >= UNSTORED_STEPS:
            await asyncio.wait([self._unstored[0]])

    def catch_up(self) -> None:
        """Queue a commit for the steps that had no news."""
        if self._is_behind:
            self._submit(self._next_commit())

    async def stored(self) -> None:
        """Wait until every step so far is in the journal."""
        self.catch_up()
        if self._unstored:
            # A plain await of one that is done would not let its callback run first.
            await asyncio.wait([self._unstored[-1]])

    async def synced(self) -> None:
        """Wait until what is stored would also survive a loss of power."""
        await self._committer.sync()

    def close(self) -> None:
        self.started = self.started and self.retired
        self._set_timer(None)

    def _sift(self, step: Step) -> Sifted:
        materials = _events(step.materials) if step.error else step.materials
        return self._gate.picker.sift(materials, self._instance.masker(), step.source)

    def _picked(self, step: Step, now: float) -> list[Reading]:
        if not step.materials and (step.error or not step.is_run) and step.source in self._unstarted:
            return []  # Nothing has been watched yet, so a count of 0 would be made up.
        sifted = step.sifted or self._sift(step)
        picked = self._gate.pick(sifted, now, step.source, self._backlog_since(step))
        for reason, dropped in sifted.dropped.items():
            self.health.count_dropped(reason, dropped.count, dropped.samples, now)
        step.fault = step.fault or picked.error
        step.output = step.output or sifted.output
        if self._gate.picker.is_blind(step.source) and not picked.error:
            step.is_run = False
        if sifted.trace:
            step.remarks = (*step.remarks, *sifted.trace)
        return picked.readings

    def _backlog_since(self, step: Step) -> float | None:
        """When the sensor last ran, if this step brings what has gathered while it was off."""
        is_first_poll = step.source in self._unpolled
        if step.is_run and not step.error:
            self._unpolled.discard(step.source)
        has_backlog = any(isinstance(each, Lines) and each.is_backlog for each in step.materials)
        return self._off_since if is_first_poll or has_backlog else None

    def _on_timer(self) -> None:
        self._due = None
        now = self._clock.now()
        if counts := self._gate.due(now):
            self.health.last_reading = _describe(counts[-1])
        self._on_verdict(self._gate.judge(counts, now))

    def _on_verdict(self, verdict: Verdict) -> None:
        self._commit(Step(is_run=False), "", verdict, self._noted(verdict.signals), self._clock.now())

    def _commit(
        self, step: Step, error: str, verdict: Verdict | None, signals: list[Signal], now: float
    ) -> None:
        self._unsaved_runs += step.is_run
        if step.state is not None:
            self.states.put(step.source, step.state)
        rows = self._gate.take_changes()
        if self._first_signals:
            signals = self._first_signals + signals
            self._first_signals = []
        decisions = verdict.decisions[:_DECISIONS_KEPT] if verdict else []
        run = error, step.output, step.remarks, decisions
        notable = any(run) or bool(signals)
        repeat = run == self._last_runs.get(step.source)
        if not repeat and (notable or step.is_run):
            self._last_runs[step.source] = run
        if signals or rows or step.retire or (notable and not repeat):
            commit = self._next_commit()
            commit.keys = rows
            commit.run = self._stored_form(*run) if notable else None
            commit.repeat = repeat
            commit.envelopes = [self._addressed(signal, now) for signal in signals]
            commit.changed_keys = changed_keys(verdict.decisions, now) if verdict else {}
            commit.has_causes = bool(self._config.shared("depends_on"))
            commit.holds_news = self._holds_news(verdict, signals)
            commit.retire = step.retire
            commit.retire_if_fired = bool(verdict and verdict.retire)
            self._may_retire |= commit.retire or commit.retire_if_fired
            self._submit(commit)
        else:
            self._is_behind = True
            self._committer.ask_later(self)
        # Until the first run, a condition that was true before a restart may no longer be.
        self._set_timer(self._gate.next_call if self.started and not self.retired else None)

    def _holds_news(self, verdict: Verdict | None, signals: list[Signal]) -> bool:
        """Whether the gate now holds more than repeats of what it held before."""
        if signals or len(self._held) > _DECISIONS_KEPT:
            self._held.clear()
        before = len(self._held)
        for each in verdict.decisions if verdict and not signals else ():
            if isinstance(each.reading, Change):
                self._held.add(each.key or each.reading.message)
            elif each.is_waiting:
                self._held.add(each.key)
        return len(self._held) > before

    def _addressed(self, signal: Signal, now: float) -> Envelope:
        instance = self._instance
        signal = replace(signal, source=sensor_source(self._row.name), time=signal.time or now)
        return Envelope(signal, instance.scope, instance.target, instance.maker)

    def _stored_form(self, error: str, output: str, remarks: Sequence[str], decisions: list[Decision]) -> Run:
        remarks = [self._masked(remark) for remark in remarks[:_MAX_REMARKS]]
        since, self._unwatched_since = self._unwatched_since, None
        return Run(0.0, error, self._masked(output), remarks, decisions, unwatched_since=since)

    def _next_commit(self) -> Commit:
        """A commit with the state, the health and the count of runs as they are now."""
        health = to_json(vars(self.health))
        commit = Commit(self._row.id, self.epoch, self._clock.now(), health, self._unsaved_runs, self.started)
        if self._instance.flush_settings and self._gate.holds_something:
            commit.flush_settings = self._instance.flush_settings
        if self.states.changed:
            commit.state = self._instance.kind, self.states.take()
        self._unsaved_runs = 0
        self._is_behind = False
        return commit

    def _submit(self, commit: Commit) -> None:
        self._unstored.append(stored := self._committer.submit(commit))
        stored.add_done_callback(self._on_stored)

    def _on_stored(self, stored: asyncio.Future[Committed]) -> None:
        self._unstored.popleft()
        result = stored.result()
        if not (self.retired or self.fenced) and (result.retired or not result.accepted):
            self.retired = result.retired
            self.fenced = not result.accepted
            self._on_end()

    def _set_timer(self, due: float | None) -> None:
        if due != self._due:
            if self._timer:
                self._timer.cancel()
            self._due = due
            self._timer = (
                None if due is None else self._clock.call_later(due - self._clock.now(), self._on_timer)
            )

    def _noted(self, signals: list[Signal]) -> list[Signal]:
        note = self._note
        return [replace(s, note=note) if s.attention.wakes else s for s in signals] if note else list(signals)

    def _masked(self, text: str) -> str:
        return cut(self._instance.masker().text(text), _MAX_OUTPUT_CHARS) if text else ""


def _events(materials: Sequence[Material]) -> list[Material]:
    """The changes and facts, which count even in a failed run: the sensor may have moved on."""
    return [material for material in materials if not isinstance(material, Condition | Value | Document)]


def _describe(reading: Reading, is_awaited: bool = False) -> str:
    if isinstance(reading, Signal):
        return reading.summary or reading.type
    if isinstance(reading, Value):
        return str(reading.value)
    if isinstance(reading, Condition):
        states = ("done", "waiting") if is_awaited else ("false", "true")
        return f"{states[bool(reading.met)]}: {reading.message}".rstrip(": ")
    return reading.message
