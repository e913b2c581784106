"""The routing stages of each kind of consumer, in order."""

from collections.abc import Callable
from dataclasses import dataclass

from sensorium.config.plan import DeliverySpec, Plan
from sensorium.consumers.escalation import After, Fallback, SettledChanges
from sensorium.consumers.rules.routing import Notices, Stage
from sensorium.consumers.rules.selection import Subscription
from sensorium.consumers.rules.time_windows import TimeWindows
from sensorium.consumers.suppression import Suppressed
from sensorium.incidents.recording import IncidentStore
from sensorium.journal import Journal
from sensorium.model.receipts import Role


@dataclass(frozen=True)
class DeliverySetup:
    """Where a delivery's stages find their settings."""

    plan: Callable[[], Plan]
    delivery: DeliverySpec
    is_agent: bool
    """Its runs start an agent."""


def routing_stages(
    journal: Journal,
    role: Role,
    subscription: Callable[[], Subscription],
    setup: DeliverySetup | None,
) -> list[Stage]:
    """The routing stages in order. A conversation's own, and a delivery's breaker, come after."""
    wanted = subscription().filter
    stages: list[Stage] = [] if role.listens else [Notices(wanted)]
    stages.append(Suppressed(journal, names_dependants=not subscription().batch))
    is_folded_agent = setup and setup.is_agent and not subscription().batch
    if role is Role.CONVERSATION or is_folded_agent:
        stages.append(SettledChanges(journal, wanted.consumer))
    if setup and setup.delivery.config.fallback:
        stages.append(Fallback(journal, wanted.consumer, is_agent=setup.is_agent))
    if setup and (wait := setup.delivery.config.after):
        stages.append(After(journal, subscription(), wait, setup.plan, is_agent=setup.is_agent))
    stages.append(TimeWindows(lambda: subscription().governor, IncidentStore(journal).available_since))
    return stages
