"""The soak in its short form, and proof that its checks can fail."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli_harness import need
from tests.soak.checks import SOURCES, Evidence, Footprint, findings
from tests.soak.incident_checks import AgentRun, IncidentRow, Outage, RouteRow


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


def store(evidence, sensor, kind, **data):
    """Add a signal of outage 1 to the journal. It arrives at the time that is its sequence."""
    sequence = len(evidence.journal) + 1
    common = {"sequence": sequence, "source": f"/sensor/{sensor}", "subject": "outage-1"}
    evidence.journal.append(common | {"type": kind, "data": data})
    evidence.arrivals[sequence] = sequence
    return evidence.journal[-1]


def sound_outage(kind, *steps):
    """Evidence with one outage, whose signals begin at 16.

    A step is a sensor and one of: its report's route, "cleared", "page", or the resolution of an ending.
    The pager gets each of its signals twice.
    """
    evidence = sound()
    evidence.outages = [outage := Outage(1, kind, awaits="")]
    incidents = {}
    for sensor, what in map(str.split, steps):
        sequence = len(evidence.journal) + 1
        incident = incidents.setdefault(sensor, sequence)
        if what == "page":
            evidence.paged += [store(evidence, sensor, "condition.met", incident=incident)] * 2
        elif what in ("recovered", "person", "unwatched"):
            ending = store(evidence, sensor, "incident.ended", incident=incident, resolution=what)
            evidence.paged += [ending] * 2
        else:
            report = store(evidence, sensor, "condition.cleared" if what == "cleared" else "condition.met")
            evidence.routes.append(RouteRow(sequence, incident, "pass" if what == "cleared" else what))
            for signals in evidence.delivered.values() if what in ("pass", "cleared") else ():
                signals.append(report)
            if what == "cleared":
                outage.recoveries.setdefault(sensor, []).append(sequence)
    evidence.incidents = [
        IncidentRow(n, name, "condition", outage.key, False) for name, n in incidents.items()
    ]
    outage.over_at = evidence.finished_at = len(evidence.journal)
    return evidence


def of_one_sensor(kind, steps):
    return sound_outage(kind, *(f"{kind} {step}" for step in steps.split()))


def outlasting():
    return sound_outage(
        "outlasting",
        *("cause pass", "dependant counted", "cause cleared"),  # 16 to 18
        *("dependant pass", "dependant page", "dependant cleared", "dependant recovered"),  # 19 to 22
    )


def acknowledged():
    evidence = of_one_sensor("acknowledged", "muted pass page page cleared recovered")
    evidence.outages[0].acknowledged_until = 17.5
    evidence.agent_runs = [AgentRun(18, [17])] * 3
    return evidence


def returning():
    return of_one_sensor("returning", "pass page cleared recovered pass page cleared pass cleared")


def end_again(evidence, arrival):
    """Tell the end of what returned. It last recovered at 24."""
    evidence.paged.append(store(evidence, "returning", "incident.ended", incident=16, resolution="recovered"))
    evidence.arrivals[25] = evidence.finished_at = arrival


def test_sound_outages_have_no_finding():
    end_again(ended_again := returning(), 625)
    resolved = of_one_sensor("resolved", "pass page person cleared")
    removed = of_one_sensor("removed", "pass page unwatched")
    for evidence in (outlasting(), acknowledged(), returning(), ended_again, resolved, removed):
        assert findings(evidence) == []


@pytest.mark.parametrize(
    ("kind", "steps", "finding"),
    [
        ("worked_on", "pass cleared", "the pager got '', not PR"),
        ("timed_out", "pass page cleared", "the pager never heard the end of incident 16"),
        ("worked_on", "pass page page cleared recovered", "the pager got 'PPR', not PR"),
        ("worked_on", "pass page cleared recovered recovered", "the pager got 'PRR', not PR"),
        ("worked_on", "pass cleared recovered", "the ending of what was never escalated"),
        ("worked_on", "pass page recovered cleared", "the pager got signal 18, a recovery that had not"),
        ("acknowledged", "muted pass page cleared recovered", "the pager got 'PR', not PPR"),
        ("resolved", "pass page person page cleared", "the pager got 'PHP', not PH"),
        ("removed", "pass page recovered", "the pager got signal 18, a recovery that had not"),
    ],
)
def test_a_flaw_planted_in_the_pages_is_found(kind, steps, finding):
    assert any(finding in found for found in findings(of_one_sensor(kind, steps)))


@pytest.mark.parametrize(
    ("make", "plant", "finding"),
    [
        (
            outlasting,
            lambda e: e.inbox.append(e.journal[16]),
            "the listener got signal 17, which was counted",
        ),
        (outlasting, lambda e: e.delivered["webhook"].pop(-2), "the webhook got 'ww', not w+T"),
        (outlasting, lambda e: setattr(e.outages[0], "awaits", "the pager"), "waited in vain for the pager"),
        (outlasting, lambda e: e.arrivals.update({18: 17}), "the webhook got signal 18, a recovery that"),
        (
            outlasting,
            lambda e: e.paged.append(e.journal[19] | {"subject": ""}),
            "no outage, the pager got 'P'",
        ),
        (outlasting, lambda e: e.unresolved.append({"key": "outage-1", "state": "open"}), "still lists"),
        (outlasting, lambda e: e.incidents.pop(0), "the incidents table lacks IncidentRow(id=16"),
        (outlasting, lambda e: e.incidents.append(e.incidents[0]._replace(id=5)), "explain IncidentRow(id=5"),
        (outlasting, lambda e: e.routes.pop(), "signal 21 is not filed under its incident 17"),
        (outlasting, lambda e: e.routes.append(RouteRow(1, 0, "await_poll")), "signal 1 still waits"),
        (outlasting, lambda e: e.journal[6].update(attention="wake"), "the change 7 is not filed"),
        (acknowledged, lambda e: e.arrivals.update({18: 17}), "the pager was told while it was acknowledged"),
        (acknowledged, lambda e: e.agent_runs.append(AgentRun(17, [17])), "an agent started while"),
        (acknowledged, lambda e: e.agent_runs.append(AgentRun(19, [17])), "an agent ran 4 times"),
        (acknowledged, lambda e: e.agent_runs.append(AgentRun(19, [16])), "the agent got signal 16, which"),
        (acknowledged, lambda e: e.agent_runs.append(AgentRun(21, [20], has_alarm=False)), "only inform"),
        (returning, lambda e: e.paged[-1]["data"].update(incident=20), "the pager got it as 2 incidents"),
        (returning, lambda e: end_again(e, 623), "signal 25, a recovery that had not happened or not lasted"),
        (returning, lambda e: setattr(e, "finished_at", 625), "the pager never heard the end of incident 16"),
    ],
)
def test_a_flaw_planted_in_an_outage_is_found(make, plant, finding):
    plant(evidence := make())
    assert any(finding in found for found in findings(evidence))
