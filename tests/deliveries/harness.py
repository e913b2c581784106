"""A runtime's parts on a manual clock, made from real config files, and a command to deliver to."""

import json
import sys
import time
from contextlib import AsyncExitStack

from sensorium import Signal
from sensorium.api.reporting.health import trouble_of
from sensorium.config.secrets import Secrets
from sensorium.consumers.delivering import DeliveryPool
from sensorium.consumers.store import ConsumerStore
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome, Role
from sensorium.sensing.factory import SensorFactory
from sensorium.sensing.pool import RunnerPool
from sensorium.sensing.supervisor import Supervisor
from sensorium.testing import ManualClock
from tests.config.workspace import Workspace


class DeliveryHarness:
    """Runs deliveries against a real journal, on a manual clock."""

    def __init__(self, root):
        self.root = root
        self.workspace = Workspace(root)
        self.app = self.workspace.app
        self.journal = self.app.journal
        self.secrets = Secrets(self.workspace.home)
        self.clock = ManualClock(time.time())  # Receivers check a signature's time against their own.
        self._stack = AsyncExitStack()

    async def start(self, **sections):
        """Write the user's config, if one is given, and start on it."""
        self.async_journal = await self._stack.enter_async_context(AsyncJournal(self.journal, self.clock))
        factory = SensorFactory(self.workspace.home, self.clock)
        delivering = DeliveryPool(self.async_journal, factory.context, factory.masker)
        self.delivering = await self._stack.enter_async_context(delivering)
        self.sensing = await self._stack.enter_async_context(RunnerPool(self.async_journal))
        self._supervisor = Supervisor(self.async_journal, self.sensing, factory)
        await self.edit(**sections)
        await self.clock.settle()

    async def edit(self, **sections):
        if sections:
            self.workspace.user(json.dumps(sections))
        self.workspace.restart()
        plan = self.workspace.plan()
        assert not [str(problem) for problem in plan.problems if "secret set" not in problem.text]
        await self.delivering.apply(plan)
        await self._supervisor.follow(plan, 0)

    async def stop(self):
        await self._stack.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    def put(self, *signals, source="/emit", scope="", maker=""):
        """Store signals. A text stands for a fact with that summary."""
        signals = [Signal("job.due", summary=each) if isinstance(each, str) else each for each in signals]
        entries = [
            Envelope(each.finished(id="", time=0, sequence=0, source=source), scope, maker=maker)
            for each in signals
        ]
        return self.journal.signals.append(entries, self.clock.now())

    async def emit(self, *signals, **origin):
        stored = self.put(*signals, **origin)
        await self.clock.settle()
        return stored

    def stored(self, signal_type):
        return [entry.signal for entry in self.journal.signals.newest(1000, types=[signal_type])][::-1]

    def row(self, name, scope=""):
        return ConsumerStore(self.journal).get(Role.DELIVERY, scope, name)

    def trouble(self, name, scope=""):
        return trouble_of(self.row(name, scope).state, self.clock.now())

    def parked(self, name):
        entries = ConsumerStore(self.journal).with_outcome(self.row(name).id, Outcome.PARKED)
        return [entry.signal.summary for entry in entries]

    def receiver(self, name="got", then=""):
        return Receiver(self.root / f"{name}.jsonl", then)


class Receiver:
    """A command that keeps what each run read, and then runs a line of shell with that in `$wake`."""

    def __init__(self, file, then):
        self.file = file
        self.command = ["sh", "-c", f'wake=$(cat); printf "%s\\n" "$wake" >> "$0"; {then}', str(file)]

    @property
    def wakes(self):
        return [json.loads(line) for line in self.file.read_text().splitlines()] if self.file.exists() else []

    @property
    def prompts(self):
        """With `format: text`: the lines of each run, without the one that opens it."""
        text = self.file.read_text() if self.file.exists() else ""
        return [prompt.splitlines()[1:] for prompt in text.split("Sensorium reports")[1:]]

    @property
    def runs(self):
        return [[signal["summary"] for signal in wake["signals"]] for wake in self.wakes]


def python(code):
    return [sys.executable, "-c", code]
