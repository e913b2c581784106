"""Where a soak happens: a scratch home with its config, and the processes that descend from this one."""

import ctypes
import json
import os
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from string import Template

import psutil
import psycopg

from sensorium.config.secrets import Secrets
from sensorium.system.paths import Home
from tests.cli_harness import SENSORIUM, TIMEOUT, Running

TOKEN = "a-token-for-the-soak"
AFTER_SECONDS = 1
"""How long an incident lasts before the pager is told."""
SINGLE_SENSORS = ("worked_on", "timed_out", "acknowledged", "resolved", "returning", "removed")
"""The sensors that have one kind of outage each, and are named after it."""

DATABASE_ERRORS = (sqlite3.Error, psycopg.Error)

_SET_CHILD_SUBREAPER = 36

_FILES = {
    "count.sh": """n=${SENSOR_PREV_DATA//[^0-9]/}
echo "{\\"type\\": \\"soak.script\\", \\"data\\": {\\"n\\": $((n + 1))}}"
""",
    "counting.py": """from sensorium import Emit, Schedule, Sensor, Signal


class Counter(Sensor):
    class Config(Sensor.Config):
        every: float

    def init(self, context):
        return context.saved or 0, [Schedule(0)]

    def handle_event(self, event, n):
        return n + 1, [Emit(Signal("soak.python", {"n": n + 1})), Schedule(self.config.every)]
""",
    "outage.sh": """read -r key down < "$HOME/outages/$SENSOR_NAME"
[[ $down == *$SENSOR_NAME* ]] && met=true || met=false
echo "{\\"condition_met\\": $met, \\"key\\": \\"$key\\"}"
""",
    # It notes its prompt, and then hangs, or works for as long as it is kept busy.
    "agent.sh": """ulimit -S -f unlimited
prompt=$(cat)
printf '\\n%s\\n' "$(date +%s.%N) ${prompt//$'\\n'/ }" >> "$HOME/agent-runs"
[[ $1 == hang ]] && exec bash hang.sh
while read -r key < "$HOME/agent-busy" && [[ $prompt == *"$key is true"* ]]; do sleep 0.2; done
echo "I could not mend it"
""",
    # It always has a grandchild that only a kill of its group would end.
    "hang.sh": "sleep 100000 &\nwait\n",
    # A wake that is cut short by a kill must not spoil the line after it.
    "receive.sh": """ulimit -S -f unlimited
wake=$(cat)
printf '\\n%s\\n' "$wake" >> received.jsonl
""",
}

# Each entry is on one line and in braces, so that half of one is an error and never another address.
_CONFIG = Template("""\
$store
governor: {base_cooldown: 0.3, max_per_window: 999999, max_per_hour: 999999, max_per_day: 999999}
deliveries:
  command: {command: [bash, receive.sh], governor: false, $each}
  webhook: {webhook: '$url/webhook', governor: false, $each}
  pager: {webhook: '$url/pager', after: $after, sensors: [$paged], governor: false, $each}
  late_pager: {webhook: '$url/pager', after: 1d, sensors: [timed_out], governor: false, $each}
  agent: {command: [bash, agent.sh], sensors: [worked_on, acknowledged], $agent, $each}
  hanging_agent: {command: [bash, agent.sh, hang], sensors: [timed_out], $agent, timeout: 1, $enabled}
sensors:
  script: {script: count.sh, interval: $gap, $leased$each}
  python: {python: 'counting:Counter', every: $gap, $leased$each}
  cause: {script: outage.sh, interval: 0.5, $leased$each}
  dependant: {script: outage.sh, interval: 0.4, depends_on: cause, $leased$each}
  worked_on: {script: outage.sh, interval: 0.7, $leased$each}
  timed_out: {script: outage.sh, interval: 0.7, $leased$each}
  acknowledged: {script: outage.sh, interval: 0.7, $leased$each}
  resolved: {script: outage.sh, interval: 0.7, $leased$each}
  returning: {script: outage.sh, interval: 0.7, $leased$each}
  inbound: {webhook: $port, secret: TOKEN, $each}
  log: {log: logs/app.log, settle: 0.05, habituation: false, engagement: {burst_threshold: 9999}, $each}
  hang: {script: hang.sh, interval: 0.5, $each}
""")
_REMOVABLE = Template("  removed: {script: outage.sh, interval: 0.7, $each}\n")


