"""For tests of sensors, agents and configs: a manual clock, and a whole runtime that runs on it."""

from sensorium.testing.clock import ManualClock
from sensorium.testing.conversation import Conversation
from sensorium.testing.harness import Harness

__all__ = ["Conversation", "Harness", "ManualClock"]
