"""The soak in its short form, and proof that its checks can fail."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli_harness import need
from tests.soak.checks import SOURCES, Evidence, Footprint, findings
from tests.soak.incident_checks import IncidentRow, Outage, RouteRow


def test_a_short_soak_with_every_fault_loses_and_leaks_nothing():
    need(sys.platform == "linux", "Linux")
    argv = [sys.executable, "-m", "tests.soak", "--kills", "3", "--faults", "6", "--calm", "1", "--seed", "3"]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def signal(sequence, source, n):
    common = {"sequence": sequence, "id": f"id-{sequence}", "source": f"/sensor/{source}"}
    if source == "log":
        first = 2 * n - 1
        return common | {
            "type": "sensor.changed",
            "summary": f"ERROR line {first} (x2)",
            "data": {"count": 2},
        }
    return common | {"type": "soak.number", "summary": "a number", "data": {"n": n}}


def sound(**numbers):
    """Three signals of each source, unless its numbers are given. Each consumer gets all, some twice."""
    pairs = [(source, n) for source in SOURCES for n in numbers.get(source, (1, 2, 3))]
    journal = [signal(sequence, *pair) for sequence, pair in enumerate(pairs, 1)]
    return Evidence(
        journal=journal,
        acknowledged={"emit": 3, "inbound": 3, "log": 6},
        delivered={"command": journal[:4] + journal[2:], "webhook": list(journal)},
        webhook_ids=[(1, "a"), (1, "a"), (2, "b")],
        wakes=[{"signals": journal[:10], "more": len(journal) - 10}],
        inbox=journal[10:],
        footprints={"runtime": (Footprint(12, 4, 1, 60_000_000), Footprint(12, 5, 1, 61_000_000))},
    )


def test_sound_evidence_has_no_finding():
    assert findings(sound()) == []


@pytest.mark.parametrize(
    ("numbers", "finding"),
    [
        ({"script": (1, 3)}, "the journal lacks numbers of script: 2"),
        ({"log": (1, 3)}, "the journal lacks numbers of log: 3, 4"),
        ({"emit": (1, 2)}, "the journal lacks numbers of emit: 3"),
        ({"python": ()}, "the journal lacks numbers of python: 1"),
        ({"python": (1, 2, 2, 3)}, "the journal has numbers of python twice: 2"),
        ({"inbound": (1, 3, 2)}, "the journal has the numbers of inbound out of order"),
    ],
)
def test_a_flaw_planted_in_a_source_is_found(numbers, finding):
    assert findings(sound(**numbers)) == [finding]


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (lambda e: e.delivered["webhook"].pop(6), "the webhook delivery never got signals 7"),
        (lambda e: e.delivered["webhook"].reverse(), "the webhook delivery got signals out of order"),
        (
            lambda e: e.delivered["command"].append(e.journal[0] | {"id": "new"}),
            "differ from the journal's: 1",
        ),
        (lambda e: e.webhook_ids.append((2, "c")), "not one to one"),
        (lambda e: e.inbox.pop(), "neither a line nor an inbox entry for signals 15"),
        (lambda e: e.wakes[0].update(more=4), "counted 4 signals, but 5 had no line"),
        (
            lambda e: e.footprints.update(runtime=(Footprint(9, 1, 1, 1), Footprint(10, 1, 1, 1))),
            "descriptors",
        ),
        (lambda e: e.footprints.update(runtime=(Footprint(9, 1, 1, 1), Footprint(9, 1, 1, 10**7))), "memory"),
        (lambda e: e.left_behind.append("sleep 100000"), "left behind: sleep 100000"),
        (lambda e: setattr(e, "errors", "fine\nTask exception was never retrieved\n"), "something died"),
    ],
)
def test_a_flaw_planted_in_the_rest_is_found(plant, finding):
    plant(evidence := sound())
    (found,) = findings(evidence)
    assert finding in found


def sound_with_outage():
    """Signals 16 to 21 are an outage that the dependant outlasts, and that the pager hears of twice."""
    evidence = sound()
    steps = [
        ("cause", "condition.met", 16, "pass"),
        ("dependant", "condition.met", 17, "counted"),
        ("cause", "condition.cleared", 16, "pass"),
        ("dependant", "condition.met", 17, "pass"),
        ("dependant", "condition.cleared", 17, "pass"),
    ]
    for sequence, (sensor, kind, incident, route) in enumerate(steps, 16):
        report = {"sequence": sequence, "source": f"/sensor/{sensor}", "type": kind, "data": {"outage": 1}}
        evidence.journal.append(report)
        evidence.routes.append(RouteRow(sequence, incident, route))
        for signals in evidence.delivered.values() if route == "pass" else ():
            signals.append(report)
    ending = {
        "sequence": 21,
        "source": "/sensor/dependant",
        "type": "incident.ended",
        "data": {"incident": 17},
    }
    evidence.journal.append(ending)
    page = evidence.journal[18] | {"sequence": 23, "data": {"outage": 1, "incident": 17}}
    evidence.paged = [page, page, ending]
    evidence.incidents = [IncidentRow(16, "cause", "condition", "", False)]
    evidence.incidents.append(IncidentRow(17, "dependant", "condition", "", False))
    evidence.outages = [Outage(1, "outlasting")]
    return evidence


def test_a_sound_outage_has_no_finding():
    assert findings(sound_with_outage()) == []


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (lambda e: e.inbox.append(e.journal[16]), "the listener got signal 17, which was counted"),
        (lambda e: e.delivered["webhook"].pop(-2), "the webhook got 'ww', not w+T"),
        (lambda e: setattr(e.outages[0], "awaits", "the pager"), "waited in vain for the pager"),
        (lambda e: e.paged.pop(), "1 escalations and 0 endings of incident 17"),
        (
            lambda e: e.paged.append(e.paged[0] | {"sequence": 24}),
            "2 escalations and 1 endings of incident 17",
        ),
        (lambda e: e.paged.append(e.journal[20] | {"sequence": 22}), "1 escalations and 2 endings"),
        (lambda e: e.incidents.pop(0), "the incidents table lacks IncidentRow(id=16"),
        (lambda e: e.incidents.append(e.incidents[0]._replace(id=5)), "do not explain IncidentRow(id=5"),
        (lambda e: e.routes.pop(), "signal 20 is not filed under its incident 17"),
        (lambda e: e.routes.append(RouteRow(1, 0, "await_poll")), "signal 1 still waits"),
        (lambda e: e.journal[6].update(attention="wake"), "the change 7 is not filed"),
    ],
)
def test_a_flaw_planted_in_an_outage_is_found(plant, finding):
    plant(evidence := sound_with_outage())
    assert any(finding in found for found in findings(evidence))
