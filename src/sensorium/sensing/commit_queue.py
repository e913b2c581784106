"""One sensor's commits that are not yet in the journal."""

import asyncio
from collections import deque
from collections.abc import Callable

from sensorium.sensing.commits import Commit, Committed
from sensorium.sensing.committer import GroupCommitter

UNSTORED_STEPS = 1000
"""While the journal is away a sensor goes on for this many steps with news, and then waits."""


class CommitQueue:
    """Hands a sensor's commits to the committer, and learns from the results whether the sensor has ended."""

    def __init__(
        self,
        committer: GroupCommitter,
        current: Callable[[], Commit],
        on_end: Callable[[], None],
        *,
        retired: bool,
    ) -> None:
        """`current` makes a commit of the sensor's state as it is now."""
        self._committer = committer
        self._current = current
        self._on_end = on_end
        self._unstored: deque[asyncio.Future[Committed]] = deque()
        self._may_retire = False
        self._has_quiet_steps = False
        self.retired = retired
        self.fenced = False
        """Someone removed the sensor or claimed it anew."""

    def submit(self, commit: Commit) -> None:
        """Queue a commit that was made by `current`, and so covers all earlier steps."""
        self._has_quiet_steps = False
        self._may_retire |= commit.retire or commit.retire_if_fired
        self._unstored.append(stored := self._committer.submit(commit))
        stored.add_done_callback(self._on_stored)

    def submit_later(self) -> None:
        """Note a step with no news. Such steps share one commit."""
        self._has_quiet_steps = True
        self._committer.ask_later(self)

    def catch_up(self) -> None:
        """Queue the commit for the steps that had no news."""
        if self._has_quiet_steps:
            self.submit(self._current())

    def must_wait(self) -> bool:
        """Whether the journal is too far behind, or the last step may have retired the sensor."""
        return self._may_retire or len(self._unstored) >= UNSTORED_STEPS

    async def keep_up(self) -> None:
        """Wait until `must_wait` is false."""
        if self._may_retire:
            await self.stored()
            self._may_retire = False
        elif len(self._unstored) >= UNSTORED_STEPS:
            await asyncio.wait([self._unstored[0]])

    async def stored(self) -> None:
        """Wait until every step so far is in the journal."""
        self.catch_up()
        if self._unstored:
            # A plain await of one that is done would not let its callback run first.
            await asyncio.wait([self._unstored[-1]])

    async def synced(self) -> None:
        """Wait until what is stored would also survive a loss of power."""
        await self._committer.sync()

    def _on_stored(self, stored: asyncio.Future[Committed]) -> None:
        self._unstored.popleft()
        result = stored.result()
        if not (self.retired or self.fenced) and (result.retired or not result.accepted):
            self.retired = result.retired
            self.fenced = not result.accepted
            self._on_end()
