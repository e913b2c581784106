"""Takes sensors down and up, one numbered outage after another, and acts as the person on call.

Each step waits until the runtime has shown the one before. So however long the runtime is away, the kind of
an outage alone says who must be told of it.
"""

import json
import random
import subprocess
import threading
import time
from contextlib import suppress
from itertools import count, cycle

from tests.soak.environment import AFTER_SECONDS, DATABASE_ERRORS, SINGLE_SENSORS
from tests.soak.incident_checks import Outage, pages_of, signals_of
from tests.soak.traffic import agent_runs

_OPEN_CONDITIONS = (
    "SELECT s.name, r.waits FROM incidents i JOIN sensors s ON s.id = i.sensor "
    "JOIN signal_routes r ON r.sequence = i.id "
    "WHERE i.kind = 'condition' AND i.closed IS NULL AND i.key = '{key}'"
)
_PASSED_REPORTS = (
    "SELECT s.sequence FROM incidents i JOIN signal_routes r ON r.incident = i.id "
    "JOIN signals s ON s.sequence = r.sequence "
    "WHERE i.key = '{key}' AND s.source = '/sensor/{sensor}' AND r.sensor > 0 AND r.route = 'pass'"
)
_MAX_PAUSE_SECONDS = 30
"""Between two outages of one sensor. Their commands would otherwise take the CPU from the runtime."""


class _Abandoned(Exception):
    """The soak is over, and the outage was not."""


def outage_threads(environment, pager, seed):
    """Threads that share no sensor. The pair of cause and dependant has one, and each other kind its own."""
    series = [
        ("cause", ["outlasting", "muted", "shared", "lasting"], 0),
        *((kind, [kind], _MAX_PAUSE_SECONDS) for kind in SINGLE_SENSORS),
    ]
    numbers = count(1)
    return [Outages(environment, pager, seed, numbers, *each) for each in series]


