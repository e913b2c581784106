"""Records what Sensorium 0.2.0 stores, by using that release. It takes about two minutes.

git worktree add ../released ae89300
python -m tests.upgrade.record_0_2_0 ../released/src
"""

import json
import signal
import sys
from functools import partial
from pathlib import Path

from tests.postgres import Postgres
from tests.sensors.github.fake_github import TOKEN
from tests.servers import PASSWORD
from tests.upgrade.fixtures import MAIL, WEB
from tests.upgrade.recording import (
    dump_postgresql,
    dump_sqlite,
    run_python,
    save,
    scratch,
    snapshot,
    write_files,
)
from tests.upgrade.services import MAIL_USER, services

CONFIG = f"""\
sensors:
  redis: {{command: 'cat redis.txt', match: down, interval: 1m}}
  api: {{command: 'cat api.txt', match: down, interval: 1m, depends_on: redis}}
  fan: {{command: 'cat fan.txt', match: down, interval: 1m}}
  backup: {{command: 'cat backup.txt', interval: 1m}}
  errors: {{log: app.log, match: ERROR}}
  latency: {{log: latency.log, extract: 'took (\\d+) ms', unusual: high}}
  inbox: {{mail: 'imap://{MAIL_USER}@{MAIL}/INBOX', password: MAIL_PASSWORD, interval: 5m}}
  news: {{feed: '${{FEED_URL}}', interval: 5m}}
  pull: {{github: 'o/r#7', base_url: 'http://{WEB}', token: GITHUB, interval: 5m}}
deliveries:
  oncall:
    command: [sh, -c, 'cat >> oncall.txt; echo I restarted it']
    format: text
    fallback: true
    sensors: [redis, api, fan, backup, errors]
  phone:
    command: [sh, -c, 'cat >> phone.jsonl']
    after: 15m
    sensors: [redis, api, fan, backup, errors, inbox]
  archive: {{command: [sh, -c, 'cat >> archive.jsonl'], on: ['order.*'], governor: {{max_per_day: 2}}}}
  printer: {{command: [test, -e, paper.txt], on: ['invoice.*']}}
"""
SOURCES = {
    "home/redis.txt": "up\n",
    "home/api.txt": "up\n",
    "home/fan.txt": "up\n",
    "home/app.log": "INFO started\n",
    "home/latency.log": "",
    "project/sensorium.yaml": "sensors:\n  tests: {script: tests.sh, interval: 5m}\n",
    "project/tests.sh": 'echo \'{"condition_met": true, "message": "2 tests fail"}\'\n',
    "project/server.log": "listening\n",
    "elsewhere.log": "nothing\n",
}


def record_daemon(root, env, name, url=None):
    run = partial(run_python, root, env)
    cli = partial(run, "-m", "sensorium")
    with services() as servers:
        config = CONFIG.replace(WEB, servers.placeholders[WEB]).replace(MAIL, servers.placeholders[MAIL])
        write_files(root, SOURCES | {"home/config.yaml": ""})
        secrets = {"MAIL_PASSWORD": PASSWORD, "GITHUB": TOKEN, "FEED_URL": servers.web.url("/feed")}
        if url:
            secrets["DATABASE"] = url
            config = "store: ${DATABASE}\nnode: a\n" + config
        for secret, value in secrets.items():
            cli("secret", "set", secret, stdin=value)
        write_files(root, {"home/config.yaml": config})
        cli("trust")
        env |= {"MAIL_PORT": str(servers.mail.port), "MAIL_USER": MAIL_USER, "MAIL_PASSWORD": PASSWORD}
        session = Path(__file__).with_name("session_0_2_0.py")
        # Only a runtime on SQLite keeps quiet steps in the spool.
        ended = run(session) if url else run(session, "kill", status=-signal.SIGKILL)
    # Before any command, which would take in the spool.
    dump = dump_postgresql(url) if url else dump_sqlite(root / "home/journal.db")
    files = snapshot(root)
    facts = {
        "time": float(ended),
        "signals": [json.loads(line) for line in cli("tail").splitlines()],
        "status": json.loads(cli("status", "--json")),
        "incidents": json.loads(cli("incidents", "--json"))["incidents"],
    }
    placeholders = servers.placeholders | ({"<database>": url} if url else {})
    save(root, f"0.2.0/{name}", dump, files, facts, placeholders)


def record_embedded(root, env):
    (root / "project").mkdir()
    print(run_python(root, env, Path(__file__).with_name("program_0_2_0.py"), root / "app.db"))
    save(root, "0.2.0/embedded", dump_sqlite(root / "app.db"), snapshot(root), {})


def main(released_source):
    with scratch(released_source) as (root, env):
        record_embedded(root, env)
    with scratch(released_source) as (root, env):
        record_daemon(root, env, "sqlite")
    with scratch(released_source) as (root, env), Postgres() as server:
        record_daemon(root, env, "postgresql", server.database())


if __name__ == "__main__":
    main(sys.argv[1])
