"""Judges what a soak left behind. Each check yields its findings, and a sound run has none."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tests.soak import incident_checks

SOURCES = ("script", "python", "log", "emit", "inbound")


class Footprint(NamedTuple):
    """What a process holds."""

    descriptors: int
    threads: int
    children: int
    memory: int


ALLOWED_GROWTH = Footprint(descriptors=0, threads=6, children=0, memory=6_000_000)
"""What a process may gain in the calm. Pools keep idle threads, and SQLite's cache grows to 2 MB."""


@dataclass
class Evidence:
    """All that the checks read."""

    journal: list = field(default_factory=list)
    acknowledged: dict = field(default_factory=dict)
    """By source, the highest number that its sender was told is safe."""
    delivered: dict = field(default_factory=dict)
    """By delivery, the signals in the order in which they came."""
    webhook_ids: list = field(default_factory=list)
    """Pairs of a sequence and the `webhook-id` under which it came."""
    wakes: list = field(default_factory=list)
    inbox: list = field(default_factory=list)
    footprints: dict = field(default_factory=dict)
    """By process, its `Footprint` early and late in the calm."""
    left_behind: list = field(default_factory=list)
    errors: str = ""
    integrity: str = "ok"
    outages: list = field(default_factory=list)
    paged: list = field(default_factory=list)
    """The signals that the `after` deliveries got."""
    arrivals: dict = field(default_factory=dict)
    """By sequence, when a signal first reached the webhook or the pager."""
    agent_runs: list = field(default_factory=list)
    unresolved: list = field(default_factory=list)
    """What `sensorium incidents` listed at the end."""
    finished_at: float = 0.0
    """When the last wait for the pager began. Endings that were due by then must have come."""
    incidents: list = field(default_factory=list)
    routes: list = field(default_factory=list)

    def listened(self):
        """The signals that the listener got as a line or has in its inbox."""
        return [signal for wake in self.wakes for signal in wake["signals"]] + self.inbox


def findings(evidence):
    checks = (
        *(_sources, _deliveries, _repeats, _listener, _leaks, _health),
        incident_checks.check_outages,
        incident_checks.check_agent_runs,
        incident_checks.check_withheld,
        incident_checks.check_endings,
        incident_checks.check_tables,
    )
    return [finding for check in checks for finding in check(evidence)]


def growth(early, late):
    for what, before, after, allowed in zip(Footprint._fields, early, late, ALLOWED_GROWTH, strict=True):
        if after > before + allowed:
            yield f"{what}: {before:,}, then {after:,}"


def source_of(signal):
    return signal["source"].rpartition("/")[2]


def numbers_in(signal):
    """A log's signal folds lines: it shows the first, and counts them."""
    if signal["type"] == "sensor.changed" and source_of(signal) == "log":
        first = int(re.search(r"\d+", signal["summary"])[0])
        return range(first, first + signal["data"]["count"])
    return [signal["data"]["n"]] if source_of(signal) in SOURCES and "n" in signal["data"] else []


def numbers_by_source(signals):
    numbers = {source: [] for source in SOURCES}
    for signal in filter(numbers_in, signals):
        numbers[source_of(signal)] += numbers_in(signal)
    return numbers


def _sources(evidence):
    if [signal["sequence"] for signal in evidence.journal] != list(range(1, len(evidence.journal) + 1)):
        yield "the journal's sequences are not 1, 2, 3 and so on"
    for source, numbers in numbers_by_source(evidence.journal).items():
        last = max(1, evidence.acknowledged.get(source, 0), *numbers)
        if lost := set(range(1, last + 1)) - set(numbers):
            yield f"the journal lacks numbers of {source}: {_some(lost)}"
        if twice := [n for n, times in Counter(numbers).items() if times > 1]:
            yield f"the journal has numbers of {source} twice: {_some(twice)}"
        if numbers != sorted(numbers):
            yield f"the journal has the numbers of {source} out of order"


def _deliveries(evidence):
    for name, signals in evidence.delivered.items():
        firsts = {signal["sequence"]: signal["source"] for signal in signals}
        if lost := _owed(evidence) - set(firsts):
            yield f"the {name} delivery never got signals {_some(lost)}"
        # The order is each source's, since a signal that is held keeps no other source waiting for long.
        by_source = pairwise(sorted(firsts, key=firsts.get))
        if late := [b for a, b in by_source if firsts[a] == firsts[b] and b < a]:
            yield f"the {name} delivery got signals out of order: {_some(late)}"


def _repeats(evidence):
    """Every copy is the journal's signal, id and all."""
    stored = {signal["sequence"]: signal for signal in evidence.journal}
    listened = [signal for signal in evidence.listened() if numbers_in(signal)]
    for name, signals in (evidence.delivered | {"listener": listened}).items():
        if odd := {each["sequence"] for each in signals if each != stored.get(each["sequence"])}:
            yield f"the {name} got signals that differ from the journal's: {_some(odd)}"
    pairs = set(evidence.webhook_ids)
    if not len(pairs) == len(dict(pairs)) == len({webhook_id for _, webhook_id in pairs}):
        yield "signals and their webhook-id headers are not one to one"


def _listener(evidence):
    if lost := _owed(evidence) - {signal["sequence"] for signal in evidence.listened()}:
        yield f"the listener has neither a line nor an inbox entry for signals {_some(lost)}"
    counted = sum(wake["more"] for wake in evidence.wakes)
    if counted < (waiting := sum(1 for signal in evidence.inbox if numbers_in(signal))):
        yield f"the listener's wakes counted {counted} signals, but {waiting} had no line"


def _leaks(evidence):
    for name, (early, late) in evidence.footprints.items():
        for grown in growth(early, late):
            yield f"the {name} leaks {grown}"
    for command in evidence.left_behind:
        yield f"a process was left behind: {command}"


def _health(evidence):
    if evidence.integrity != "ok":
        yield f"the journal is damaged: {evidence.integrity}"
    if found := re.search(
        r"^.*(Traceback|never retrieved|was destroyed|broke off)(.*\n?){1,40}", evidence.errors, re.M
    ):
        yield f"something died:\n{found[0]}"
    for signal in evidence.journal:
        if signal["type"] == "sensor.failed" and source_of(signal) in SOURCES:
            yield f"the {source_of(signal)} sensor failed: {signal['summary']}"


def _owed(evidence):
    return {signal["sequence"] for signal in evidence.journal if numbers_in(signal)}


def _some(numbers):
    return ", ".join(map(str, sorted(numbers)[:10])) + (
        f" ({len(numbers)} in all)" if len(numbers) > 10 else ""
    )
