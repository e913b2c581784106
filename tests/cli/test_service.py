import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from sensorium.api import service
from sensorium.system.paths import Home
from sensorium.system.service import Launchd, Systemd, installed
from tests.cli_harness import SENSORIUM, TIMEOUT, need_program, until

SYSTEM_PATH = os.environ["PATH"]
AWKWARD = [
    "with space",
    "100%h $HOME ${X} ; ünï",
    'it\'s "quoted" \\x41 \\',
    "new\nExecStartPre=nowhere\tline",
]

# It notes each call. A verb that has a file named after it fails once, with that file's text.
FAKE = """#!/bin/sh
here=${0%/*}
echo "$*" >> "$here/calls"
for word in "$1" "$2"; do
    if [ -f "$here/$word" ] && read -r said < "$here/$word"; then
        echo "$said" >&2; : > "$here/$word"; exit 1
    fi
done
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="systemd is for Linux")


class Supervisor:
    """Stands in for `systemctl` and `launchctl`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name in ("systemctl", "launchctl"):
            (folder / name).write_text(FAKE)
            (folder / name).chmod(0o755)

    def fail(self, verb, said):
        (self.folder / verb).write_text(said + "\n")

    def calls(self):
        file = self.folder / "calls"
        calls = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return calls


@pytest.fixture(autouse=True)
def supervisor(tmp_path, monkeypatch):
    """Install stand-ins for the service managers. The real ones are not on the PATH."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return Supervisor(tmp_path / "bin")


@pytest.fixture
def unit(home):
    return home / ".config/systemd/user/sensorium.service"


@pytest.fixture
def verify(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", SYSTEM_PATH)
        analyze = need_program("systemd-analyze")

    def verified(file):
        """What systemd understood of a unit that it accepts."""
        argv = [analyze, "verify", "--recursive-errors=no", str(file)]
        done = subprocess.run(argv, capture_output=True, text=True, env={"SYSTEMD_LOG_LEVEL": "debug"})
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    return verified


def install(cli):
    """Install the service, and return its file."""
    first_line = cli("daemon", "install").stdout.splitlines()[0]
    return Path(first_line.removeprefix("Installed and started "))


@linux_only
def test_install_and_uninstall_can_each_be_run_twice(cli, supervisor, unit, verify):
    for _ in range(2):
        assert str(unit) in cli("daemon", "install").stdout
        assert supervisor.calls()[1:] == [
            f"--user enable {unit}",
            "--user daemon-reload",
            "--user restart sensorium.service",
        ]
    understood = verify(unit)
    assert f"Command Line: {SENSORIUM} daemon start --foreground\n" in understood
    assert "Restart: on-failure" in understood
    assert unit.stat().st_mode & 0o777 == 0o600
    assert cli.json("daemon", "status", status=1)["installed"]

    cli("daemon", "uninstall")
    assert supervisor.calls()[1:] == [
        "--user stop sensorium.service",
        "--user disable sensorium.service",
        "--user daemon-reload",
    ]
    assert not installed(Home.find())
    assert "No service" in cli("daemon", "uninstall").stdout


@linux_only
def test_the_units_command_brings_up_this_homes_runtime(cli, tmp_path, home, monkeypatch):
    monkeypatch.setenv("SENSORIUM_HOME", str(tmp_path / "own home"))
    lines = install(cli).read_text().splitlines()
    (argv,) = (shlex.split(line.partition(":")[2]) for line in lines if line.startswith("ExecStart="))
    env = dict(shlex.split(line)[0].split("=", 2)[1:] for line in lines if line.startswith("Environment="))
    running = cli.start(*argv[1:], executable=argv[0], cwd=home, env=env | {"HOME": str(home)})
    until(lambda: cli.json("daemon", "status", status=None)["mode"] == "service")
    cli("daemon", "stop")
    assert running.process.wait(TIMEOUT) == 0  # Any other status would have it restarted.


@linux_only
def test_a_dry_run_prints_all_and_does_nothing(cli, supervisor, unit, home):
    printed = cli("daemon", "install", "--dry-run").stdout
    assert "Would run: systemctl --user restart sensorium.service" in printed
    assert (supervisor.calls(), list(home.iterdir())) == ([], [])
    install(cli)
    assert unit.read_text() in printed

    supervisor.calls()
    assert f"Would remove {unit}" in cli("daemon", "uninstall", "--dry-run").stdout
    assert unit.exists()
    assert supervisor.calls() == []


@linux_only
def test_with_no_user_manager_nothing_is_installed(cli, supervisor, unit):
    supervisor.fail("show", "Failed to connect to bus: No medium found")
    said = cli("daemon", "install", status=1).stderr
    assert "No medium found" in said
    assert "daemon start --foreground" in said
    (supervisor.folder / "systemctl").unlink()
    assert "there is no systemctl" in cli("daemon", "install", status=1).stderr
    assert not unit.exists()


@linux_only
def test_a_service_that_failed_to_start_can_be_removed_with_no_manager(cli, supervisor, unit):
    supervisor.fail("restart", "Job for sensorium.service failed.")
    assert "journalctl --user -u sensorium.service" in cli("daemon", "install", status=1).stderr
    (link := unit.parent / "default.target.wants" / unit.name).parent.mkdir()
    link.symlink_to(unit)
    supervisor.fail("show", "Failed to connect to bus")
    assert "sensorium daemon stop" in cli("daemon", "uninstall").stdout
    assert list(unit.parent.rglob("*.service")) == []


@linux_only
def test_the_unit_carries_the_homes_and_a_working_path_and_nothing_else(cli, project, monkeypatch, verify):
    given = {
        "PATH": f"{os.environ['PATH']}:.::node_modules/.bin:/usr/bin",
        "SENSORIUM_HOME": "here",
        "XDG_DATA_HOME": "/data",
        "https_proxy": "http://proxy.example:3128",
        "XDG_RUNTIME_DIR": "/private",
        "SSH_AUTH_SOCK": "/private",
        "API_TOKEN": "private",
    }
    path = f"{os.environ['PATH']}:/usr/bin:/usr/local/bin:/bin:{Path(SENSORIUM).parent}"
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    file = install(cli)
    understood = verify(file)
    for line in (f"PATH={path}", f"SENSORIUM_HOME={project}/here", "XDG_DATA_HOME=/data"):
        assert f"Environment: {line}\n" in understood
    assert "https_proxy" in understood
    assert "private" not in file.read_text().replace(str(project), "")
    assert file.name != "sensorium.service"  # The usual home keeps its own.


@linux_only
@pytest.mark.parametrize("text", AWKWARD)
def test_systemd_reads_awkward_paths_and_values_as_they_were(text, tmp_path, unit, verify):
    program = tmp_path / text / "sensorium"
    program.parent.mkdir()
    program.symlink_to(SENSORIUM)
    unit.parent.mkdir(parents=True)
    systemd = Systemd(Home.find())
    unit.write_text(systemd.definition(program, {"SENSORIUM_HOME": text}))
    understood = verify(unit)
    assert f"Environment: SENSORIUM_HOME={text}\n" in understood
    command = understood.partition("Command Line: ")[2].partition("\n")[0]
    shown = str(program).replace("$", r"\$").replace("\n", r"\n").replace("\t", r"\t")
    assert shlex.split(command)[-4:] == [shown, "daemon", "start", "--foreground"]
    assert systemd.program() == str(program)


@pytest.mark.parametrize("text", [*AWKWARD, "<a> & b"])
def test_launchd_reads_awkward_paths_and_values_as_they_were(text):
    job = plistlib.loads(Launchd(Home.find()).definition(Path("/", text), {"PATH": text}).encode())
    assert job["ProgramArguments"] == [f"/{text}", "daemon", "start", "--foreground"]
    assert job["EnvironmentVariables"] == {"PATH": text}
    assert (job["RunAtLoad"], job["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert job["ProcessType"] == "Interactive"


def test_launchd_lets_the_runtime_stop_and_install_outwaits_that():
    launchd = Launchd(Home.find())
    job = plistlib.loads(launchd.definition(Path("/sensorium"), {}).encode())
    assert 15 < job["ExitTimeOut"] < launchd.load[-1].tries


def test_launchd_install_replaces_the_job_and_waits_for_the_old_one(supervisor, home, monkeypatch):
    monkeypatch.setattr(service, "service_of", Launchd)
    file = home / "Library/LaunchAgents/sensorium.plist"
    domain = f"gui/{os.getuid()}"
    supervisor.fail("bootout", "Boot-out failed: 3: No such process")
    supervisor.fail("bootstrap", "Bootstrap failed: 5: Input/output error")
    assert service.install(Home.find()).service.program() == SENSORIUM
    assert supervisor.calls()[1:] == [
        f"bootout {domain}/sensorium",
        f"enable {domain}/sensorium",
        *[f"bootstrap {domain} {file}"] * 2,
    ]
    service.uninstall(Home.find())
    assert supervisor.calls()[1:] == [f"bootout {domain}/sensorium"]
    assert not file.exists()
