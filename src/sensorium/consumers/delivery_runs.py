"""The start and the end of a delivery's runs: each is recorded, and others are told what came of it."""

from dataclasses import dataclass
from typing import Any

from sensorium.consumers.consumer import PendingWake
from sensorium.consumers.retrying import RetryingConsumer
from sensorium.consumers.rules.routing import FINISHED, is_notice
from sensorium.consumers.rules.selection import NotDue
from sensorium.consumers.runs import ConsumerRun, RunStatus, RunStore
from sensorium.consumers.stages import DeliverySetup
from sensorium.consumers.store import ConsumerStore
from sensorium.deliveries.contract import Undelivered
from sensorium.incidents.escalations import incidents_of, note_escalated
from sensorium.incidents.recording import IncidentStore
from sensorium.incidents.rules.wording import tail
from sensorium.incidents.tables import pages
from sensorium.model.filters import Envelope
from sensorium.model.receipts import Outcome
from sensorium.model.signals import MAX_SUMMARY_CHARS, Attention, Signal
from sensorium.model.text import cut, one_line

TAKEN_OVER = "consumer.taken_over"
MAX_OUTPUT_CHARS = 8000
_MAX_ERROR_CHARS = 1000
_MAX_TOPIC_CHARS = 80


@dataclass(frozen=True)
class RunResult:
    """How one run of a delivery went. Secrets are masked in all of its text."""

    started: float
    ended: float
    output: str
    """The end of what it printed."""
    failure: Undelivered | None


class DeliveryRuns:
    """Records a delivery's runs. Each run that `look` gives must be closed with `end_run`."""

    def __init__(self, consumer: RetryingConsumer, setup: DeliverySetup) -> None:
        self._consumer = consumer
        self._journal = consumer.journal
        self._clock = consumer.clock
        self._config = setup.delivery.config
        self._is_agent = setup.is_agent
        self._is_exclusive = self._is_agent and bool(self._config.fallback or self._config.after)

    def look(self, *, free: bool = False) -> PendingWake | NotDue:
        """The next run. An agent's is stored before it starts, so that others see it at work."""
        found = self._consumer.look(free=free)
        if isinstance(found, PendingWake) and self._is_agent:
            with self._journal.announced():
                self.close_interrupted()
                RunStore(self._journal).add(found.row.id, self._record(found, self._clock.now()))
                if self._is_exclusive:
                    IncidentStore(self._journal).mark_routes_changed()
                    self._tell_late_conversations(found)
        return found

    def close_interrupted(self) -> None:
        """End the record of a run that a runtime left unfinished."""
        with self._journal.transaction():
            self._consumer.require_lease()
            RunStore(self._journal).finish(self._consumer.join().id, RunStatus.INTERRUPTED, self._clock.now())

    def end_run(self, run: PendingWake, result: RunResult) -> None:
        """Store all that follows from the end of a run, in one transaction."""
        status = RunStatus.FAILED if result.failure else RunStatus.OK
        output = result.output[-MAX_OUTPUT_CHARS:]
        error = cut(str(result.failure or ""), _MAX_ERROR_CHARS)
        runs = RunStore(self._journal)
        with self._journal.transaction():
            if result.failure:
                self._consumer.failed(run, result.failure)
            else:
                self._consumer.succeeded(run)
            if not (
                self._is_agent and runs.finish(run.row.id, status, result.ended, output=output, error=error)
            ):
                ending = {"status": status, "ended": result.ended, "output": output, "error": error}
                runs.add(run.row.id, self._record(run, result.started, **ending))
            if self._config.after and not result.failure:
                self._note_escalated(run, self._config.after)
            if self._is_agent and output.strip() and not result.failure:
                self._tell_answer(run, output)
            if self._is_exclusive:
                with self._journal.announced():
                    IncidentStore(self._journal).mark_routes_changed()

    def _record(self, run: PendingWake, started: float, **ending: Any) -> ConsumerRun:
        return ConsumerRun.on_signals(
            sorted(run.wake.covered),
            run.sequences,
            started,
            timeout=getattr(self._config, "timeout", None) or 0.0,
            is_agent=self._is_agent,
            exclusive=self._is_exclusive,
            escalates=bool(self._config.after),
            **ending,
        )

    def _note_escalated(self, run: PendingWake, wait: float) -> None:
        envelopes = filter(None, map(self._journal.signals.get, run.sequences))
        incidents = incidents_of(self._journal, [each.signal for each in envelopes if not each.target])
        with self._journal.announced():
            for listed in (True, False):
                some = (each for at, each in incidents.items() if (at in run.wake.covered) == listed)
                note_escalated(self._journal, run.row.id, some, wait, listed=listed)

    def _tell_answer(self, run: PendingWake, output: str) -> None:
        signals = run.wake.signals
        # Two agents that each ask for the other's answers would otherwise feed each other for ever.
        if all(signal.type == FINISHED and is_notice(signal) for signal in signals):
            return
        others = f" and {len(signals) - 1} more" if len(signals) > 1 else ""
        topic = one_line(f"{signals[0].sensor}: {signals[0].summary}", _MAX_TOPIC_CHARS)
        head = f"{self._consumer.name} ran for {topic}{others}, and answered: "
        data = {
            "consumer": self._consumer.name,
            "signals": [signal.sequence for signal in signals],
            "output": output,
        }
        self._consumer.raise_notice(
            FINISHED, head + tail(output, MAX_SUMMARY_CHARS - len(head)), data, Attention.INFORM
        )

    def _tell_late_conversations(self, run: PendingWake) -> None:
        """A host may still show a wake that it did not confirm in time. The model then reads this with it."""
        late: dict[tuple[str, str], list[int]] = {}
        for page in pages(run.sequences):
            for receipt in ConsumerStore(self._journal).receipts(page):
                if receipt.outcome is Outcome.UNCONFIRMED:
                    late.setdefault((receipt.scope, receipt.consumer), []).append(receipt.sequence)
        for (scope, name), sequences in late.items():
            ids = ", ".join(map(str, sequences))
            summary = f"{self._consumer.name} has taken over id {ids}, so leave that alone"
            notice = Signal(
                TAKEN_OVER,
                None,
                summary,
                attention=Attention.INFORM,
                source=f"/consumer/{self._consumer.name}",
            )
            self._journal.signals.append([Envelope(notice, scope, name)], self._clock.now())
