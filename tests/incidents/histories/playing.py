"""Plays a history on the real runtime, with sensors and deliveries that live in this process."""

import asyncio
import os
import time
from collections import Counter
from contextvars import ContextVar
from dataclasses import replace
from unittest import mock

from sensorium import Change, Condition, Delivery, Emit, Fail, PollingSensor, SensoriumError, Signal, Value
from sensorium.deliveries.contract import TimedOut, Undelivered, Unreachable
from sensorium.deliveries.kinds import DELIVERY_KINDS
from sensorium.testing import Harness, ManualClock
from tests.incidents.histories.history import MINUTE, POLL, Line, Message, Record, Step

AGENT_TIMEOUT = 10 * MINUTE
AFTERMATH = 35 * MINUTE
"""Time for a hanging run to end, for a blind sensor to be tried again, and for the last end to be told."""
AMPLE_BUDGET = {"base_cooldown": 0, "max_per_window": 1000, "max_per_hour": 10_000, "max_per_day": 100_000}

_world = ContextVar("world")


class Probe(PollingSensor):
    """Reports the state of the world."""

    class Config(PollingSensor.Config):
        label: str = ""
        """A setting of the plug-in's own, for an edit to change."""

    async def handle_event(self, event, state):
        return state, _world.get().poll(self.context.name)


class Receiver(Delivery):
    """The phone or the agent."""

    class Config(Delivery.Config):
        receiver: str

    @property
    def reader(self):
        return self.config.receiver

    async def deliver(self, wake):
        world = _world.get()
        if self.reader == "model":
            return await world.run_agent(wake)
        return world.record.messages.append(world.received(wake))


class World:
    """The true state of what is watched, and the record of all that passes between it and the runtime."""

    def __init__(self, history):
        self.history = history
        self.sensors = {sensor.name: sensor for sensor in history.sensors}
        self.clock = ManualClock()
        self.began = self.clock.now()
        self.record = Record()
        self.states = {}
        self.unread_facts = []
        self.blind_until = {}
        self.edits = Counter()
        self.behaviour = history.agent and history.agent.behaviour

    @property
    def now(self):
        return self.clock.now() - self.began

    def poll(self, name):
        """What one poll of a sensor finds."""
        sensor = self.sensors[name]
        is_blind = self.now < self.blind_until.get(name, 0)
        found = {key: "blind" if is_blind else self._visible_state(key) for key in sensor.key_names}
        for key, state in found.items():
            self.record.readings.setdefault(key, []).append((self.now, state))
        if is_blind:
            return [Fail("cannot see")]
        return [Emit(reading) for key, state in found.items() for reading in self._read(sensor, key, state)]

    def _visible_state(self, key):
        """A key vanishes only after two equal readings, since the gate expects no other key to come again."""
        state = self.states.get(key, "normal")
        recent = [found for _, found in self.record.readings.get(key, [])[-2:]]
        if state == "vanish" and "vanish" not in recent[-1:] and recent != ["wrong", "wrong"]:
            seen = [found for _, found in self.record.readings.get(key, []) if found != "blind"]
            return "vanish" if seen[-1:] == ["vanish"] else "wrong"
        return state

    def _read(self, sensor, key, state):
        if sensor.kind == "fact":
            facts, self.unread_facts = self.unread_facts, []
            self.record.facts += [(self.now, sensor.name, fact) for fact in facts]
            return [Signal("order.created", summary=fact, subject=fact, id=fact) for fact in facts]
        if sensor.kind == "change":
            return [Change(3, f"{key} logged an error", key)] if state == "wrong" else []
        if state == "vanish":
            return []
        if sensor.kind == "value":
            return [Value(99 if state == "wrong" else 10, key=key)]
        return [Condition(state == "wrong", f"{key} is {state}", key)]

    def received(self, wake):
        lines = [
            Line(
                signal.sequence,
                signal.time - self.began,
                signal.type,
                signal.sensor,
                signal.subject,
                signal.attention.wakes,
                text,
                signal.data if isinstance(signal.data, dict) else {},
            )
            for signal, text in zip(wake.signals, wake.lines(), strict=False)
        ]
        return Message(self.now, lines)

    async def run_agent(self, wake):
        run, behaviour = self.received(wake), self.behaviour
        self.record.runs.append(run)
        seconds = {"hangs": AGENT_TIMEOUT, "fails": 0, "unreachable": 0}
        await self.clock.wait(asyncio.Event(), seconds.get(behaviour, self.history.agent.run_seconds))
        run.ended, run.outcome = self.now, behaviour
        match behaviour:
            case "hangs":
                raise TimedOut("it timed out")
            case "fails":
                raise Undelivered("it exited with 1")
            case "unreachable":
                raise Unreachable("it cannot start")
            case "mends":
                for line in run.lines:
                    if line.wakes and self.states.get(line.key) == "wrong":
                        self.states[line.key] = "normal"
        return "I did what I could"

    def config(self):
        phone, agent = self.history.phone, self.history.agent
        deliveries = {"phone": {"receiver": "person", "after": phone.after, "sensors": phone.sensors}}
        deliveries["phone"]["governor"] = False
        if phone.quiet:
            hours = "-".join(time.strftime("%H:%M", time.gmtime(self.began + edge)) for edge in phone.quiet)
            deliveries["phone"]["governor"] = AMPLE_BUDGET | {"quiet": hours, "timezone": "UTC"}
        if agent:
            deliveries["oncall"] = {
                "receiver": "model",
                "fallback": agent.fallback,
                "sensors": agent.sensors,
                "governor": {"max_per_day": agent.runs_per_day} if agent.runs_per_day else False,
            }
        sensors = {name: self._settings(sensor) for name, sensor in self.sensors.items()}
        return {"sensors": sensors, "deliveries": deliveries}

    def _settings(self, sensor):
        settings = {
            "python": f"{__name__}:Probe",
            "interval": POLL,
            "attention": sensor.attention,
            "depends_on": sensor.depends_on,
            "label": "x" * self.edits[sensor.name, "label"],
            "note": "!" * self.edits[sensor.name, "note"],
        }
        if sensor.kind == "value":
            settings["above"] = 90 + self.edits[sensor.name, "above"]
        return settings


