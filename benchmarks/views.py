"""The Sensors page with 1,000 sensors and 1,000,000 signals. A tenth of the sensors have an open incident."""

import time
from collections.abc import Iterator
from subprocess import DEVNULL, PIPE

import httpx2

from benchmarks.harness import BIN, Row, Scratch, cpu_seconds, scratch
from sensorium.api.context import AppContext
from sensorium.model.filters import Envelope
from sensorium.model.signals import Signal
from sensorium.system.paths import Home

SENSORS = 1000
SIGNALS = 1_000_000
REQUESTS = 5
TARGET_SECONDS = 0.15
PATHS = (
    *("/", "/?q=s1", "/incidents", "/sensors/s0", "/add?kind=http", "/signals", "/signals?sensor=emit"),
    *("/signals?type=order.*", "/consumers", "/deliveries/pager", "/metrics"),
)

_BATCH = 10_000


def fill(workspace: Scratch) -> None:
    """Store facts that no listener has had, which is the most work for the counts."""
    with AppContext(Home(workspace.home, workspace.home, workspace.home), None) as app:
        facts = [Signal("order.created", summary="an order", source=f"/sensor/s{n}") for n in range(SENSORS)]
        for _ in range(SIGNALS // _BATCH):
            app.journal.signals.append([*map(Envelope, facts)] * (_BATCH // SENSORS), time.time())


def rows() -> Iterator[Row]:
    with scratch() as workspace:
        sensors = {
            f"s{n}": {"command": f"echo {n % 10}", "below": 1, "interval": "1h"} for n in range(SENSORS)
        }
        pager = {"command": ["cat"], "format": "text", "on": ["condition.*"], "gather": 0}
        workspace.configure(sensors=sensors, deliveries={"pager": pager})
        fill(workspace)
        with (
            workspace.run(),
            workspace.process(BIN / "sensorium", "web", stdout=PIPE, stderr=DEVNULL) as server,
        ):
            address, _, token = server.stdout.readline().strip().partition("/?token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(base_url=address, headers=headers, timeout=120, trust_env=False) as client:
                while "state-starting" in client.get("/?page=1").text:
                    time.sleep(2)
                for path in PATHS:
                    client.get(path).raise_for_status()
                    began = cpu_seconds(server.pid)
                    for _ in range(REQUESTS):
                        client.get(path)
                    each = (cpu_seconds(server.pid) - began) / REQUESTS
                    ours = f"{1000 * each:.0f} ms of CPU"
                    yield Row(f"the page's `{path}`", ours, "", "150 ms", each <= TARGET_SECONDS)