class Outages(threading.Thread):
    """One sensor's outages. `finishing` lets the present one run to its end, and `stopping` does not."""

    def __init__(self, environment, pager, seed, numbers, sensor, kinds, max_pause):
        super().__init__(daemon=True)
        self._environment = environment
        self._pager = pager
        self._random = random.Random(f"{seed} outages of {sensor}")
        self._numbers = numbers
        self._sensor = sensor
        self._kinds = kinds
        self._max_pause = max_pause
        self._down = ()
        self.finishing = threading.Event()
        self.stopping = threading.Event()
        self.history = []

    @property
    def _outage(self):
        return self.history[-1]

    def run(self):
        with suppress(_Abandoned):
            for kind in cycle(self._kinds):
                self.history.append(outage := Outage(next(self._numbers), kind))
                getattr(self, kind)()
                self._recover()
                outage.over_at = time.time()
                outage.awaits = ""
                if self.finishing.wait(self._random.uniform(0, self._max_pause)):
                    return

    # The kinds of outage. What is still down after one recovers.

    def shared(self):
        """Both go down and come up together, before or after the pager is due."""
        self._take_both_down()
        self.finishing.wait(self._random.uniform(0, 2 * AFTER_SECONDS))

    def lasting(self):
        """Both stay down until the pager knows of both: of the dependant in either's line."""

        def is_dependant_named():
            pages = signals_of(self._pager.signals(), "cause", self._outage)
            is_in_line = any("dependant" in page["data"].get("also_affected", ()) for page in pages)
            return is_in_line or self._pages("dependant")

        self._take_both_down()
        self._await_pages("P")
        self._await("the dependant to be named to the pager", is_dependant_named)

    def outlasting(self):
        """Both go down, and the dependant stays so when the cause is back."""
        self._take_both_down()
        self._set_down("dependant")
        self._await_report("dependant")
        self._await_pages("P", "dependant")

    def muted(self):
        """The dependant goes down while it is muted, and stays so when the mute runs out or is ended."""
        self._take_down_muted("dependant")
        self._command(*self._random.choice([("unmute", "dependant"), ("mute", "dependant", "--for", "1s")]))
        self._await_report("dependant")
        self._await_pages("P", "dependant")

    def worked_on(self):
        """The `fallback` agent works on it for a while, and does not mend it."""
        self._environment.agent_busy.write_text(f"{self._outage.key}\n")
        self._set_down(self._sensor)
        self._await_agent()
        self._await_state("working")
        self.finishing.wait(self._random.uniform(0, 5))
        self._environment.agent_busy.write_text("")
        self._await_state("open")
        self._await_pages("P")

    def timed_out(self):
        """Its agent hangs. Only that can have the pager told, since its `after` is a day."""
        self._set_down(self._sensor)
        self._await_pages("P")

    def acknowledged(self):
        """A person takes it before anyone is told, and again after the page. One is undone, one runs out."""
        outage = self._outage
        undo, run_out = ("ack", self._sensor, "--undo"), ("ack", self._sensor, "--for", "1s")
        self._take_down_muted(self._sensor)
        self._command("ack", self._sensor)
        self._command("unmute", self._sensor)
        self._await_report(self._sensor)
        self._await_state("acknowledged")
        time.sleep(2 * AFTER_SECONDS)
        outage.acknowledged_until = time.time()
        is_undone_first = self._random.random() < 0.5
        outage.retried_acknowledgements += self._command(*undo if is_undone_first else run_out)
        self._await_pages("P")
        self._await_agent()
        if not is_undone_first:
            self._command("ack", self._sensor)
        outage.retried_acknowledgements += self._command(*run_out if is_undone_first else undo)
        self._await_pages("PP")

    def resolved(self):
        """A person resolves it, and it must stay resolved although its sensor is still down."""
        self._set_down(self._sensor)
        self._await_pages("P")
        self._command("resolve", self._sensor, unless=lambda: "H" in self._pages())
        self._await_pages("PH")
        self.finishing.wait(self._random.uniform(0, 5))

    def returning(self):
        """It returns after its end was told, which pages again, and once more, which does not."""
        self._set_down(self._sensor)
        self._await_pages("P")
        self._recover()
        self._await_pages("PR")
        self._set_down(self._sensor)
        self._await_pages("PRP")
        self._recover()
        self._set_down(self._sensor)
        self._await_route(self._sensor)

    def removed(self):
        """Its sensor is removed while it is down. Every other time it is first only out of the config."""
        environment = self._environment
        self._set_down(self._sensor)
        environment.edit_config(has_removable=True)
        self._await_pages("P")
        if len(self.history) % 2 == 0:
            environment.edit_config(has_removable=False)
            self._await("the minute to pass", lambda: "U" in self._pages() or self.finishing.is_set())

        def is_removed():
            with environment.config_lock:  # `remove` edits the file too.
                succeeded = self._try("remove", self._sensor) is not None
                environment.edit_config(has_removable=False)
            return succeeded or self._open_conditions() == {}

        self._await("`remove` to succeed", is_removed)
        self._await_pages("PU")

    # Steps

    def _set_down(self, *sensors):
        for recovered in set(self._down) - set(sensors):
            self._outage.recoveries.setdefault(recovered, []).append(time.time())
        self._down = sensors
        self._environment.set_down(self._sensor, self._outage.key, *sensors)

    def _recover(self):
        self._set_down()
        self._await("its conditions to clear", lambda: self._open_conditions() == {})

    def _take_both_down(self):
        began = time.monotonic()
        self._set_down("cause", "dependant")
        self._await_route("cause")
        self._await_route("dependant")
        self._outage.cause_was_off = self._environment.sensors_off_until > began

    def _take_down_muted(self, sensor):
        self._command("mute", sensor, "--for", "1h")
        self._set_down(sensor)
        self._await_route(sensor)

    def _await_pages(self, letters, sensor=None):
        self._await(f"the pager to get {letters}", lambda: self._pages(sensor).startswith(letters))

    def _await_report(self, sensor):
        return self._await(f"the {sensor}'s report to be let through", lambda: self._reports(sensor))

    def _await_route(self, sensor):
        def is_routed():
            return (self._open_conditions() or {}).get(sensor) == 0

        self._await(f"the {sensor}'s report to be routed", is_routed)

    def _await_agent(self):
        reports = self._await_report(self._sensor)
        self._await(
            "the agent to start",
            lambda: any(reports.intersection(run.sequences) for run in agent_runs(self._environment)),
        )

    def _await_state(self, state):
        """Kills can use up an agent's runs unseen, so trouble also ends a wait for `working`."""

        def is_listed():
            printed = self._try("incidents", "--json")
            for incident in json.loads(printed)["incidents"] if printed else ():
                if incident["key"] == self._outage.key:
                    self._outage.states.append(incident["state"])
                    return incident["state"] == state or (state == "working" and incident["trouble"])
            return False

        self._await(f"`incidents` to list it as {state}", is_listed)

    def _command(self, *words, unless=lambda: False):
        """Repeat a command until it succeeds, and return how often it failed."""
        self._outage.awaits = f"`{' '.join(words)}` to succeed"
        failures = 0
        while self._try(*words) is None and not unless():
            failures += 1
            self._pause()
        return failures

    def _await(self, what, check):
        self._outage.awaits = what
        while not (result := check()):
            self._pause()
        return result

    def _pause(self):
        if self.stopping.wait(0.2):
            raise _Abandoned

    # What the runtime shows

    def _try(self, *words):
        """What a command printed, or None if it failed."""
        with suppress(AssertionError, subprocess.TimeoutExpired):
            return self._environment.call(*words)
        return None

    def _pages(self, sensor=None):
        return pages_of(self._pager.signals(), sensor or self._sensor, self._outage)

    def _reports(self, sensor):
        """The sequences of the sensor's signals that are withheld from nobody."""
        with suppress(*DATABASE_ERRORS):
            rows = self._environment.query(_PASSED_REPORTS.format(key=self._outage.key, sensor=sensor))
            return {sequence for (sequence,) in rows}
        return set()

    def _open_conditions(self):
        """By sensor, whether the outage's first report still waits. None while the journal cannot be read."""
        with suppress(*DATABASE_ERRORS):
            return dict(self._environment.query(_OPEN_CONDITIONS.format(key=self._outage.key)))
        return None
