"""Listeners: consumers with little room, which live in the process that shows their wakes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

from sensorium.config.plan import View
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.loop import FINISH_TIMEOUT, ConsumerLoop
from sensorium.consumers.presence import Presence, be_present
from sensorium.consumers.rules.runs import PendingWake
from sensorium.consumers.rules.selection import NotDue, Subscription
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.filters import Filter
from sensorium.model.receipts import Outcome, Role
from sensorium.model.wakes import Wake
from sensorium.system.paths import USER_SCOPE

Send = Callable[[Wake], Awaitable[None]]
"""Shows a wake. If it raises, the wake stays pending."""

_UNGOVERNED_BATCH = 1000


def listener_subscription(
    name: str, scope: str, view: View, sensors: Sequence[str] = (), prompt: bool = False
) -> Subscription:
    wanted = Filter(name, scope, (USER_SCOPE,), tuple(sorted(view.hidden)), tuple(sensors))
    return Subscription(wanted, view.governor, None if view.governor else _UNGOVERNED_BATCH, prompt)


class Listener:
    """Sends one reader its wakes. Inside `async with` it is present, and its project's built-ins run."""

    def __init__(
        self,
        async_journal: AsyncJournal,
        presence: Presence,
        view: Callable[[], View],
        *,
        sensors: Sequence[str] = (),
        prompt: bool = False,
        adjust: Callable[[Subscription], Subscription] = lambda subscription: subscription,
    ) -> None:
        def subscription() -> Subscription:
            return adjust(listener_subscription(presence.name, presence.scope, view(), sensors, prompt))

        self.async_journal = async_journal
        self.presence = presence
        role = Role.CONVERSATION if presence.host else Role.LISTENER
        self.consumer = Consumer(async_journal.journal, async_journal.clock, role, subscription)
        self.loop = ConsumerLoop(async_journal, self.consumer)
        self._stack = ExitStack()

    async def __aenter__(self) -> Self:
        await self.async_journal.call_with_retry(self.consumer.join)
        self._stack.enter_context(be_present(self.async_journal.journal.run_dir, self.presence))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stack.close()

    async def next_wake(self, send: Send, outcome: Outcome = Outcome.TOLD) -> None:
        """Wait for one wake, and send it."""
        await self.loop.repeat(partial(self.take, send, outcome))

    async def take(
        self, send: Send, outcome: Outcome = Outcome.TOLD, *, skip_budget: bool = False
    ) -> NotDue | None:
        """Send a wake if one is due, else say when to look again. See `Consumer.take`."""
        with self.async_journal.clock.busy():
            if isinstance(found := await self.loop.poll(skip_budget=skip_budget), NotDue):
                return found
            # A stop that comes between showing a wake and noting it would have it shown again.
            sending = asyncio.create_task(self._send(send, found, outcome))
            try:
                await asyncio.shield(sending)
            except asyncio.CancelledError:
                await asyncio.wait([sending], timeout=FINISH_TIMEOUT)
                sending.cancel()
                raise
            finally:
                self.loop.release()
            return None

    async def _send(self, send: Send, pending: PendingWake, outcome: Outcome) -> None:
        await send(pending.wake)
        await self.async_journal.call_with_retry(self.consumer.succeed, pending, outcome)
