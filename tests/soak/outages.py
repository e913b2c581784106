"""Takes a cause and its dependant down and up, one numbered outage after another, while the soak goes on.

Each step waits until the runtime has shown the one before. So however long the runtime is away, the kind of
an outage alone says who must be told of it.
"""

import random
import subprocess
import threading
import time
from contextlib import suppress
from itertools import count, cycle

from tests.soak.environment import AFTER_SECONDS, DATABASE_ERRORS
from tests.soak.incident_checks import Outage, is_escalation, reports_of

_OPEN_CONDITIONS = (
    "SELECT s.name, r.waits FROM incidents i JOIN sensors s ON s.id = i.sensor "
    "JOIN signal_routes r ON r.sequence = i.id WHERE i.kind = 'condition' AND i.closed IS NULL"
)


class _Abandoned(Exception):
    """The soak is over, and the outage was not."""


class Outages(threading.Thread):
    """`finishing` lets the present outage run to its end, and `stopping` does not."""

    def __init__(self, environment, receiver, pager, seed):
        super().__init__(daemon=True)
        self._environment = environment
        self._receiver = receiver
        self._pager = pager
        self._random = random.Random(f"{seed} outages")
        self.finishing = threading.Event()
        self.stopping = threading.Event()
        self.history = []

    def run(self):
        kinds = cycle([self.outlasting, self.muted, self.shared])
        with suppress(_Abandoned):
            for number, kind in zip(count(1), kinds):
                if self.finishing.is_set():
                    return
                self.history.append(outage := Outage(number, kind.__name__))
                kind(outage)
                self._environment.set_down(number)
                self._await(outage, "both to clear", lambda: self._open_conditions() == {})
                outage.awaits = ""

    def shared(self, outage):
        """Both go down and come up together, before or after the pager is due."""
        self._take_both_down(outage)
        self.finishing.wait(self._random.uniform(0, 2 * AFTER_SECONDS))

    def outlasting(self, outage):
        """Both go down, and the dependant stays so when the cause is back."""
        self._take_both_down(outage)
        self._environment.set_down(outage.number, "dependant")
        self._await_escalation(outage)

    def muted(self, outage):
        """The dependant goes down while it is muted, and stays so when the mute runs out or is ended."""
        self._command(outage, "mute", "dependant", "--for", "1h")
        self._environment.set_down(outage.number, "dependant")
        self._await_route(outage, "dependant")
        ending = self._random.choice([("unmute",), ("mute", "dependant", "--for", "1s")])
        self._command(outage, *ending)
        self._await_escalation(outage)

    def _take_both_down(self, outage):
        began = time.monotonic()
        self._environment.set_down(outage.number, "cause", "dependant")
        self._await_route(outage, "cause")
        self._await_route(outage, "dependant")
        outage.cause_was_off = self._environment.sensors_off_until > began

    def _await_escalation(self, outage):
        def is_paged():
            pages = filter(is_escalation, self._pager.signals())
            return any((each["source"], each["data"].get("outage")) == wanted for each in pages)

        wanted = "/sensor/dependant", outage.number
        self._await(outage, "the pager to be told", is_paged)
        self._await(
            outage,
            "the webhook to be told",
            lambda: reports_of(self._receiver.signals(), "dependant", outage),
        )

    def _await_route(self, outage, sensor):
        def is_routed():
            return (self._open_conditions() or {}).get(sensor) == 0

        self._await(outage, f"the {sensor}'s report to be routed", is_routed)

    def _command(self, outage, *words):
        def succeeds():
            with suppress(AssertionError, subprocess.TimeoutExpired):
                self._environment.call(*words)
                return True
            return False

        self._await(outage, f"`{' '.join(words)}` to succeed", succeeds)

    def _open_conditions(self):
        """By sensor, whether its first report still waits. None while the journal cannot be read."""
        with suppress(*DATABASE_ERRORS):
            return dict(self._environment.query(_OPEN_CONDITIONS))
        return None

    def _await(self, outage, what, check):
        outage.awaits = what
        while not check():
            if self.stopping.wait(0.2):
                raise _Abandoned
