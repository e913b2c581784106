"""What one delivery has done: its recent runs, each with its signals and what it printed."""

from dataclasses import dataclass

from sensorium.api.context import AppContext
from sensorium.api.reporting.health import ConsumerStatus, status
from sensorium.consumers.runs import ConsumerRun, RunStore
from sensorium.consumers.store import ConsumerStore
from sensorium.model.receipts import Role
from sensorium.model.signals import Signal
from sensorium.system.paths import USER_SCOPE

_SIGNALS_SHOWN = 10


@dataclass(frozen=True)
class DeliveryHistory:
    """All that `sensorium why` shows of a delivery."""

    delivery: ConsumerStatus | None
    """The delivery's status, or None until a runtime has seen it."""
    runs: list[ConsumerRun]
    """Oldest first."""
    signals: dict[int, Signal]
    """The first few of each run, as far as the journal still has them."""


def delivery_history(
    app: AppContext, name: str, last: int = 10, scope: str | None = None
) -> DeliveryHistory | None:
    """The history of the project's delivery of this name, else the user's, or None."""
    scopes = (app.scope, USER_SCOPE) if scope is None else (scope,)
    if (found := next((each for each in scopes if (each, name) in app.plan().deliveries), None)) is None:
        return None
    row = ConsumerStore(app.journal).get(Role.DELIVERY, found, name)
    runs = RunStore(app.journal).newest(row.id, last) if row else []
    envelopes = (
        app.journal.signals.get(sequence) for run in runs for sequence in run.signals[:_SIGNALS_SHOWN]
    )
    key = Role.DELIVERY, found, name
    delivery = next(
        (each for each in status(app).consumers if (each.role, each.scope, each.name) == key), None
    )
    return DeliveryHistory(delivery, runs, {each.signal.sequence: each.signal for each in envelopes if each})
