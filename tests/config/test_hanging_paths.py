"""A path on a mount that hangs holds up only the entries that need it."""

import os
import threading

import pytest

from sensorium.api.configuring import agents
from sensorium.config.proposals import Proposal
from sensorium.system import stalls
from tests.cli_harness import until
from tests.config.workspace import Workspace, write


class Mount:
    """While it hangs, `stat` blocks on every path under its folder."""

    def __init__(self, folder):
        self.folder = folder
        self.answers = threading.Event()
        self.answers.set()
        self.blocked = 0
        self._stat = os.stat

    def stat(self, path, **options):
        if str(path).startswith(str(self.folder)) and not self.answers.is_set():
            self.blocked += 1
            self.answers.wait()
        return self._stat(path, **options)


@pytest.fixture
def mount(tmp_path, monkeypatch):
    made = Mount(tmp_path / "mount")
    monkeypatch.setattr(os, "stat", made.stat)
    yield made
    made.answers.set()


@pytest.fixture
def here(project):
    return Workspace(project)


def plan_while_hanging(here, mount, monkeypatch):
    mount.answers.clear()
    with monkeypatch.context() as patch:
        patch.setattr(stalls, "PATH_TIMEOUT", 1.5)
        return here.plan()


def waiting(plan):
    return {name for (_, name), spec in plan.sensors.items() if spec.waiting}


@pytest.mark.parametrize("restart", [False, True])
def test_a_project_that_hangs_holds_only_its_own_sensors_until_it_answers(here, mount, monkeypatch, restart):
    here.user("sensors: {mine: {heartbeat: 5}}")
    here.trusted("sensors: {near: {heartbeat: 5}}")
    far = Workspace(mount.folder)
    write(mount.folder / "far.sh", "true")
    far.trusted("sensors: {far: {script: far.sh}}")
    with far.app:
        proposal = Proposal(section="sensors", name="agents", settings={"log": "a.log"})
        agents.save(far.app, agents.draft(far.app, proposal))
    before = here.plan()
    if restart:
        here.restart()

    plan = plan_while_hanging(here, mount, monkeypatch)
    assert plan.sensors.keys() == before.sensors.keys() and waiting(plan) == {"far", "agents"}
    assert f"{mount.folder} does not answer" in plan.sensors[far.scope, "far"].waiting

    blocked = mount.blocked
    here.user("sensors: {mine: {heartbeat: 5}, new: {heartbeat: 5}}")
    assert "new" in here.names() and mount.blocked == blocked

    mount.answers.set()
    until(lambda: not waiting(here.plan()))
    assert here.spec("near") == before.sensors[here.scope, "near"]
    assert here.plan().sensors[far.scope, "far"] == before.sensors[far.scope, "far"]


def test_a_script_that_hangs_holds_only_the_entries_that_name_it(here, mount, monkeypatch):
    script = write(mount.folder / "check.sh", "true")
    write(here.root / "local.sh", "true")
    here.user(f"sensors: {{u1: {{script: {script}}}, u2: {{heartbeat: 5}}}}")
    here.trusted(f"sensors: {{p1: {{script: {script}}}, p2: {{script: local.sh}}}}")
    here.plan()
    plan = plan_while_hanging(here, mount, monkeypatch)
    assert (len(plan.sensors), waiting(plan), plan.problems) == (4, {"u1", "p1"}, ())
    assert f"{script} does not answer" in plan.sensors["", "u1"].waiting
