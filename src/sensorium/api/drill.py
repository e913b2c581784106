"""A drill: sends a pretend incident of one sensor through the real deliveries, with no waiting.

The deliveries run in the caller's process, with their real secrets, trust and approvals. No signal, run or
incident is stored, and no budget is spent.
"""

import asyncio
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from zoneinfo import ZoneInfo

from sensorium.api.configuring.lookup import find
from sensorium.api.context import AppContext
from sensorium.api.reporting.delivery_checks import envelope_from, whole_plan
from sensorium.api.reporting.health import status
from sensorium.api.reporting.requirements import path_of_runtime
from sensorium.config.delivery_filters import NO_INCIDENT_TYPES
from sensorium.config.plan import Approval, DeliverySpec, Plan, SensorSpec
from sensorium.consumers.subscriptions import delivery_filter
from sensorium.deliveries.contract import Delivery, Undelivered, Unreachable
from sensorium.model.durations import show_duration
from sensorium.model.errors import SensoriumError, explained
from sensorium.model.material import Gives
from sensorium.model.quiet_hours import quiet_until, show_moment
from sensorium.model.signals import (
    CHANGED,
    FAILED,
    INCIDENT_ENDED,
    MAX_SUMMARY_CHARS,
    MET,
    Attention,
    Signal,
    sensor_source,
)
from sensorium.model.text import as_displayed, cut
from sensorium.model.wakes import Wake
from sensorium.sensing.factory import SensorFactory
from sensorium.system.clock import Clock
from sensorium.system.paths import USER_SCOPE
from sensorium.system.threads import call

_SUMMARY = "DRILL: this is a pretend incident from `sensorium drill`, and nothing is wrong"
_ENDED_SUMMARY = "DRILL: the pretend incident has ended"
_SUBJECT = "drill"
"""A key of its own, so that a pager does not take the drill's end for that of a real incident."""
_UNKNOWN_FACT = "drill"
"""The type for a sensor of facts that has raised none yet."""

_DEFAULT_TIMEOUT = 60.0
"""For a kind of delivery that has no `timeout` setting."""
_CLEANUP_SECONDS = 5.0
"""What a delivery gets beyond its `timeout` to report that itself, and to close."""
_MAX_ANSWER_CHARS = 4000
_MAX_ERROR_CHARS = 1000
_RECENT_SIGNALS = 50


class Result(StrEnum):
    """How one delivery fared."""

    OK = "ok"
    FAILED = "failed"
    NOT_RUN = "not_run"


class Receiver(StrEnum):
    """Who is at the far end of a delivery."""

    AGENT = "agent"
    PERSON = "person"
    PROGRAM = "program"


@dataclass(frozen=True)
class DrillStep:
    """What one delivery did with the pretend incident. Secrets are masked in all of its text."""

    delivery: str
    scope: str
    result: Result
    detail: str
    """What it did, why it failed or why it was not run."""
    receiver: Receiver | None = None
    """None if the delivery was not constructed."""
    answer: str = ""
    """The end of what it printed."""
    seconds: float = 0.0
    waits: tuple[str, ...] = ()
    """What a real incident would wait for before this step."""


@dataclass(frozen=True)
class DrillReport:
    """The outcome of a drill."""

    sensor: str
    type: str
    """The signal type of the pretend incident."""
    ok: bool
    """No step failed, and there is no fault."""
    steps: list[DrillStep]
    """Those that were run, in order, and then those that were not."""
    faults: list[str]
    """Why a real incident would not reach the end of the chain, apart from failed steps. Each has its fix."""
    waits: list[str]
    """What would hold a real incident back from all deliveries at present."""


