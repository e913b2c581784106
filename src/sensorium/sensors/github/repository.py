"""One poll's access to a repository: its requests, its permission errors and the ids of its facts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sensorium.model.directives import Directive, Emit, Fail, Record
from sensorium.model.signals import Signal
from sensorium.model.text import one_line
from sensorium.sensors.github.api import Forbidden, GitHubApi
from sensorium.sensors.github.targets import Target


class Repository:
    """The requests of one poll, and the state that it builds up. A poll that fails discards both."""

    def __init__(self, api: GitHubApi, target: Target, state: dict[str, Any], now: float) -> None:
        self.api = api
        self.target = target
        self.state = dict(state)
        self.now = now
        self.refusals: list[str] = []

    @property
    def _path(self) -> str:
        return str(self.state.get("path") or f"/repos/{self.target.repository}")

    async def get(self, path: str) -> Any:
        """Read one object. If the repository was renamed or transferred, keep its new address."""
        data, moved_to = await self.api.get_following(self._path + path)
        if moved_to.endswith(path):
            self.state["path"] = moved_to.removesuffix(path)
        return data

    async def items(self, path: str, field: str = "") -> list[Any]:
        return await self.api.items(self._path + path, field)

    @contextmanager
    def unless_forbidden(self, what: str) -> Iterator[None]:
        """Let the rest of the poll go on if the token may not read `what`. The run still counts as failed."""
        try:
            yield
        except Forbidden as refusal:
            self.refusals.append(f"the token may not read {what}, so only the rest is told: {refusal}")

    def fact(self, kind: str, key: str, summary: str, url: Any, /, **data: Any) -> Signal:
        """A `github.KIND` fact. `key` makes its id, so that it is stored once."""
        label = self.target.label
        about = {"ref": label} if self.target.ref else {"pull_request": label}
        summary = one_line(f"{label}: {summary}", 400)
        return Signal(f"github.{kind}", {**about, "url": url, **data}, summary, id=f"{label}/{kind}/{key}")

    def outcome(self, facts: list[Signal], output: str) -> list[Directive]:
        failure = [Fail(f"{self.target.label}: {self.refusals[0]}")] if self.refusals else []
        return [*map(Emit, facts), Record(output), *failure]


def timestamp(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0
