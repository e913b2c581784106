"""How the runtime starts, ends and gets through trouble."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import sensorium
from sensorium.daemon.lifetime import runtime_pid
from sensorium.system.paths import Home
from sensorium.system.wakeup import notify_processes
from tests.acceptance.commands.steps import emit_many, listen, messages
from tests.cli_harness import SENSORIUM, TIMEOUT, until
from tests.processes import alive


def test_a_listener_starts_a_runtime_when_the_one_it_had_is_gone(cli, project):
    (project / "s.sh").write_text("[ -e go ] && echo '3|later'; true")
    cli("add", "s", "script=s.sh", "interval=0.1")
    run = listen(cli)
    os.kill(pid := runtime_pid(Home.find()), signal.SIGKILL)
    until(lambda: not alive(pid))
    (project / "go").touch()
    assert run.line("later")


@pytest.mark.parametrize("how", ["interrupt", "close"])
def test_run_stops_everything_on_ctrl_c_or_a_closed_stdout(cli, how):
    with subprocess.Popen([SENSORIUM, "run"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert b"watching" in run.stderr.readline()
        assert cli.json("daemon", "status")["mode"] == "run"
        run.send_signal(signal.SIGINT) if how == "interrupt" else run.stdout.close()
        assert b"Traceback" not in run.stderr.read()
    assert run.returncode == 0
    cli("daemon", "status", status=1)


def test_a_service_takes_over_from_the_background_runtime(cli):
    cli("daemon", "start")
    service = cli.start("daemon", "start", "--foreground")
    until(lambda: runtime_pid(Home.find()) == service.process.pid)
    assert "already running" in cli("daemon", "start", "--foreground", status=1).stderr
    cli("daemon", "stop")
    assert service.process.wait() == 0


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder first on the `PYTHONPATH`, which has a runtime check often whether it was replaced."""
    (folder := tmp_path / "site").mkdir()
    (folder / "sitecustomize.py").write_text("import sensorium.cli.in_process as it; it._CHECK_SECONDS = 0.1")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return folder


def test_a_runtime_whose_state_folder_is_deleted_ends(cli, site):
    cli("daemon", "start")
    pid = runtime_pid(Home.find())
    Home.find().state.rename(Home.find().state.with_name("gone"))
    until(lambda: not alive(pid))


def test_a_runtime_restarts_itself_when_its_package_is_upgraded(cli, site):
    copy = shutil.copytree(Path(sensorium.__file__).parent, site / "sensorium")
    service = cli.start("daemon", "start", "--foreground")
    until(lambda: (Home.find().state / "hosts").exists())
    with (copy / "__init__.py").open("a") as file:
        file.write("print('the new version', flush=True)\n")
    assert service.line() == "the new version"
    until(lambda: runtime_pid(Home.find()) == service.process.pid)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
def test_a_full_disk_acknowledges_nothing_and_the_runtime_resumes(cli, project):
    import resource

    (project / "s.sh").write_text("[ -e go ] && rm go && echo '3|seen while full'; true")
    cli("add", "s", "script=s.sh", "interval=0.1")
    cli("daemon", "stop")
    run = listen(cli)
    runtime = psutil.Process(run.process.pid)
    runtime.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    (project / "go").touch()
    until(lambda: not (project / "go").exists() and any("trying again" in line for line in run.errors))

    full = ["sh", "-c", 'ulimit -f 0; exec "$0" emit job.ended', SENSORIUM]
    refused = subprocess.run(full, capture_output=True, text=True)
    assert refused.returncode == 1 and "journal" in refused.stderr and "Traceback" not in refused.stderr
    assert cli.signals() == []

    runtime.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert messages([run.line("sensor=")]) == ["seen while full"]


@pytest.mark.parametrize("damage", ["corrupt", "newer"])
def test_a_journal_that_cannot_be_read_is_named_and_left_alone(cli, damage):
    emit_many(cli, "precious")
    file = Home.find().journal_file
    if damage == "corrupt":
        file.write_bytes(b"garbage " * 1000)
    else:
        database = sqlite3.connect(file, isolation_level=None)
        database.execute("UPDATE counters SET value = 999 WHERE name = 'version'")
        database.close()
    before = file.read_bytes()
    for words in (["status"], ["run"], ["daemon", "start"], ["emit", "x"]):
        assert str(file) in cli(*words, status=1).stderr
    assert file.read_bytes() == before


def test_a_runtime_that_cannot_write_does_not_keep_its_starter_waiting(cli):
    emit_many(cli, "one")
    with closing(sqlite3.connect(Home.find().journal_file)) as reader:
        reader.execute("SELECT count(*) FROM signals")  # With its side files there, the journal opens.
        full = ["sh", "-c", 'ulimit -f 0; exec "$0" daemon start', SENSORIUM]
        refused = subprocess.run(full, capture_output=True, text=True, timeout=TIMEOUT)
    assert refused.returncode == 1 and "cannot be used just now" in refused.stderr


def test_state_is_private(cli):
    cli("daemon", "start")
    state = Home.find().state
    assert state.stat().st_mode & 0o077 == 0
    assert all(file.stat().st_mode & 0o077 == 0 for file in state.glob("journal.db*"))


def test_a_service_that_is_stopped_while_it_starts_ends_well(cli):
    listen(cli)
    service = cli.start("daemon", "start", "--foreground")
    until(lambda: any("waiting to take over" in line for line in service.errors))
    service.stop()
    assert service.process.returncode == 0


def test_ctrl_z_hands_the_runtime_over_and_the_window_listens_again_afterwards(cli):
    # The kernel ignores Ctrl-Z in a process group that has no parent in its session.
    suspended = cli.start("run", process_group=0)
    until(lambda: any("watching" in line for line in suspended.errors))
    other = listen(cli, "--as", "other")
    suspended.process.send_signal(signal.SIGTSTP)
    try:
        until(lambda: psutil.Process(suspended.process.pid).status() == psutil.STATUS_STOPPED)
        until(lambda: runtime_pid(Home.find()) not in (None, suspended.process.pid))
        emit_many(cli, "meanwhile")
        assert other.line("meanwhile")
    finally:
        suspended.process.send_signal(signal.SIGCONT)
    assert suspended.line("meanwhile")


def test_the_background_runtime_is_never_forked_without_exec(cli, site):
    (site / "sitecustomize.py").write_text("import os; del os.fork")
    cli("daemon", "start")
    runtime = psutil.Process(runtime_pid(Home.find()))
    assert os.getpid() not in [parent.pid for parent in runtime.parents()]
    runtime.suspend()
    assert cli("daemon", "stop").stdout == "stopped\n"


def test_a_runtime_and_a_listener_say_so_when_the_format_moves_on_under_them(cli):
    windows = [listen(cli), listen(cli, "--as", "other")]
    with closing(sqlite3.connect(Home.find().journal_file, isolation_level=None)) as database:
        database.execute("UPDATE counters SET value = 999 WHERE name = 'version'")
    notify_processes(Home.find().run_dir)
    for window in windows:
        assert window.process.wait(TIMEOUT) == 1
        window.stop()
        assert "has format 999" in window.errors[-1] and "Traceback" not in str(window.errors)
