"""Settings for each form of material, and a driver for tests of stored rows and of very many runs."""

import json

from sensorium import Gives, PollingSensor, Sensor
from sensorium.pipeline.pick.picking_gate import PickingGate


class LineSettings(Sensor.Config):
    """The settings of a kind that gives lines."""

    GIVES = Gives.LINES


class FactSettings(Sensor.Config):
    """The settings of a kind that gives facts."""

    GIVES = Gives.FACTS


class DocumentSettings(PollingSensor.Config):
    """The settings of a kind that gives documents."""

    GIVES = Gives.DOCUMENTS


class Timeline:
    """Feeds the picking stages and the gate in virtual time, with no runtime, as `replay` does."""

    def __init__(self, settings):
        self.now = 0.0
        self.rows = {}
        self.signals = []
        self.errors = []
        self.restart(settings)

    def restart(self, settings=None):
        """Start again from what was stored, with the same settings or edited ones."""
        self.settings = settings or self.settings
        self.gate = PickingGate(self.settings, json.loads(json.dumps(self.rows)))
        self._keep(self.gate.resume("target", self.now))

    def feed(self, *materials):
        """Return the summaries of the waking signals that this run raises."""
        return self._keep(self.gate.feed(materials, self.now))

    def wait(self, seconds):
        """Let time pass, and return the summaries of the waking signals that it raises."""
        end = self.now + seconds
        summaries = []
        while (due := self.gate.next_call) is not None and due <= end:
            self.now = max(self.now, due)
            summaries += self.feed()
        self.now = end
        return summaries

    def _keep(self, verdict):
        rows = self.rows | self.gate.take_changes()
        self.rows = {name: row for name, row in rows.items() if row is not None}
        self.signals += verdict.signals
        self.errors += verdict.unjudged
        return [signal.summary for signal in verdict.signals if signal.attention.wakes]
