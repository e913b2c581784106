"""Judges how a soak's outages were told, and whether the incident tables agree with the journal's signals."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

RETURN_SECONDS = 600
"""The end of a problem that has returned is told once it has stayed away for this long."""
MAX_AGENT_RUNS = 3

_OPENING = {"condition.met": "condition", "sensor.failed": "failure"}
_ENDING = {"condition.cleared": "condition", "sensor.recovered": "failure"}
_WITHHELD = ("counted", "muted", "unannounced")
_RESOLUTION_LETTERS = {"recovered": "R", "person": "H", "unwatched": "U"}


class Expected(NamedTuple):
    """Patterns for what consumers get of one sensor in one outage. Repeats of a signal do not count."""

    reports: str
    """For a delivery without `after`, a letter for each report in the journal: w is withheld, and T told."""
    pages: str
    """For the pager: P is a page, and an ending is R (recovered), H (by a person's hand) or U (unwatched)."""


_PERHAPS_PAGED = "(P?R)?"
"""A kill may cut a page off before it arrives. The runtime cannot know that, so it sends the ending."""
_EXPECTED = {
    "shared": {"cause": Expected("T", _PERHAPS_PAGED), "dependant": Expected("w+", _PERHAPS_PAGED)},
    "lasting": {"cause": Expected("T", "PR"), "dependant": Expected("w+", _PERHAPS_PAGED)},
    "outlasting": {"cause": Expected("T", _PERHAPS_PAGED), "dependant": Expected("w+T", "PR")},
    "muted": {"cause": Expected("", ""), "dependant": Expected("w+T", "PR")},
    "worked_on": {"worked_on": Expected("T", "PR")},
    "timed_out": {"timed_out": Expected("T", "PR")},
    "acknowledged": {"acknowledged": Expected("w+T", "PPR")},
    "resolved": {"resolved": Expected("T", "PH")},
    "returning": {"returning": Expected("TTT", "PRPR?")},  # `unended` says when the last R is due.
    "removed": {"removed": Expected("[Tw]?", "PU")},  # `remove` cancels what is still pending.
}
"""By kind of outage, and by sensor."""


@dataclass
class Outage:
    """One outage that the soak brought about. Its times are those of the wall clock."""

    number: int
    kind: str
    awaits: str = "its first step"
    """What has not happened yet. It is empty once the outage is over."""
    recoveries: dict = field(default_factory=dict)
    """By sensor, the times at which it really became well."""
    over_at: float = 0.0
    """When the runtime was seen to know of its end."""
    acknowledged_until: float = 0.0
    """A person had it from before anyone could be told, and at least until then."""
    retried_acknowledgements: int = 0
    """An `ack` that failed may have been stored all the same, and then runs out and pages once more."""
    cause_was_off: bool = False
    """The config may have lacked the cause while the dependant's report waited. Then it hides nothing."""
    states: list = field(default_factory=list)
    """The states in which `sensorium incidents` was seen to list it."""

    @property
    def key(self):
        """A key of its own makes it an incident of its own."""
        return f"outage-{self.number}"


class AgentRun(NamedTuple):
    started: float
    sequences: list
    has_alarm: bool = True
    """Its prompt tells of something that is or was down, and not only of recoveries."""


class IncidentRow(NamedTuple):
    id: int
    sensor: str
    kind: str
    key: str
    is_open: bool


class RouteRow(NamedTuple):
    sequence: int
    incident: int
    route: str


def is_escalation(signal):
    return signal["type"] in _OPENING and "incident" in signal["data"]


def signals_of(signals, sensor, outage):
    """The first copy of each signal about this sensor in this outage, in the order in which they came."""
    key = outage.key
    about = (each for each in signals if each.get("subject") == key and _sensor(each) == sensor)
    return list({each["sequence"]: each for each in about}.values())


def reports_of(signals, sensor, outage):
    """The sequences of the signals that say that this sensor is down in this outage."""
    reports = filterfalse(is_escalation, signals_of(signals, sensor, outage))
    return {signal["sequence"] for signal in reports if signal["type"] == "condition.met"}


def pages_of(paged, sensor, outage):
    """What the pager got of this sensor in this outage, in the letters of `Expected.pages`."""
    return "".join(map(_letter, signals_of(paged, sensor, outage)))


def unended(paged, outages, now):
    """The incidents of outages whose last word to the pager is a page, although their ending is due."""
    last = {each["data"].get("incident"): each for each in sorted(paged, key=lambda each: each["sequence"])}
    due = {
        outage.key
        for outage in outages
        if not outage.awaits and (outage.kind != "returning" or outage.over_at + RETURN_SECONDS < now)
    }
    return [incident for incident, each in last.items() if is_escalation(each) and each.get("subject") in due]


def check_outages(evidence):
    for outage in evidence.outages:
        name = f"outage {outage.number} ({outage.kind})"
        if outage.awaits:
            yield f"{name} waited in vain for {outage.awaits}"
            continue
        for sensor in _EXPECTED[outage.kind]:
            for check in (_check_reports, _check_pages, _check_recoveries, _check_agents):
                for finding in check(evidence, sensor, outage):
                    yield f"{name}, sensor {sensor}: {finding}"


def _check_reports(evidence, sensor, outage):
    expected = _EXPECTED[outage.kind][sensor].reports
    reports = sorted(reports_of(evidence.journal, sensor, outage))
    for delivery, signals in evidence.delivered.items():
        got = reports_of(signals, sensor, outage)
        told = "".join("T" if report in got else "w" for report in reports)
        is_excused = outage.cause_was_off and sensor == "dependant" and re.fullmatch("w*T", told)
        if not (is_excused or re.fullmatch(expected, told)):
            yield f"of the reports {reports}, the {delivery} got {told!r}, not {expected}"


def _check_pages(evidence, sensor, outage):
    expected = "P?" * outage.retried_acknowledgements + _EXPECTED[outage.kind][sensor].pages
    if not re.fullmatch(expected, got := pages_of(evidence.paged, sensor, outage)):
        yield f"the pager got {got!r}, not {expected}"
    paged = signals_of(evidence.paged, sensor, outage)
    if paged and not any(map(is_escalation, signals_of(evidence.journal + paged, sensor, outage))):
        yield "the pager got the ending of what was never escalated"
    if len(incidents := {signal["data"].get("incident") for signal in paged}) > 1:
        yield f"the pager got it as {len(incidents)} incidents"
    if any(evidence.arrivals[signal["sequence"]] < outage.acknowledged_until for signal in paged):
        yield "the pager was told while it was acknowledged"


def _check_recoveries(evidence, sensor, outage):
    """Each recovery that is told has a real one before it."""
    real = outage.recoveries.get(sensor, [])
    lasting = real[:1] + [time + RETURN_SECONDS for time in real[1:][-1:]]
    for name, signals, earliest in [
        ("webhook", evidence.delivered["webhook"], real),
        ("pager", evidence.paged, lasting),
    ]:
        told = filter(_is_recovery, signals_of(signals, sensor, outage))
        for index, sequence in enumerate(signal["sequence"] for signal in told):
            if index >= len(earliest) or evidence.arrivals[sequence] < earliest[index]:
                yield f"the {name} got signal {sequence}, a recovery that had not happened or not lasted"


def _check_agents(evidence, sensor, outage):
    reports = reports_of(evidence.journal, sensor, outage)
    runs = [run for run in evidence.agent_runs if reports.intersection(run.sequences)]
    if len(runs) > MAX_AGENT_RUNS:
        yield f"an agent ran {len(runs)} times"
    if any(run.started < outage.acknowledged_until for run in runs):
        yield "an agent started while it was acknowledged"


def check_agent_runs(evidence):
    for run in evidence.agent_runs:
        if not run.has_alarm:
            yield f"an agent was started for signals {run.sequences}, which only inform"


def check_withheld(evidence):
    withheld = {row.sequence: row.route for row in evidence.routes if row.route in _WITHHELD}
    consumers = evidence.delivered | {"pager": evidence.paged, "listener": evidence.listened()}
    got = {name: {signal["sequence"] for signal in signals} for name, signals in consumers.items()}
    got["agent"] = {sequence for run in evidence.agent_runs for sequence in run.sequences}
    for name, sequences in got.items():
        for sequence in sorted(withheld.keys() & sequences):
            yield f"the {name} got signal {sequence}, which was {withheld[sequence]}"


def check_endings(evidence):
    """Whoever was paged hears the end: of an outage, and of anything else, such as a sensor's failure."""
    for incident in unended(evidence.paged, evidence.outages, evidence.finished_at):
        yield f"the pager never heard the end of incident {incident}"
    keys = {outage.key for outage in evidence.outages}
    others = defaultdict(dict)
    for signal in evidence.paged:
        if signal.get("subject") not in keys:
            others[signal["data"].get("incident")][signal["sequence"]] = _letter(signal)
    still_open = {row.id for row in evidence.incidents if row.is_open}
    for incident, letters in others.items():
        expected = "P" if incident in still_open else "PR"
        if (got := "".join(letters.values())) != expected:
            yield f"of incident {incident}, which is no outage, the pager got {got!r}, not {expected}"
    over = {outage.key for outage in evidence.outages if not outage.awaits}
    for listed in evidence.unresolved:
        if listed["key"] in over:
            yield f"`sensorium incidents` still lists {listed['key']} as {listed['state']}"


def check_tables(evidence):
    # `remove` erases a sensor's part of these tables.
    expected, incident_of = _derive_states(each for each in evidence.journal if _sensor(each) != "removed")
    stored = {row for row in evidence.incidents if row.kind != "change" and row.sensor != "removed"}
    for row in sorted(expected - stored):
        yield f"the incidents table lacks {row}"
    for row in sorted(stored - expected):
        yield f"the journal's signals do not explain {row}"
    routes = {row.sequence: row for row in evidence.routes}
    for sequence, incident in incident_of.items():
        if sequence not in routes or routes[sequence].incident != incident:
            yield f"signal {sequence} is not filed under its incident {incident}"
    if not any(outage.awaits for outage in evidence.outages):
        for row in evidence.routes:
            if row.route.startswith("await"):
                yield f"signal {row.sequence} still waits: {row.route}"
    yield from _check_changes(evidence, routes)


def _derive_states(journal):
    """The incidents of conditions and failures, and by sequence the incident of each of their signals.

    A key has one incident, since what returns in a soak does so within `RETURN_SECONDS`.
    """
    incidents, incident_of = {}, {}
    for signal in filterfalse(is_escalation, journal):
        sequence, kind = signal["sequence"], (_OPENING | _ENDING).get(signal["type"])
        identity = _sensor(signal), kind, signal.get("subject") or ""
        if signal["type"] in _OPENING or identity in incidents:
            incident_of[sequence] = first = incidents[identity].id if identity in incidents else sequence
            incidents[identity] = IncidentRow(first, *identity, is_open=signal["type"] in _OPENING)
    return set(incidents.values()), incident_of


def _check_changes(evidence, routes):
    """Each waking change belongs to an incident of its own sensor and key."""
    identities = {row.id: (f"/sensor/{row.sensor}", row.kind, row.key) for row in evidence.incidents}
    for signal in evidence.journal:
        if signal["type"] == "sensor.changed" and signal.get("attention") == "wake":
            route = routes.get(signal["sequence"])
            expected = signal["source"], "change", signal.get("subject") or ""
            if not route or identities.get(route.incident) != expected:
                yield f"the change {signal['sequence']} is not filed under an incident of its sensor and key"


def _sensor(signal):
    return signal["source"].rpartition("/")[2]


def _letter(signal):
    return "P" if is_escalation(signal) else _RESOLUTION_LETTERS.get(signal["data"].get("resolution"), "?")


def _is_recovery(signal):
    is_cleared = signal["type"] == "condition.cleared" and "end_reason" not in signal["data"]
    return is_cleared or _letter(signal) == "R"
