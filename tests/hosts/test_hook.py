"""The real `sensorium-hook`, with no runtime up or with a real one."""

import json
import os
import resource
import socket
import stat
import subprocess
import sys

import pytest

from sensorium.api.context import AppContext
from sensorium.consumers.store import ConsumerStore
from sensorium.hosts import channel
from sensorium.model.receipts import Outcome
from sensorium.system.paths import Home
from tests.cli_harness import TIMEOUT, Running, until
from tests.hosts.captured import HOOK, PAYLOADS

HEADLESS = {"CLAUDE_CODE_SESSION_ATTENDED": "0"}
TOOL = "claude PostToolUse.Bash"


def run_hook(name, content=None, env=HEADLESS, **options):
    if content is None:
        content = json.dumps(PAYLOADS[name] | {"cwd": os.getcwd()}).encode()
    argv = [HOOK, name.split()[0]]
    done = subprocess.run(
        argv, input=content, env=os.environ | env, capture_output=True, timeout=TIMEOUT, **options
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def configure(text="triggers: [{on: '*'}]"):
    (file := Home.find().config_file).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def spool():
    return Home.find().state / "hosts" / channel.SPOOL


def recorded(cli):
    return [json.loads(line)["event"] for line in cli("triggers", "tail").stdout.splitlines()]


def test_it_loads_none_of_the_modules_that_would_slow_its_start():
    code = "import sys, json; had = {*sys.modules}; import sensorium.hosts.hook; print(*{*sys.modules} - had)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in loaded if not name.startswith("sensorium")} <= {"_socket"}


@pytest.mark.parametrize(
    "variables", [{}, {"SENSORIUM_HOME": "~/s"}, {"XDG_STATE_HOME": "/x"}, {"XDG_STATE_HOME": "relative"}]
)
def test_it_finds_the_same_folder_as_the_runtime(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert channel.hosts_folder() == str(Home.find().state / "hosts")


@pytest.mark.parametrize(
    "junk",
    [
        b"",
        b"\xff\xfe\0",
        b"null",
        b"[1]",
        b'{"hook_event_name": ',
        b"[" * 200_000,
        b'{"hook_event_name": {}}',
    ],
    ids=range(7),
)
def test_junk_is_ignored(project, junk):
    configure()
    assert run_hook("claude", junk) == ""
    assert not spool().exists()


def test_a_wrong_call_still_exits_0():
    done = subprocess.run([HOOK, "emacs"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert "usage" in done.stderr


def test_nothing_is_written_when_nothing_could_want_it(project, home):
    configure("# triggers:\nsensors: {}")
    before = set(home.rglob("*"))
    run_hook("claude SessionStart")
    for name in (TOOL, "claude Stop", "claude SessionEnd"):
        run_hook(name, env={})
    assert set(home.rglob("*")) == before


def test_events_with_no_runtime_up_are_kept_privately_and_recorded_once(cli, project):
    (project / "sensorium.yaml").write_text("triggers: [{on: '*'}]")
    cli("trust")
    run_hook("claude PostToolUseFailure")
    with spool().open("ab") as file:
        file.write(b'\n{"host": "cla')  # As a full disk leaves it.
    run_hook("claude Stop", env={"SENSORIUM_HEADLESS": "1"})
    kept = spool().read_bytes()
    assert b"bad" not in kept
    assert [stat.S_IMODE(path.stat().st_mode) for path in (spool(), spool().parent)] == [0o600, 0o700]

    for _ in range(2):  # The second time is as after a crash in mid-drain.
        spool().write_bytes(kept)
        cli("daemon", "start")
        until(lambda: not spool().read_bytes())
        cli("daemon", "stop")
    assert [(event["type"], event.get("caused_by_us")) for event in recorded(cli)] == [
        ("tool.executed", None),
        ("error.raised", None),
        ("turn.completed", True),
    ]


def test_the_spool_is_bounded(project):
    configure()
    run_hook(TOOL)
    os.truncate(spool(), channel.MAX_SPOOL_BYTES)
    run_hook(TOOL)
    assert spool().stat().st_size == channel.MAX_SPOOL_BYTES


def test_a_full_disk_does_not_disturb_the_agent(project):
    configure()
    assert run_hook(TOOL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))) == ""


def test_it_gives_up_on_a_frozen_runtime_and_on_a_stdin_that_stays_open(project, monkeypatch):
    monkeypatch.chdir(Home.find().private("hosts"))
    with (
        socket.socket(socket.AF_UNIX) as frozen,
        subprocess.Popen([HOOK, "codex"], stdin=subprocess.PIPE) as unfed,
    ):
        frozen.bind(channel.SOCKET)
        frozen.listen()
        assert run_hook(TOOL) == ""
        assert unfed.wait(TIMEOUT) == 0


def test_odd_payloads_reach_a_runtime_in_a_deep_folder(cli, home, monkeypatch):
    monkeypatch.setenv("SENSORIUM_HOME", str(home / ("deep " * 30)))
    configure()
    cli("daemon", "start")
    plain = PAYLOADS[TOOL]
    odd = [
        "\ufeff" + json.dumps(plain, indent=1) + "\r\n",
        json.dumps(plain | {"tool_name": "half \ud83d of 😀\0", "session_id": "\udc00"}),
        json.dumps(plain | {"cwd": "/no/such\0/" + "x" * 3000, "duration_ms": 10**30}),
        json.dumps(plain | {"cwd": None, "tool_response": "x" * 20_000_000}),
        json.dumps(plain).replace('"hi"', "9" * 5000),
    ]
    for text in odd:
        run_hook("claude", text.encode())
    until(lambda: len(recorded(cli)) == len(odd))
    assert not spool().exists()


def test_a_session_starts_the_runtime_and_a_monitor_is_woken_until_its_host_goes(cli, project):
    configure("governor: false\nsensors: {-git: , -processes: }")
    host = Running(["sleep", "300"])
    claude = {"CLAUDE_PID": str(host.process.pid)}
    try:
        run_hook("claude SessionStart", env=claude)
        until(lambda: cli("daemon", "status", status=None).returncode == 0)
        monitor = cli.start("listen", "claude", env=os.environ | claude)
        cli("emit", "job.done", "--message", "première")
        line = monitor.line("première")
        assert (
            run_hook(
                "claude", json.dumps(PAYLOADS["claude UserPromptSubmit"] | {"prompt": line}).encode(), claude
            )
            == ""
        )
        run_hook("claude Stop", env=claude)
        # A runtime that is stopped before it has stored this would rightly send the wake again.
        with AppContext(Home.find(), None) as app:
            until(
                lambda: [each.outcome for each in ConsumerStore(app.journal).receipts([1])] == [Outcome.TOLD]
            )

        cli("daemon", "stop")
        cli("emit", "job.done", "--message", "second")
        assert "second" in monitor.line()
    finally:
        host.stop()
    assert monitor.process.wait(TIMEOUT) == 0
