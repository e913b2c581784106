"""The interface of a picking stage."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from sensorium.model.material import Gives
from sensorium.model.readings import Reading
from sensorium.pipeline.pick.sifted import Sifted

if TYPE_CHECKING:
    from sensorium.pipeline.pick.settings import PickSettings

ROW_PREFIX = "pick:"

_SEPARATOR = ": "


class PickRun(NamedTuple):
    """What every stage may know about the run whose items it gets."""

    sifted: Sifted
    source: str
    """The key of its source, where the sensor has a list of them."""
    since: float
    """The start of the downtime in which the items came, or else `now`."""
    now: float
    has_first_value: bool
    """This run is the first to show that the sensor gives values."""


class PickStage:
    """One stage between sifting and the gate. It gets a run's items in order, and may remember them."""

    TAKES: ClassVar[tuple[type, ...]] = ()
    """The types of item that `take` gets. Others pass unchanged."""
    PREFIX: ClassVar[str] = ""
    """What the names of its stored rows start with."""

    def __init__(self, settings: "PickSettings", saved: Mapping[str, Any], sources: Sequence[str]) -> None:
        """`saved` has the rows of all stages. `sources` has the keys of a list of sources."""

    @staticmethod
    def is_used(settings: "PickSettings", sources: Sequence[str]) -> bool:
        return True

    @staticmethod
    def gives(forms: Gives, given: Collection[str]) -> Gives:
        """The forms that leave it, from those that reach it and the names of the settings in use."""
        return forms

    async def prepare(self, sifted: Sifted) -> None:
        """Await what `take` will need. Only this source waits, and nothing of the run is stored yet.

        `replay` has no event loop and skips this, so `take` must also work without it.
        """

    def begin(self, run: PickRun) -> None:
        """Called before a run's first item."""

    def take(self, item: Any, run: PickRun) -> Iterable[Any]:
        """The items that go on in place of this one. Raise `BadInput` if it cannot be read."""
        return (item,)

    def end(self, run: PickRun) -> Iterable[Any]:
        """The items to add after a run's last one."""
        return ()

    @property
    def next_call(self) -> float | None:
        """When to call `due`, if no run comes before."""
        return None

    def due(self, now: float) -> Iterable[Reading]:
        """The readings that time alone has brought. They go straight to the gate."""
        return ()

    @property
    def latest_time(self) -> float:
        """The latest time in its rows."""
        return -math.inf

    def take_changes(self) -> Mapping[str, Any | None]:
        """Its rows that changed since the last take, without `PREFIX`, and with None for one to delete."""
        return {}


def rows_under(saved: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The rows whose names start with this prefix, without it."""
    return {name.removeprefix(prefix): row for name, row in saved.items() if name.startswith(prefix)}


def joined_key(outer: str, inner: str | None) -> str | None:
    """A key within a source, or within another key."""
    return f"{outer}{_SEPARATOR}{inner}" if outer and inner else outer or inner


def belongs_to(key: str | None, source: str) -> bool:
    """Whether a key is one that this source of a list gives."""
    return key is not None and (key == source or key.startswith(source + _SEPARATOR))
