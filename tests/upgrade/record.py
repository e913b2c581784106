"""Records the fixtures of the upgrade test by using Sensorium 0.1.0. It takes about two minutes.

    git worktree add ../released 29f275b
    python -m tests.upgrade.record ../released/src

Each fixture is a SQL dump of the journal and the files beside it, as that release left them.
"""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.cli_harness import until
from tests.postgres import Postgres, programs
from tests.upgrade.fixtures import DIGEST, FIXTURES, PROJECT_FILE, ROOT, project_file_name

SOURCES = {
    "home/config.yaml": """\
sensors:
  disk: {command: 'cat disk.txt', above: 90, interval: 1}
  builds: {script: builds.sh, interval: 1, secrets: TOKEN}
  errors: {log: app.log, match: ERROR}
  polls: {python: 'own_sensors:Polls', interval: 1}
  ready: {command: 'echo ready', match: ready, once: true}
  paused: {script: nothing.sh, interval: 1}
deliveries:
  archive: {command: [sh, -c, 'cat >> archive.jsonl'], on: ['order.*']}
  printer: {command: [test, -e, paper.txt], on: ['invoice.*']}
""",
    "home/disk.txt": "95\n",
    "home/build.txt": "7\n",
    "home/builds.sh": """\
now=$(cat build.txt)
before=$(echo "$SENSOR_PREV_DATA" | sed 's/,.*//; s/[^0-9]//g')
if [ "$now" != "$before" ]; then
  printf '{"type": "build.done", "data": {"build": %s, "before": %s}}\\n' "$now" "${before:-0}"
fi
""",
    "home/nothing.sh": "exit 1\n",
    "home/app.log": "INFO started\n",
    "home/own_sensors.py": """\
from sensorium import Emit, PollingSensor, Signal


class Polls(PollingSensor):
    def init(self, context):
        starts = (context.saved or 0) + 1
        return starts, [Emit(Signal("polls.started", {"starts": starts}, attention="log"))]

    def handle_event(self, event, starts):
        return starts
""",
    "project/sensorium.yaml": "sensors:\n  tests: {script: tests.sh, interval: 1}\n",
    "project/tests.sh": 'echo \'{"condition_met": true, "message": "2 tests fail"}\'\n',
    "project/server.log": "listening\n",
    "elsewhere.log": "nothing\n",
}

AGENTS = """
from pathlib import Path
from sensorium.config.proposals import Proposal
from sensorium.api import agents, approvals
from sensorium.api.desk import Desk
from sensorium.system.paths import Home, Project

with Desk(Home.find(), Project(Path.cwd())) as desk:
    logs = {"inside": "server.log"} | dict.fromkeys(["approved", "undecided", "refused"], "../elsewhere.log")
    for name, log in logs.items():
        proposal = Proposal(section="sensors", name=name, settings={"log": log}, maker="chat")
        agents.save(desk, agents.draft(desk, proposal))
    (request,) = approvals.named(desk, "approved")
    approvals.approve(desk, request.name, request.digest)
    approvals.refuse(desk, "refused")
"""

NOTE_DIGESTS = """
import hashlib, json, pathlib

def noting(data=b"", *, plain=hashlib.blake2b, **options):
    result = plain(data, **options)
    with pathlib.Path(__file__).with_name("digests.jsonl").open("a") as file:
        file.write(json.dumps([result.hexdigest(), data.decode()]) + "\\n")
    return result

hashlib.blake2b = noting
"""


def record_daemon(root, env, name, url=None):
    home = root / "home"

    def run(*words, stdin="", check=True):
        argv = [sys.executable, "-P", *words]
        done = subprocess.run(
            argv, cwd=root / "project", env=env, input=stdin, text=True, capture_output=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def cli(*words, **options):
        return run("-m", "sensorium", *words, **options)

    for path, text in SOURCES.items():
        (root / path).parent.mkdir(mode=0o700, exist_ok=True)
        (root / path).write_text(text)
    cli("secret", "set", "TOKEN", stdin="not-a-real-token")
    if url:
        cli("secret", "set", "DATABASE", stdin=url)
        (home / "config.yaml").write_text("store: ${DATABASE}\nnode: a\n" + SOURCES["home/config.yaml"])
    cli("trust")
    cli("daemon", "start")
    try:
        run("-c", AGENTS)
        cli("pause", "paused")
        time.sleep(3)
        with (home / "app.log").open("a") as log:
            log.write("ERROR the payment failed\n")
        cli("emit", "order.made", "--id", "A1", "--message", "order A1", "--user")
        cli("emit", "invoice.due", "--message", "invoice 17", "--user")
        until(lambda: "consumer.parked" in cli("tail"), 90)
        cli("wait", "--as", "reader")
        cli("inbox", "--as", "reader")
    finally:
        cli("daemon", "stop")
    cli("emit", "note.left", "--message", "not yet read")
    facts = {"time": time.time()}
    facts["signals"] = [json.loads(line) for line in cli("tail").splitlines()]
    facts["consumers"] = json.loads(cli("status", "--json"))["consumers"]
    save(root, name, dump_postgresql(url) if url else dump_sqlite(home / "journal.db"), facts)


def record_embedded(root, env):
    program = Path(__file__).with_name("program.py")
    subprocess.run([sys.executable, "-P", program, root / "app.db"], env=env, check=True)
    save(root, "embedded", dump_sqlite(root / "app.db"), {"time": time.time()})


def dump_sqlite(file):
    with closing(sqlite3.connect(file)) as database:
        return "".join(f"{line}\n" for line in database.iterdump())


def dump_postgresql(url):
    argv = [programs() / "pg_dump", "--inserts", "--no-owner", "--schema", "sensorium", url]
    lines = subprocess.run(argv, check=True, text=True, capture_output=True).stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "SET ", "\\")))


def save(root, name, dump, facts):
    def portable(text):
        return text.replace(project_file_name(root), PROJECT_FILE).replace(str(root), ROOT)

    left_out = ("*.db*", "*.db-run/*", "*.db-run/*/*", "*.lock", "*.pyc", "runtime.log", "site/*")
    files = {
        str(file.relative_to(root)): file.read_text()
        for file in sorted(root.rglob("*"))
        if file.is_file() and not any(map(file.match, left_out))
    }
    digested = dict(map(json.loads, (root / "site/digests.jsonl").read_text().splitlines()))
    used = DIGEST.findall(dump + json.dumps(files))
    for digest in used:
        used += DIGEST.findall(digested.get(digest, ""))
    digests = {digest: digested[digest] for digest in used if digest in digested}
    folder = FIXTURES / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "journal.sql").write_text(portable(dump))
    state = json.dumps({**facts, "files": files, "digests": digests}, indent=1)
    (folder / "state.json").write_text(portable(state) + "\n")


@contextmanager
def scratch(released_source):
    """An empty folder, and the environment in which the release works there."""
    with TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (site := root / "site").mkdir()
        (site / "sitecustomize.py").write_text(NOTE_DIGESTS)
        env = {"PATH": os.defpath, "HOME": str(root / "user"), "SENSORIUM_HOME": str(root / "home")}
        path = f"{os.path.abspath(released_source)}:{site}"
        yield root, env | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}


def main(released_source):
    with scratch(released_source) as (root, env):
        record_embedded(root, env)
    with scratch(released_source) as (root, env):
        record_daemon(root, env, "sqlite")
    with scratch(released_source) as (root, env), Postgres() as server:
        record_daemon(root, env, "postgresql", server.database())


if __name__ == "__main__":
    main(sys.argv[1])
