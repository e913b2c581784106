"""Four recipes under examples/, run from their own files. Only addresses and pace are replaced."""

import json
import os
import pty
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from mcp import Client

from sensorium.api.configuring import config_files
from sensorium.api.context import AppContext
from sensorium.config.secrets import Secrets
from sensorium.mcp.server import build
from sensorium.sensing.store import SensorStore
from sensorium.system.paths import Home, Project
from tests.cli_harness import SENSORIUM, eventually, until
from tests.hosts.captured import HOOK, PAYLOADS
from tests.loopback import Answer

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def app(project):
    with AppContext(Home.find(), Project(project)) as app:
        yield app


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a stand-in first on the PATH, with this Python behind it."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{Path(sys.executable).parent}:{os.defpath}")

    def put(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return put


def copy(recipe, project, file="sensorium.yaml", replacing=()):
    shutil.copytree(EXAMPLES / recipe, project, dirs_exist_ok=True)
    text = (project / file).read_text()
    for old, new in dict(replacing).items():
        assert old in text
        text = text.replace(old, new)
    (project / file).write_text(text)


async def start_with_listener(daemon, project):
    """Start the runtime on the manual clock, and keep the wakes of a listener in the project."""

    daemon.configure("sensors: {-git: , -processes: }")
    await daemon.start(listen=False)
    await daemon.listen(project)
    await daemon.advance(2)


async def later(daemon, seconds):
    await daemon.clock.suspend(seconds)
    await daemon.advance(2)


async def passing(daemon, check):
    """Let the clock run beside real work until the check holds."""
    for _ in range(600):
        if check():
            return
        await daemon.advance(1)
    pytest.fail("waited in vain")


def test_the_index_names_every_example():
    index = (EXAMPLES / "README.md").read_text()
    assert all(f"]({each.name}" in index for each in EXAMPLES.glob("[a-z]*"))


@contextmanager
def conversation(project):
    """An open Claude Code window, as its hooks show it. A call prompts it until it is told that text."""
    with subprocess.Popen(["sleep", "300"]) as window:

        def hook(name="UserPromptSubmit"):
            payload = PAYLOADS[f"claude {name}"] | {"session_id": str(window.pid), "cwd": str(project)}
            env = os.environ | {"CLAUDE_PID": str(window.pid)}
            return subprocess.check_output([HOOK, "claude"], input=json.dumps(payload), env=env, text=True)

        try:
            told = hook("SessionStart")
            yield lambda text: until(lambda: text in (said := told + hook()) and said)
            hook("SessionEnd")
        finally:
            window.kill()


def test_a_pull_request_loses_nothing_while_the_agent_is_closed(cli, app, project, program, server):
    pull = {"state": "open", "merged": False, "mergeable": True, "head": {"sha": "a" * 40}, "title": "Fix"}
    pull |= {"base": {"ref": "main"}, "html_url": "page", "user": {"login": "me"}}
    commit = f"commits/{'a' * 40}"

    def serve(path, body):
        server.on(f"/repos/owner/repo/{path}", Answer(body))

    server.on("/user", Answer({"login": "me"}))
    serve("pulls/123", pull)
    for path in ("pulls/123/reviews", "pulls/123/comments", "issues/123/comments"):
        serve(path, [])
    serve(f"{commit}/status", {"statuses": []})
    serve(f"{commit}/check-suites", {"check_suites": []})
    serve(f"{commit}/check-runs", {"check_runs": [{"id": 1, "name": "tests", "conclusion": "failure"}]})
    program("gh", "echo a-token-of-mine")
    copy("pull-request", project, replacing={"interval: 1m": f"interval: 0.2\n    base_url: {server.url()}"})
    cli("trust")
    cli("daemon", "start")

    with conversation(project) as told:
        assert "Do not merge." in told("check tests failed")
    serve("pulls/123", pull | {"mergeable": False})
    until(lambda: cli.signals("--type", "github.conflict"))
    with conversation(project) as told:
        assert "check tests failed" not in told("conflict")
        serve("pulls/123", pull | {"state": "closed", "merged": True})
        told("merged")
    until(lambda: SensorStore(app.journal).get(app.scope, "pr").retired)


def test_a_training_run_tells_its_troubles_and_its_end(cli, project, program):
    copy("training-run", project)
    cli("trust")
    assert "loss nan" in cli("wait", "train").stdout
    (end,) = until(lambda: cli.signals("--type", "stream.ended"))
    assert end["summary"].endswith("exit status 1; last line: RuntimeError: CUDA out of memory")
    assert end["data"]["lines"][-2] == "step 2 loss nan"
    troubles = " ".join(each["summary"] for each in cli.signals("--type", "sensor.changed"))
    assert "out of memory" in troubles and "maintenance" not in troubles


async def test_a_training_run_is_silent_at_its_start_and_after_its_end(daemon, app, project, program):
    copy("training-run", project)
    os.mkfifo(pipe := project / "pipe")
    program("python3", "read line < pipe; echo $line")
    config_files.trust(app)
    await start_with_listener(daemon, project)
    await daemon.advance(14 * 60)  # A sleep of the machine would not count as silence.
    assert not daemon.stored()
    await daemon.advance(2 * 60)
    pipe.write_text("saved\n")
    await eventually(lambda: daemon.stored("stream.ended"))
    await later(daemon, 3600)
    (_, [silence]), (_, [*_, end]) = daemon.told()
    assert silence.endswith("no output for 15m") and end.endswith("exit status 0; last line: saved")


async def test_the_invoice_inbox_books_each_file_once_and_parks_a_bad_one(daemon, app, project, program):
    copy("invoice-inbox", project)
    program("python3", f'exec "{sys.executable}" -S "$@"')  # It starts for each file.
    config_files.trust(app)
    await daemon.start(listen=False)
    await daemon.advance(2)
    await daemon.stop()

    (inbox := project / "inbox").mkdir()
    names = ["$(touch x); a\nb.pdf", "-rf é.pdf", os.fsdecode(b"caf\xe9.pdf"), *map(str, range(99))]
    for number, name in enumerate(names):  # They fill more than one batch.
        (inbox / name).write_text(f"%PDF {number}")
    (inbox / "0 bad").write_text("no invoice")
    (inbox / "half.pdf.part").write_text("%PDF half")
    await daemon.start(listen=False)
    await passing(daemon, lambda: len(list(project.glob("booked/*"))) == len(names))
    await daemon.advance(60)
    booked = [int(file.read_text().split()[1]) for file in project.glob("booked/*")]
    assert sorted(booked) == list(range(len(names)))
    (parked,) = daemon.stored("consumer.parked")
    assert "not a PDF" in parked.summary and not (project / "x").exists()


async def test_of_a_watch_list_only_the_price_wakes_before_morning(daemon, cli, app, project, server):
    def show(price, degrees, posts):
        items = "".join(f"<item><title>post {n}</title><guid>{n}</guid></item>" for n in range(posts))
        server.on("/atom.xml", Answer(f'<rss version="2.0"><channel>{items}</channel></rss>'))
        server.on("/item.json", Answer({"price": price}))
        server.on(
            "/api/states/sensor.room",
            lambda request: Answer(
                {"state": degrees}, 200 if token in request.headers["authorization"] else 401
            ),
        )

    Secrets(app.home).set("HOME_TOKEN", token := "the-token-of-my-home")
    show(350, "20.5", 1)
    places = {f"https://{host}.example/": server.url() for host in ("blog", "shop", "home")}
    morning = f"0 {time.localtime(time.time() + 4 * 3600).tm_hour} *"
    copy("watch-list", project, "calls.json", places | {"0 8 *": morning})
    async with Client(build(app)) as agent:
        for arguments in json.loads((project / "calls.json").read_text()):
            result = await agent.call_tool("set_sensor", arguments)
            assert not result.is_error, result.content[0].text
    assert not server.requests
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        keyboard.write(b"y\n")
        approve = [SENSORIUM, "approve", "news", "price", "room"]
        with subprocess.Popen(approve, stdin=terminal, stdout=terminal) as asking:
            terminal.close()
            with suppress(OSError):  # Linux ends a terminal's output with an error.
                while os.read(ours, 4096):
                    pass
    assert asking.returncode == 0
    cli("daemon", "stop")

    await start_with_listener(daemon, project)
    await later(daemon, 1800)
    show(299, "20.5", 1)
    await later(daemon, 1800)
    show(299, "16.0", 2)
    await later(daemon, 1800)
    ((_, [price, *approved]),) = daemon.told()
    assert "299" in price and all("approved" in each for each in approved)
    await later(daemon, 3 * 3600)
    _, (_, digest) = daemon.told()
    assert all(text in " ".join(digest) for text in ("Sum up the watch list", "post 1", "16"))
    kept = [file for file in app.home.state.rglob("*") if file.is_file() and file.name != "secrets.json"]
    assert not [file for file in kept if token.encode() in file.read_bytes()]