async def play(history, folder):
    """Play a history with its state in `folder`, and return the record."""
    world = World(history)
    _world.set(world)
    with (
        mock.patch.dict(DELIVERY_KINDS.installed, receiver=f"{__name__}:Receiver"),
        # A stop interrupts the agent's run at once, as a crash would.
        mock.patch("sensorium.consumers.loop.FINISH_TIMEOUT", 0),
    ):
        harness = Harness(folder, clock=world.clock)
        _configure(world, harness)
        with harness.app:
            try:
                await harness.start(listen=False)
                for step in [*history.steps, Step(history.seconds, "put right")]:
                    await world.clock.advance(max(step.time - world.now, 0))
                    await _take(replace(step, time=world.now), world, harness)
                await world.clock.advance(AFTERMATH)
                world.record.unresolved = [(each.sensor, each.summary) for each in harness.incidents()]
            finally:
                await harness.stop()
    world.record.end = world.now
    return world.record


def _configure(world, harness):
    """Save the config with an old time, since the runtime rereads a fresh file each second of the clock."""
    harness.configure(world.config())
    os.utime(harness.home.config_file, (world.edits.total(),) * 2)


async def _take(step, world, harness):
    """Take a step, and record it unless it is a command that finds nothing to act on."""
    match step.action:
        case "wrong" | "normal" | "vanish":
            world.states[step.target] = step.action
        case "put right":
            world.states = {key: state for key, state in world.states.items() if state == "vanish"}
            world.blind_until.clear()
        case "fact":
            world.unread_facts.append(step.value)
        case "blind":
            world.blind_until[step.target] = world.now + step.value
        case "agent":
            world.behaviour = step.value
        case "edit":
            world.edits[step.target, step.value] += 1
            _configure(world, harness)
            await harness.settle()
        case "restart":
            await harness.stop()
            await world.clock.advance(step.value)
            await harness.start(listen=False)
        case _:
            try:
                await _command(step, harness)
            except SensoriumError:
                return
    world.record.steps.append(step)


async def _command(step, harness):
    match step.action:
        case "mute":
            await harness.mute(step.target, seconds=step.value)
        case "unmute":
            await harness.unmute(step.target)
        case "ack":
            await harness.ack(step.target, seconds=step.value)
        case "unack":
            await harness.ack(step.target, undo=True)
        case "resolve":
            await harness.resolve(step.target)
