"""Records what Sensorium 0.1.0 stores, by using that release. It takes about two minutes.

git worktree add ../released 29f275b
python -m tests.upgrade.record_0_1_0 ../released/src
"""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from tests.cli_harness import until
from tests.postgres import Postgres
from tests.upgrade.recording import (
    dump_postgresql,
    dump_sqlite,
    run_python,
    save,
    scratch,
    snapshot,
    write_files,
)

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
from sensorium.control import agents, approvals
from sensorium.control.desk import Desk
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


def record_daemon(root, env, name, url=None):
    home = root / "home"

    run = partial(run_python, root, env)
    cli = partial(run, "-m", "sensorium")
    write_files(root, SOURCES)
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
    dump = dump_postgresql(url) if url else dump_sqlite(home / "journal.db")
    save(root, f"0.1.0/{name}", dump, snapshot(root), facts)


def record_embedded(root, env):
    program = Path(__file__).with_name("program_0_1_0.py")
    subprocess.run([sys.executable, "-P", program, root / "app.db"], env=env, check=True)
    save(root, "0.1.0/embedded", dump_sqlite(root / "app.db"), snapshot(root), {"time": time.time()})


def main(released_source):
    with scratch(released_source) as (root, env):
        record_embedded(root, env)
    with scratch(released_source) as (root, env):
        record_daemon(root, env, "sqlite")
    with scratch(released_source) as (root, env), Postgres() as server:
        record_daemon(root, env, "postgresql", server.database())


if __name__ == "__main__":
    main(sys.argv[1])
