"""What incidents know of the configured deliveries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sensorium.incidents.rules.incident import ConsumerKey, Origin
from sensorium.model.filters import Filter
from sensorium.model.records import load_record


@dataclass(frozen=True)
class Responder:
    """A delivery that is turned on, as one node declares it."""

    filter: Filter
    node: str = ""
    fallback: bool = False
    after: float | None = None
    is_agent: bool = False

    @property
    def key(self) -> ConsumerKey:
        return ConsumerKey(self.filter.scope, self.filter.consumer)

    @property
    def is_on_call(self) -> bool:
        """Whether it has a place in line. Changes and facts are incidents only for such a delivery."""
        return self.fallback or self.after is not None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"filter": self.filter.to_json()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Responder":
        return load_record(cls, {**stored, "filter": Filter.from_json(stored["filter"])})


def responders_for(origin: Origin, signal_type: str, responders: Iterable[Responder]) -> list[Responder]:
    """Those that get such a signal."""

    def gets(responder: Responder) -> bool:
        example = origin.example(signal_type, responder.node)
        return responder.filter.admits(example) and not responder.filter.refusal_of_notice(example)

    return list(filter(gets, responders))
