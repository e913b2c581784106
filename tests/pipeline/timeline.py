"""Drives a gate as the runtime does: timers fire on time, and state goes through JSON."""

import json

from sensorium.model.readings import Change
from sensorium.pipeline.gate import Gate
from sensorium.pipeline.gate.pressure import MAX_CALM_KEYS
from sensorium.pipeline.gate.settings import GateSettings

START = 1_800_000_000


class Timeline:
    """A gate with a record of its signals and decisions. Times are seconds from the start."""

    def __init__(self, **settings):
        self.saved = {}
        self.now = 0
        self.told = []
        self.decisions = []
        self.restart(**settings)

    def restart(self, **settings):
        """Make a new gate from what was saved, with other settings if any are given."""
        if settings or not hasattr(self, "settings"):
            self.settings = GateSettings(**settings)
        self.gate = Gate(self.settings, {name: json.loads(state) for name, state in self.saved.items()})

    def at(self, time, *readings):
        self.until(time)
        return self.jump(time, *readings)

    def jump(self, time, *readings):
        """Feed the gate at this time, with no timer having fired on the way."""
        self.now = time
        return self.keep(self.gate.feed(readings, START + time))

    def until(self, time):
        """Fire the timers that are due before this time."""
        for _ in range(100_000):
            if (due := self.gate.next_call) is None or due >= START + time:
                return self
            due = max(due, START + self.now)
            self.now = due - START
            self.keep(self.gate.feed((), due))
        raise AssertionError("the timer keeps firing")

    def drain(self):
        return self.until(float("inf"))

    def keep(self, verdict):
        self.changes = self.gate.take_changes()
        for name, state in self.changes.items():
            if state is None:
                self.saved.pop(name, None)
            else:
                self.saved[name] = json.dumps(state)
        self.told += [(self.now, signal) for signal in verdict.signals]
        self.decisions += verdict.decisions
        return verdict

    @property
    def signals(self):
        return [signal for _, signal in self.told]

    @property
    def woken(self):
        return [(time, signal.summary) for time, signal in self.told if signal.attention.wakes]

    @property
    def informed(self):
        return [(time, signal.summary) for time, signal in self.told if signal.attention == "inform"]


class CrowdedTimeline(Timeline):
    """A busy sensor: each run also reports a crowd of keys that never fire and are not recorded."""

    CROWD = tuple(Change(0, "", f"crowd {n}") for n in range(MAX_CALM_KEYS + 1))

    def __init__(self, **settings):
        super().__init__(**settings)
        self.jump(-120)

    def jump(self, time, *readings):
        return super().jump(time, *self.CROWD, *readings)

    def keep(self, verdict):
        verdict.signals = [each for each in verdict.signals if "crowd" not in (each.subject or "")]
        verdict.decisions = [each for each in verdict.decisions if "crowd" not in (each.key or "")]
        return super().keep(verdict)
