"""Approvals and retirements are stored as digests, which must hold in later releases and never cover more."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from sensorium.api.configuring import agents, approvals
from sensorium.config import agent_specs
from sensorium.config.loader import Loader
from sensorium.config.plan import Approval
from sensorium.config.proposals import Proposal, Proposals
from sensorium.model.digests import digest
from sensorium.system import files
from sensorium.system.paths import Home, Project
from tests.config.workspace import Workspace, write

SCOPE = "/srv/project"
STORED = json.loads(Path(__file__).with_name("approved_by_0.1.0.json").read_text())
each_stored = pytest.mark.parametrize(
    "stored", STORED, ids=lambda each: next(iter(each["proposal"]["settings"]))
)


def store(proposal, scope=SCOPE):
    """Write a proposal as 0.1.0 and 0.2.0 did."""
    return write(Proposals(Home.find()).file(scope), json.dumps({"scope": scope, "proposals": [proposal]}))


def load(scope=SCOPE):
    plan = Loader(Home.find()).plan(listening=[Project(Path(scope))])
    (spec,) = [each for each in (*plan.sensors.values(), *plan.deliveries.values()) if each.agent]
    return spec


@pytest.fixture
def reword(monkeypatch):
    original = agent_specs.permission_requests

    def reworded(*arguments):
        return [replace(each, text=each.text.upper()) for each in original(*arguments)]

    return lambda: monkeypatch.setattr(agent_specs, "permission_requests", reworded)


@each_stored
def test_what_the_first_release_approved_stays_approved_and_is_not_rearmed(stored, reword):
    reword()
    file = store(stored["proposal"])
    spec = load()
    assert spec.approval is Approval.GIVEN
    assert spec.fingerprint.partition("-")[0] == stored["fingerprint"]
    (migrated,) = json.loads(file.read_text())["proposals"]
    assert migrated["approved"] == spec.agent.approval_digest == stored["digest_of_codes"]

    inode = file.stat().st_ino
    assert load() == spec and file.stat().st_ino == inode


@pytest.mark.parametrize(
    "change", [{"paths": ["/srv/data", "/srv/more"]}, {"confined": False}, {"name": "t"}]
)
def test_an_old_approval_does_not_cover_a_changed_request(change):
    store(STORED[0]["proposal"] | change)
    assert [load().approval, load().approval] == [Approval.PENDING] * 2


def test_an_old_refusal_stands():
    proposal = STORED[0]["proposal"]
    store(proposal | {"asked": proposal["approved"], "approved": "", "refused": True})
    assert [load().approval, load().approval] == [Approval.REFUSED] * 2


def test_an_old_approval_waits_for_the_script_that_it_covered(project):
    script = write(project / "check.sh", "echo approved")
    settings = {"command": "sh check.sh"}
    asks = ["It may reach any network address, those of this machine too."]
    approved = digest(
        [str(project), "sensors", "s", settings, None, {str(script): files.digest(script)}, asks]
    )
    proposal = {
        "section": "sensors",
        "name": "s",
        "settings": settings,
        "network": True,
        "approved": approved,
    }
    store(proposal, str(project))

    write(script, "echo other")
    assert load(str(project)).approval is Approval.PENDING
    write(script, "echo approved")
    assert load(str(project)).approval is Approval.GIVEN
    write(script, "echo other")
    assert load(str(project)).approval is Approval.PENDING


def test_rewording_a_request_voids_no_approval(project, reword, monkeypatch):
    monkeypatch.setattr(approvals, "start_runtime", lambda home: None)
    with Workspace(project).app as app:
        agents.save(
            app, agents.draft(app, Proposal(section="sensors", name="s", settings={"log": "../a.log"}))
        )
        (request,) = approvals.requests(app)
        approvals.approve(app, "s", request.digest)
    reword()
    spec = load(str(project))
    assert spec.approval is Approval.GIVEN and spec.agent.permission_requests[0].startswith("IT READS")