async def run_drill(
    app: AppContext,
    name: str,
    signal_type: str | None = None,
    on_step: Callable[[DrillStep], object] = lambda step: None,
) -> DrillReport:
    """Drill the sensor of this name. `on_step` is called as each step ends.

    Without `signal_type`, the incident has the type that the sensor is likeliest to raise.
    """
    sensor = find(app, name)
    plan = whole_plan(app)
    faults = list(_config_faults(sensor, plan))
    waits: list[str] = []
    last_type = None
    try:
        waits += _sensor_waits(app, sensor, plan)
        last_type = _last_incident_type(app, sensor)
    except (SensoriumError, OSError) as error:
        faults.append(f"a real incident could not be stored: {error}")
    drill = _Drill(app, sensor, signal_type or _likely_type(sensor, last_type))

    steps: list[DrillStep] = []
    if sensor.config.attention.wakes:
        chain, others = _chain(sensor, drill.signal, plan)
        for spec in chain:
            steps.append(await drill.run(spec, steps))
            on_step(steps[-1])
        faults += _chain_faults(sensor, steps)
        for step in others:
            steps.append(step)
            on_step(step)
    faults = [drill.masked(fault) for fault in faults]
    ok = not (faults or any(step.result is Result.FAILED for step in steps))
    return DrillReport(sensor.name, drill.signal.type, ok, steps, faults, waits)


class _Drill:
    """One pretend incident, and the running of deliveries on it."""

    def __init__(self, app: AppContext, sensor: SensorSpec, signal_type: str) -> None:
        self._now = app.now
        self._clock = Clock()
        self._factory = SensorFactory(app.home, self._clock)
        self._runtime_path = path_of_runtime(app.home)
        unique = uuid.uuid4()
        # Real incidents have positive numbers.
        self._data = {"drill": True, "incident": -1 - unique.int % 2**31}
        self.signal = Signal(
            signal_type,
            self._data,
            _SUMMARY,
            _SUBJECT,
            id=f"drill-{unique.hex}",
            attention=sensor.config.attention,
            source=sensor_source(sensor.name),
        )

    def masked(self, text: str) -> str:
        return self._factory.masker().text(as_displayed(text))

    async def run(self, spec: DeliverySpec, earlier: Sequence[DrillStep]) -> DrillStep:
        """Construct a delivery and run it. Whatever goes wrong is the step's failure."""
        began = self._clock.steady()
        receiver = None
        gather = spec.config.gather or 0.0
        try:
            delivery = await self._construct(spec)
            try:
                receiver, gather = _receiver_of(delivery), delivery.gather
                detail, answer = await self._exercise(
                    delivery, receiver, earlier if spec.config.after else ()
                )
            finally:
                with suppress(Exception):  # The runtime only logs that too.
                    await asyncio.wait_for(call(delivery.aclose), _CLEANUP_SECONDS)
            result = Result.OK
        except (Exception, SystemExit) as error:  # A plug-in may raise anything.
            result = Result.FAILED
            detail = explained(error)
            answer = error.output if isinstance(error, Undelivered) else ""
        return DrillStep(
            spec.name,
            spec.scope,
            result,
            cut(self.masked(detail), _MAX_ERROR_CHARS),
            receiver,
            self.masked(answer).strip()[-_MAX_ANSWER_CHARS:],
            self._clock.steady() - began,
            tuple(_delivery_waits(spec.config, gather, self.signal.attention, self._now())),
        )

    async def _construct(self, spec: DeliverySpec) -> Delivery:
        if spec.hold:
            raise SensoriumError(spec.waiting)
        if not await call(spec.intact):
            raise SensoriumError("its script has changed since it was trusted", fix="run `sensorium trust`")
        context = self._factory.context(spec)
        return spec.cls(spec.config, replace(context, path=context.path or self._runtime_path))

    async def _exercise(
        self, delivery: Delivery, receiver: Receiver, earlier: Sequence[DrillStep]
    ) -> tuple[str, str]:
        """Give a delivery the incident. Return what it did and what it printed, or raise."""
        signal = _with_attempts(self.signal, earlier)
        if receiver is Receiver.PERSON:
            return "sent the message; check that it arrived", await self._send(delivery, signal) or ""
        if receiver is Receiver.PROGRAM:
            return "took the incident and its end", await self._open_and_end(delivery, signal) or ""
        answer = await self._send(delivery, signal)
        if answer is None:
            return "took the prompt; this kind of delivery returns no answer", ""
        if not as_displayed(answer).strip():
            raise SensoriumError("it started but gave no answer", fix="have it print its answer on stdout")
        return "started and answered", answer

    async def _open_and_end(self, delivery: Delivery, signal: Signal) -> str | None:
        """Send the incident and then its end. The end follows whenever the incident may have arrived."""
        ended = replace(
            self.signal, type=INCIDENT_ENDED, summary=_ENDED_SUMMARY, id=f"{self.signal.id}-ended"
        )
        try:
            output = await self._send(delivery, signal)
        except BaseException as error:
            if not isinstance(error, Unreachable) or error.costly:
                with suppress(Exception):  # The first failure is the one to report.
                    await self._send(delivery, ended)
            raise
        try:
            await self._send(delivery, ended)
        except Exception as error:
            cause = f"it took the incident but not its end: {explained(error)}"
            raise SensoriumError(cause, fix="close the drill at the receiver by hand") from None
        return output

    async def _send(self, delivery: Delivery, signal: Signal) -> str | None:
        now = self._now()
        timeout = getattr(delivery.config, "timeout", None) or _DEFAULT_TIMEOUT
        try:
            async with asyncio.timeout(timeout + _CLEANUP_SECONDS):
                output = await call(delivery.deliver, Wake(now, (replace(signal, time=now),), drill=True))
        except TimeoutError:
            raise Unreachable(f"no answer came within {show_duration(timeout)}", costly=True) from None
        return output if isinstance(output, str) else None


