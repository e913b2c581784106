"""An agent's open conversation, with the test in the place of its host."""

from collections.abc import Awaitable, Callable, Collection

from sensorium.consumers import conversations
from sensorium.consumers.listener import Listener
from sensorium.model.receipts import Outcome
from sensorium.model.wakes import Wake


class Conversation:
    """Made by `Harness.open_conversation`. It is given a wake only when the test calls `take`."""

    def __init__(self, listener: Listener, settle: Callable[[], Awaitable[None]]) -> None:
        self._listener = listener
        self._consumer = conversations.Conversation(listener.consumer)
        self._settle = settle
        self._sent: Collection[int] = ()

    async def take(self, *, confirm: bool = True, in_turn: bool = False) -> str:
        """Return the lines of the wake that is due now, or "". A confirmed wake starts a turn.

        With `in_turn` the agent is already awake, so it gets whatever is pending at no cost to its budget.
        """
        lines = []

        async def keep(wake: Wake) -> None:
            lines.extend(wake.lines())
            self._sent = wake.covered

        await self._listener.take(keep, Outcome.TOLD if confirm else Outcome.UNCONFIRMED, skip_budget=in_turn)
        await self._settle()
        return "\n".join(lines)

    async def confirm(self) -> None:
        """Report that the host has shown the last wake to the model."""
        await self._listener.async_journal.call(self._consumer.confirm, self._sent)
        await self._settle()

    async def end_turn(self) -> None:
        """Report that the model has finished its turn."""
        await self._listener.async_journal.call(self._consumer.end_turn)
        await self._settle()

    async def close(self) -> None:
        await self._listener.__aexit__()
        await self._settle()
