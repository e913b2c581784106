"""Judges how a soak's outages were told, and whether the incident tables agree with the journal's signals."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

OUTAGE_SOURCES = ("/sensor/cause", "/sensor/dependant")

_OPENING = {"condition.met": "condition", "sensor.failed": "failure"}
_ENDING = {"condition.cleared": "condition", "sensor.recovered": "failure"}
_WITHHELD = ("counted", "muted", "unannounced")
_TOLD = {
    "shared": {"cause": "T", "dependant": "w+"},
    "outlasting": {"cause": "T", "dependant": "w+T"},
    "muted": {"cause": "", "dependant": "w+T"},
}
"""By kind of outage and by sensor, a pattern for its reports in the journal: w is withheld, and T told."""


@dataclass
class Outage:
    """One outage that the soak brought about."""

    number: int
    kind: str
    awaits: str = ""
    """What has not happened yet. It is empty once the outage is over."""
    cause_was_off: bool = False
    """The config may have lacked the cause while the dependant's report waited. Then it hides nothing."""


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


def reports_of(signals, sensor, outage):
    """The sequences of the signals that say that this sensor is down in this outage."""
    return {
        signal["sequence"]
        for signal in signals
        if (signal["source"], signal["type"]) == (f"/sensor/{sensor}", "condition.met")
        and signal["data"].get("outage") == outage.number
        and not is_escalation(signal)
    }


def check_outages(evidence):
    for outage in evidence.outages:
        name = f"outage {outage.number} ({outage.kind})"
        if outage.awaits:
            yield f"{name} waited in vain for {outage.awaits}"
            continue
        for sensor, expected in _TOLD[outage.kind].items():
            reports = sorted(reports_of(evidence.journal, sensor, outage))
            for delivery, signals in evidence.delivered.items():
                got = reports_of(signals, sensor, outage)
                told = "".join("T" if report in got else "w" for report in reports)
                is_excused = outage.cause_was_off and sensor == "dependant" and re.fullmatch("w*T", told)
                if not (is_excused or re.fullmatch(expected, told)):
                    yield f"{name}: of the {sensor}'s {reports}, the {delivery} got {told!r}, not {expected}"


def check_withheld(evidence):
    withheld = {row.sequence: row.route for row in evidence.routes if row.route in _WITHHELD}
    consumers = evidence.delivered | {"pager": evidence.paged, "listener": evidence.listened()}
    for name, signals in consumers.items():
        for sequence in sorted(withheld.keys() & {signal["sequence"] for signal in signals}):
            yield f"the {name} got signal {sequence}, which was {withheld[sequence]}"


def check_escalations(evidence):
    """A repeat has the sequence of its first copy, so it does not count here."""
    escalations, endings = defaultdict(set), defaultdict(set)
    for signal in evidence.paged:
        if signal["type"] == "incident.ended":
            endings[signal["data"]["incident"]].add(signal["sequence"])
        elif signal["source"] in OUTAGE_SOURCES:
            escalations[signal["data"].get("incident", 0)].add(signal["sequence"])
    still_open = {row.id for row in evidence.incidents if row.is_open}
    for incident in sorted(escalations.keys() | endings.keys()):
        counts = len(escalations[incident]), len(endings[incident])
        if counts != (1, incident not in still_open):
            yield f"the pager got {counts[0]} escalations and {counts[1]} endings of incident {incident}"


def check_tables(evidence):
    expected, incident_of = _derive_states(evidence.journal)
    stored = {row for row in evidence.incidents if row.kind != "change"}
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
    """The incidents of conditions and failures, and by sequence the incident of each of their signals."""
    incidents, open_ids, incident_of = {}, {}, {}
    for signal in filterfalse(is_escalation, journal):
        sequence, kind = signal["sequence"], (_OPENING | _ENDING).get(signal["type"])
        identity = signal["source"].rpartition("/")[2], kind, signal.get("subject") or ""
        if signal["type"] in _OPENING:
            incident_of[sequence] = first = open_ids.setdefault(identity, sequence)
            incidents[first] = IncidentRow(first, *identity, is_open=True)
        elif first := open_ids.pop(identity, None):
            incident_of[sequence] = first
            incidents[first] = IncidentRow(first, *identity, is_open=False)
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