def _receiver_of(delivery: Delivery) -> Receiver:
    if delivery.starts_agent:
        return Receiver.AGENT
    return Receiver.PERSON if delivery.reader == "person" else Receiver.PROGRAM


def _with_attempts(signal: Signal, earlier: Sequence[DrillStep]) -> Signal:
    """The signal as an escalation has it: with what the agents before it answered, or why they failed."""
    agents = [step for step in earlier if step.receiver is Receiver.AGENT]
    attempts = [
        {"consumer": step.delivery, "progress": "done", "answer": step.answer}
        if step.result is Result.OK
        else {"consumer": step.delivery, "progress": "failed", "answer": step.detail}
        for step in agents
    ]
    summary = signal.summary
    if last := next((attempt for attempt in reversed(attempts) if attempt["answer"]), None):
        summary += f" | {last['consumer']} {'failed' if last['progress'] == 'failed' else 'answered'}: "
        answer = " ".join(last["answer"].split())
        room = MAX_SUMMARY_CHARS - len(summary)
        summary += answer if len(answer) <= room else "…" + answer[1 - room :]  # Its conclusion comes last.
    return replace(signal, summary=summary, data=signal.data | {"attempts": attempts})


def _chain(sensor: SensorSpec, signal: Signal, plan: Plan) -> tuple[list[DeliverySpec], list[DrillStep]]:
    """The deliveries to run, in the order of a real incident, and a step for each that is not run."""
    envelope = envelope_from(sensor, signal)
    chain = []
    others = []
    for spec in plan.deliveries.values():
        config = spec.config
        wanted = delivery_filter(spec, plan)
        is_in_chain = config.fallback or config.after or spec.kind == "notify"
        if not replace(wanted, types=()).admits(envelope):
            if not (is_in_chain and spec.scope in (sensor.scope, USER_SCOPE)):
                continue
            reason = f"it gets {sensor.name} only if its `sensors` names it"
        elif not wanted.admits(envelope):
            if not is_in_chain:
                continue
            reason = f"its `on` does not take {signal.type}"
        elif not config.enabled:
            reason = "it is turned off"
        elif spec.approval is Approval.REFUSED:
            reason = spec.waiting
        elif not is_in_chain:
            reason = "it has neither `fallback` nor `after`, so it would act as on a real signal"
        else:
            chain.append(spec)
            continue
        others.append(DrillStep(spec.name, spec.scope, Result.NOT_RUN, reason))
    return sorted(chain, key=lambda spec: (spec.config.after or 0.0, spec.config.fallback)), others


