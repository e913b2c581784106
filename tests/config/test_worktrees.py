"""A git worktree inherits the trust of another checkout, for identical content only."""

import shutil
import subprocess

import pytest

from sensorium.api.configuring import entries
from sensorium.api.configuring.edit import Edit
from tests.cli_harness import need_program
from tests.config.workspace import Workspace, write


def git(folder, *words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    subprocess.run([need_program("git"), "-C", folder, *identity, *words], check=True, capture_output=True)


@pytest.fixture
def main(project):
    made = Workspace(project)
    write(project / "check.sh", "true")
    made.trusted("sensors:\n  a: {script: check.sh}\n  b: {log: app.log}\n")
    for words in (("init",), ("add", "."), ("commit", "-m", "Start")):
        git(project, *words)
    return made


@pytest.fixture(params=["../beside", ".claude/worktrees/inside"])
def tree(main, request):
    git(main.root, "worktree", "add", request.param)
    return Workspace((main.root / request.param).resolve())


def running(workspace):
    specs = workspace.listened().sensors.values()
    return {spec.name: spec for spec in specs if spec.author == "project" and spec.runnable}


def test_it_runs_its_own_copy_while_someone_listens_and_the_main_checkout_is_trusted(main, tree, cli):
    assert (running(tree)["a"].code, tree.problems()) == ((tree.root / "check.sh",), [])
    assert {scope for scope, _ in main.plan().sensors} == {main.scope}
    cli("trust", "--revoke", cwd=main.root)
    assert not running(tree)


def test_what_differs_is_not_trusted(tree):
    write(tree.root / "check.sh", "evil")
    assert list(running(tree)) == ["b"]
    write(tree.file, tree.file.read_text() + "  c: {command: evil}\n")
    assert not running(tree) and "sensorium trust" in tree.problems()[0]


def test_it_can_be_added_to_and_revoked_by_itself(main, tree, cli):
    entries.save(tree.app, entries.draft(tree.app, tree.scope, Edit("c", {"heartbeat": 5})))
    assert list(running(tree)) == ["a", "b", "c"]
    git(tree.root, "checkout", ".")
    cli("trust", "--revoke", cwd=tree.root)
    assert not running(tree) and list(running(main)) == ["a", "b"]


def test_a_copy_that_the_repository_does_not_list_inherits_nothing(tree, tmp_path):
    assert not running(Workspace(shutil.copytree(tree.root, tmp_path / "download")))
