"""A shared budget: whatever the noise, failures and restarts, the ceilings hold and news is heard in time."""

import random
from bisect import bisect_left
from contextlib import closing
from math import inf

import pytest

from sensorium import Condition, Signal, Value
from sensorium.config.stores import open_store
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.retrying import RetryingConsumer
from sensorium.consumers.rules.selection import NotDue, Room, Subscription
from sensorium.deliveries.contract import Unreachable
from sensorium.model.durations import DAY, HOUR
from sensorium.model.filters import Envelope, Filter
from sensorium.model.governor_settings import GovernorSettings
from sensorium.model.receipts import Role
from sensorium.model.signals import CHANGED, MET
from sensorium.pipeline.gate.settings import GateSettings
from sensorium.replay.simulation import Replay
from sensorium.testing import ManualClock

BUDGET = GovernorSettings()
SUBSCRIPTIONS = {
    "listener": Subscription(Filter("c"), BUDGET),
    "model": Subscription(Filter("c", acts=True), BUDGET, room=Room(100), gather=20, acts=True),
    "program": Subscription(Filter("c", acts=True), BUDGET, batch=100, acts=True),
}


def replayed(runs, **settings):
    replay = Replay(lambda name: GateSettings(**settings.get(name, {})), BUDGET)
    return list(replay.wakes(sorted(runs, key=lambda run: run[0])))


def first_told(wakes, sensor):
    return next(wake.time for wake in wakes if any(each.sensor == sensor for each in wake.signals))


@pytest.mark.parametrize("hour", [0.3, 7, 23.9, 30])
def test_an_alarm_is_not_kept_waiting_by_a_value_that_differs_at_every_poll(hour):
    noise = [(time, "load", [Value(time)]) for time in range(0, 31 * 3600, 30)]
    wakes = replayed([*noise, (hour * HOUR + 1, "disk", [Condition(True, "disk full")])])
    assert first_told(wakes, "disk") - hour * HOUR <= 120
    assert sum(wake.time < DAY for wake in wakes) <= 200


@pytest.mark.parametrize(("settings", "told_at"), [({}, 120), ({"once": True}, 31)])
def test_what_was_asked_for_skips_the_cooldown_and_the_window(settings, told_at):
    others = [(time, f"s{time}", [Signal("job.done")]) for time in (0, 15, 30)]
    wakes = replayed([*others, (31, "build", [Condition(True, "built")])], build=settings)
    assert first_told(wakes, "build") == told_at


def test_what_was_asked_for_counts_towards_the_hour():
    runs = [(n, f"s{n}", [Condition(True, "done")]) for n in range(40)]
    wakes = replayed(runs, **{f"s{n}": {"once": True} for n in range(40)})
    assert sum(wake.time < HOUR for wake in wakes) == 30


class Simulation:
    """One consumer on a real journal, with no event loop. Its receiver is down during `outage`."""

    def __init__(self, journal, kind, outage):
        self.journal = journal
        self.kind = kind
        self.outage = outage
        self.clock = ManualClock(0)
        self.charged = []
        self.retried = []
        self.told = {}
        self.restart()

    def restart(self):
        made, role = (
            (Consumer, Role.LISTENER) if self.kind == "listener" else (RetryingConsumer, Role.DELIVERY)
        )
        options = {} if made is Consumer else {"each": False}
        self.consumer = made(self.journal, self.clock, role, lambda: SUBSCRIPTIONS[self.kind], **options)
        self.consumer.join()

    def run_until(self, end):
        while True:
            found = self.consumer.look()
            now = self.clock.now()
            if not isinstance(found, NotDue):
                self.send(found, now)
                continue
            self.clock.shift(max(min(found.until or inf, end) - now, 1e-6))
            if (found.until or inf) > end:
                return

    def send(self, pending, now):
        consumer = self.consumer
        if self.kind == "listener":
            consumer.spend(pending)
            consumer.accept(pending)
        (self.charged if consumer.join().wakes > len(self.charged) else self.retried).append(now)
        if self.outage[0] <= now < self.outage[1]:
            consumer.failed(pending, Unreachable("away", costly=True))
            return
        if self.kind != "listener":
            consumer.succeeded(pending)
        for signal in pending.wake.signals:
            self.told.setdefault(signal.subject, now)


def random_day(rng):
    """Signals by time, and for some keys the time at which they came and the longest that they may wait."""
    signals = {}
    promises = {}

    def add(time, sensor, signal_type, key):
        signal = Signal(signal_type, None, key, key, source=f"/sensor/{sensor}")
        signals.setdefault(time, []).append(Envelope(signal))

    for n in range(rng.choice([1, 5, 20])):
        start = 120 * rng.randrange(rng.choice([1, 30, 400]))
        for time in range(start, 30 * 3600, 120 * rng.choice([1, 3, 10])):
            add(time, f"noisy{n}", CHANGED, f"usual{n}")
        add(time := rng.randrange(start, 29 * 3600), f"noisy{n}", CHANGED, f"new{n}")
        promises[f"new{n}"] = time, 1200
    for n in range(8):
        add(time := rng.randrange(29 * 3600), f"quiet{n}", MET, f"alarm{n}")
        promises[f"alarm{n}"] = time, 120
    return signals, promises


def most_in(times, span):
    return max((bisect_left(times, time + span - 0.01) - at for at, time in enumerate(times)), default=0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SUBSCRIPTIONS)
def test_ceilings_and_delays_hold_through_noise_failures_and_restarts(tmp_path, kind, seed):
    rng = random.Random(f"{kind} {seed}")
    signals, promises = random_day(rng)
    down = rng.randrange(20 * 3600)
    outage = (inf, inf) if kind == "listener" else (down, down + rng.choice([60, HOUR, 9 * HOUR]))
    with closing(open_store(None, tmp_path, None)) as journal:
        simulation = Simulation(journal, kind, outage)
        for time in sorted(signals):
            simulation.run_until(time)
            journal.signals.append(signals[time], time)
            if rng.random() < 0.02:
                simulation.restart()
        simulation.run_until(31 * HOUR)

    charged = simulation.charged
    retried = simulation.retried
    for times, most, span in [(charged, 1, 15), (charged, 3, 120), (charged, 30, HOUR), (charged, 200, DAY)]:
        assert most_in(times, span) <= most
    assert most_in(retried, HOUR) <= 20 and most_in(retried, DAY) <= 100
    runs = sorted(charged + retried)
    if kind != "listener":
        failed = [time for time in runs if outage[0] <= time < outage[1]]
        assert not failed or runs[bisect_left(runs, outage[1])] - outage[1] <= 900
    for key, (came, longest) in promises.items():
        if kind == "program" and key.startswith("new"):
            continue  # A program gets it behind all that its sensor said before.
        if came + longest < outage[0] or came > outage[1] + 900:
            assert simulation.told[key] - came <= longest + 0.01, key
        elif kind != "program":
            assert simulation.told[key] <= max(came, outage[1]) + 900 + longest, key