def _config_faults(sensor: SensorSpec, plan: Plan) -> Iterator[str]:
    name = sensor.name
    if not sensor.config.attention.wakes:
        attention = sensor.config.attention
        yield f"{name} opens no incident, as it has `attention: {attention}`; write `attention: wake`"
    if not sensor.config.enabled:
        yield f"{name} is turned off; take out its `enabled: false`"
    elif sensor.hold:
        yield f"{name} is not watching: {sensor.hold}"
    # An entry that cannot be read may have been meant for this chain.
    for problem in plan.problems:
        section, _, rest = problem.key.partition(".")
        is_broken = section == "deliveries" and (problem.scope, rest.partition(".")[0]) in plan.broken
        if is_broken and problem.scope in (sensor.scope, USER_SCOPE):
            yield str(problem)


def _chain_faults(sensor: SensorSpec, steps: Sequence[DrillStep]) -> Iterator[str]:
    fix = "add a delivery such as `phone: {notify: 'ntfy://my-topic', after: 15m}`"
    if not steps:
        yield f"no delivery with `fallback` or `after` takes an incident of {sensor.name}; {fix}"
    elif all(step.receiver is Receiver.AGENT for step in steps):
        yield f"the chain has only agents, so nobody is told of what they cannot mend; {fix}"


def _sensor_waits(app: AppContext, sensor: SensorSpec, plan: Plan) -> Iterator[str]:
    name = sensor.name
    current = status(app)
    if not current.running:
        yield "no runtime is at work, so nothing is watched; `sensorium doctor` says what to do"
    for each in current.sensors:
        if (each.scope, each.name, each.remote) != (sensor.scope, name, False):
            continue
        if each.muted_until:
            yield f"{name} is muted until {show_moment(each.muted_until)}"
        if each.state in ("paused", "retired", "expired"):
            yield f"{name} is {each.state}"
    if sensor.config.for_:
        yield f"a condition of {name} must hold for {show_duration(sensor.config.for_)} first"
    if any(each.key == "trust" and each.scope == app.scope for each in plan.problems):
        yield "this project's latest edits wait for `sensorium trust`, and were not drilled"


def _delivery_waits(
    config: Delivery.Config, gather: float, attention: Attention, now: float
) -> Iterator[str]:
    if config.fallback:
        yield "an open conversation, which has the first claim"
    if config.after:
        yield f"{show_duration(config.after)} unresolved, or an agent's failure"
    if attention is Attention.URGENT:
        return
    governor = config.governor
    if governor and governor.schedule:
        yield f"the next digest ({governor.schedule})"
    elif gather:
        yield f"{show_duration(gather)} of gathering"
    if governor and governor.quiet:
        zone = ZoneInfo(governor.timezone) if governor.timezone else None
        end = quiet_until(governor.quiet, now, zone)
        state = f"now, until {show_moment(end, zone)}" if end else "not now"
        yield f"quiet hours {', '.join(governor.quiet)} ({state})"


def _last_incident_type(app: AppContext, sensor: SensorSpec) -> str | None:
    """The type of the sensor's latest signal that woke, other than its own failure."""
    recent = app.journal.signals.newest(
        _RECENT_SIGNALS, source=sensor_source(sensor.name), scope=sensor.scope
    )
    types = (each.signal.type for each in recent if each.signal.attention.wakes)
    return next((each for each in types if each != FAILED and each not in NO_INCIDENT_TYPES), None)


def _likely_type(sensor: SensorSpec, last_type: str | None) -> str:
    config = sensor.config
    if config.picking_usage().has("above", "below", "unusual", "until") or (
        config.match and config.match_is_condition()
    ):
        return MET
    if last_type:
        return last_type
    forms = Gives.FACTS if config.picking_usage().has("each") else config.gives()
    if Gives.CONDITIONS in forms and Gives.LINES not in forms:
        return MET
    return _UNKNOWN_FACT if forms == Gives.FACTS else CHANGED
