"""Notices of problems in the config: which of them wake, and when they are withdrawn."""

import shutil

import pytest

from sensorium.api.configuring import config_files
from sensorium.api.context import AppContext
from sensorium.daemon.daemon import Daemon
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.signals import CONFIG_PROBLEM, Attention, Signal
from sensorium.system.paths import Home, Project

WATCH = "sensors:\n  a: {command: 'echo 1', above: 5}\n  b: {command: 'echo 1', above: 5}\n"


def trust(folder):
    with AppContext(Home.find(), Project(folder)) as app:
        assert not config_files.trust(app).problems


@pytest.fixture
def trusted(project):
    (project / "sensorium.yaml").write_text(WATCH)
    trust(project)
    return project


@pytest.mark.parametrize("how", ["renamed", "deleted", "deleted while no runtime is up", "replaced"])
async def test_the_loss_of_a_project_wakes_once(daemon, trusted, monkeypatch, how):
    monkeypatch.chdir(trusted.parent)
    await daemon.start()
    if "no runtime" in how:
        await daemon.stop()
    shutil.rmtree(trusted) if "deleted" in how else trusted.rename(trusted.with_name("elsewhere"))
    if how == "replaced":
        trusted.mkdir()
        (trusted / "sensorium.yaml").write_text("sensors:\n  other: {command: date}\n")
    if "no runtime" in how:
        await daemon.start()
    await daemon.advance(30)
    ((notice,),) = [wake.signals for wake in daemon.wakes]
    assert notice.attention is Attention.WAKE
    assert notice.summary.startswith("a, b have stopped") and str(trusted) in notice.summary


async def test_taking_a_sensor_out_of_a_project_wakes_nobody(daemon, trusted):
    await daemon.start()
    (trusted / "sensorium.yaml").write_text(WATCH.rpartition("  b:")[0])
    trust(trusted)
    await daemon.advance(30)
    assert daemon.wakes == []


async def test_the_notice_that_asks_for_trust_is_withdrawn_once_that_is_given(daemon, trusted):
    await daemon.start()
    (trusted / "sensorium.yaml").write_text(WATCH + "  c: {command: 'echo 1', above: 5}\n")
    await daemon.advance(3)
    (notice,) = daemon.stored(CONFIG_PROBLEM)
    assert "sensorium trust" in notice.summary
    trust(trusted)
    await daemon.advance(2)
    assert daemon.app.journal.signals.cancelled([notice.sequence]) == {notice.sequence}


@pytest.mark.parametrize("fixed", [True, False])
async def test_a_mistake_rides_along_with_the_next_wake_only_while_it_stands(daemon, fixed):
    daemon.configure("sensors:\n  a: {command: 'echo 1', abov: 5}\n")
    await daemon.start()
    if fixed:
        daemon.configure("sensors:\n  a: {command: 'echo 1', above: 5}\n")
    await daemon.advance(3)
    await daemon.emit(Signal("news"))
    await daemon.advance(30)
    (wake,) = daemon.wakes
    assert (CONFIG_PROBLEM in [signal.type for signal in wake.signals]) != fixed


async def test_the_folder_of_a_config_that_was_given_for_one_call_may_go(daemon, tmp_path):
    (folder := tmp_path / "once").mkdir()
    (folder / "watch.yaml").write_text(WATCH)
    async with (
        AsyncJournal(daemon.app.journal, daemon.clock) as async_journal,
        Daemon(daemon.home, async_journal, [Project.of_file(folder / "watch.yaml")]) as first,
    ):
        assert {"a", "b"} <= {name for _, name in first.plan.sensors}
    shutil.rmtree(folder)
    await daemon.start()
    await daemon.advance(30)
    assert daemon.stored(CONFIG_PROBLEM) == []


@pytest.mark.parametrize(
    "config, cause",
    [
        ("sensors:\n  a: {command: 'echo 1', above: 5, exclude: x}\n", "exclude"),
        ("sensors:\n  +a: {comand: 'echo 1'}\n", "comand"),
        ("sensors:\n  a: {command: 'echo 1', above: 5, secrets: [GONE]}\n", "GONE"),
    ],
)
async def test_a_sensor_that_cannot_run_after_a_restart_wakes_once(daemon, config, cause):
    daemon.configure("sensors:\n  a: {command: 'echo 1', above: 5}\n")
    await daemon.start()
    await daemon.advance(3)
    for _ in range(2):
        await daemon.stop()
        daemon.configure(config)
        shutil.rmtree(daemon.app.home.state / "config", ignore_errors=True)  # No last good version is left.
        await daemon.start()
        await daemon.advance(30)
    (notice,) = daemon.stored(CONFIG_PROBLEM)
    assert notice.attention is Attention.WAKE
    assert notice.summary.startswith("a has stopped") and cause in notice.summary