class SoakEnvironment:
    """The scratch home of a soak. With a `server` the journal is in PostgreSQL, and there are two nodes."""

    def __init__(self, folder: Path, url: str, server=None, traffic=1.0):
        self.folder = folder
        self.server = server
        self.traffic = traffic
        """Scales the rate at which the sources count."""
        self._url = url
        self._other_node = None
        self.sensors_off_until = 0.0
        """The monotonic time at which the config last lacked sensors. It is infinite while it does."""
        self._database_url = server.database() if server else ""
        self.config = folder / "config/sensorium"
        self.disk = folder / "disk"
        self.state = self.disk / "sensorium"
        self.env = {"HOME": str(folder), "PATH": os.environ["PATH"], "XDG_STATE_HOME": str(self.disk)}
        self.env["XDG_CONFIG_HOME"] = str(self.config.parent)
        self.env["PYTHONFAULTHANDLER"] = "1"
        self.stderr_lines = []
        """What every command printed on stderr, as lists of lines."""
        (self.config / "logs").mkdir(parents=True)
        self.disk.mkdir()
        for name, text in _FILES.items():
            (self.config / name).write_text(text)
        self.agent_busy = folder / "agent-busy"
        """While this file has a line with an outage's key, the agent does not finish a run on that outage."""
        self.agent_busy.touch()
        self.config_lock = threading.RLock()
        """Held by whoever writes the config, and for as long as a fault keeps it spoiled."""
        self._settings = {"timeout": 30, "has_removable": False}
        (folder / "outages").mkdir()
        (folder / "outages/dependant").symlink_to("cause")  # So that both change at one moment.
        for sensor in ("cause", *SINGLE_SENSORS):
            self.set_down(sensor, "no-outage")
        # Bound but not listening, it keeps the port from other programs while the runtime is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        # Orphans become our children, so nothing that the runtime leaves behind can get out of sight.
        if ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError("this process cannot adopt orphans")

    def config_text(self, enabled=True):
        switch = f"enabled: {str(enabled).lower()}"
        store, leased = ("store: ${DATABASE}\nnode: a", "run_on: any, ") if self.server else ("", "")
        values = {
            "url": self._url,
            "port": self.port,
            "gap": 0.2 / self.traffic,
            "after": AFTER_SECONDS,
            "paged": ", ".join(
                name for name in ("cause", "dependant", *SINGLE_SENSORS) if name != "timed_out"
            ),
            "agent": "format: text, fallback: true, gather: 0, governor: false",
            "enabled": switch,
            "each": f"timeout: {self._settings['timeout']}, {switch}",
            "store": store,
            "leased": leased,
        }
        templates = [_CONFIG, _REMOVABLE] if self._settings["has_removable"] else [_CONFIG]
        return "".join(template.substitute(values) for template in templates)

    def edit_config(self, **settings):
        """Save a sound config. Another `timeout` restarts the entries, and `has_removable` adds a sensor."""
        with self.config_lock:
            self._settings |= settings
            self.save_config(self.config_text())

    def save_config(self, text):
        """In place and in two writes, as the worst editor does."""
        with self.config_lock, (self.config / "config.yaml").open("w") as file:
            time.sleep(0.01)
            file.write(text)

    def set_down(self, sensor, key, *down):
        """From now on this sensor and its dependant report this key: as true if they are among `down`."""
        (draft := self.folder / f"outages/{sensor}.new").write_text(f"{key} {' '.join(down)}\n")
        draft.rename(self.folder / "outages" / sensor)

    def query(self, statement):
        """The rows of a SELECT on the journal. It may raise one of `DATABASE_ERRORS`."""
        if self.server:
            with psycopg.connect(self._database_url, options="-c search_path=sensorium") as connection:
                return connection.execute(statement).fetchall()
        with closing(sqlite3.connect(f"file:{self.state}/journal.db?mode=ro", uri=True)) as connection:
            return connection.execute(statement).fetchall()

    def prepare_nodes(self):
        """Give both nodes the database, and the second a home with the work that they share."""
        url = f"{self._database_url}?lease=3s&connect_timeout=2"
        self.call("secret", "set", "DATABASE", stdin=url)
        (other := self.folder / "other").mkdir()
        Secrets(Home(other, other, other)).set("DATABASE", url)
        for name in (*_FILES, "received.jsonl"):
            (other / name).symlink_to(self.config / name)
        shared = self.config_text().partition("  inbound:")[0]
        (other / "config.yaml").write_text(shared.replace("node: a", "node: b"))

    def start_other_node(self):
        env = self.env | {"SENSORIUM_HOME": str(self.folder / "other")}
        self._other_node = Running([SENSORIUM, "daemon", "start", "--foreground"], cwd=self.folder, env=env)
        self.stderr_lines.append(self._other_node.errors)

    def end_other_node(self, *, kill=False):
        if kill:
            self._other_node.process.kill()
        self._other_node.stop()

    def call(self, *words, stdin="", check=True):
        done = subprocess.run(
            [SENSORIUM, *words],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.env,
            timeout=2 * TIMEOUT,
        )
        self.stderr_lines.append(done.stderr.splitlines())
        assert not (check and done.returncode), f"`sensorium {' '.join(words)}` failed: {done.stderr}"
        return done.stdout

    def start(self, *words, **options):
        running = Running([SENSORIUM, *words], cwd=self.folder, env=self.env, **options)
        self.stderr_lines.append(running.errors)
        return running

    def is_served(self):
        """Whether a runtime has got as far as running its sensors."""
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def runtime_log(self):
        with suppress(FileNotFoundError):
            return (self.state / "runtime.log").read_text(errors="replace")
        return ""

    def descendants(self):
        """The living processes, but for the database server. Orphans that have ended are reaped."""
        living = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError):
                if process.status() != psutil.STATUS_ZOMBIE:
                    living += [] if process.name() == "postgres" else [process]
                elif os.getsid(process.pid) != os.getsid(0):
                    os.waitpid(process.pid, os.WNOHANG)
        return living

    def holder(self):
        """The id of the last process that became the runtime."""
        with suppress(OSError, ValueError):
            return json.loads((self.state / "journal.db-run/runtime.lock").read_text())["pid"]
        return None

    def runtimes(self):
        """The runtime, and any that is starting: a listener that finds none starts or hosts one too."""
        found, holder = [], self.holder()
        for process in self.descendants():
            with suppress(psutil.Error):
                if process.pid == holder or (
                    process.ppid() == os.getpid() and "--detach" in process.cmdline()
                ):
                    found.append(process)
        return found

    def close(self):
        self._reserved.close()
        while left := self.descendants():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
