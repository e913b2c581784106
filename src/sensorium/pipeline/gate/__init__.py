"""The gate turns one sensor's readings into signals, and gives a reason for each decision.

It reads no clock and does no I/O. Each reading passes an ordered list of stages, which `track.STAGES` gives
for its form. A `Track` holds those stages with their state for one key. `Gate` finds a reading's track, knows
which track is due next, and bounds their number. `Absences` finds the true keys that are no longer reported.
"""

from sensorium.pipeline.gate.decisions import Code, Decision, Verdict
from sensorium.pipeline.gate.edit import Edit
from sensorium.pipeline.gate.gate import Gate

__all__ = ["Code", "Decision", "Edit", "Gate", "Verdict"]
