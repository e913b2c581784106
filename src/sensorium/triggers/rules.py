"""Trigger rules: which of an agent's lifecycle events are recorded, and how much they may disturb."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from sensorium.model.errors import BadInput, suggestion
from sensorium.model.patterns import Pattern
from sensorium.model.settings import Settings
from sensorium.model.signals import Attention
from sensorium.triggers.events import EVENT_TYPES


def _selects(on: str, event_type: str) -> bool:
    return Pattern("**" if on == "*" else on).matches(event_type)


def _selects_some(on: str) -> str:
    if not any(_selects(on, event_type) for event_type in EVENT_TYPES):
        hint = suggestion(on, EVENT_TYPES) or f"; write * or one of {', '.join(EVENT_TYPES)}"
        raise BadInput(f"{on!r} is no lifecycle event{hint}")
    return on


class Rule(Settings):
    """Selects lifecycle events to record, and gives them an attention."""

    on: Annotated[
        str,
        AfterValidator(_selects_some),
        WithJsonSchema({"type": "string", "examples": [*EVENT_TYPES, "session.*", "*"]}),
    ]
    """An event type, a pattern such as `session.*`, or `*` for any event."""
    # These two take no null: a filter that was left empty must not match everything.
    tool: str = Field("", min_length=1)
    """Only events of the tool with exactly this name."""
    session: str = Field("", min_length=1)
    """Only events of the conversation with this id."""
    attention: Attention = Attention.LOG
    """Above `log`, its matches also reach consumers."""

    def matches(self, event_type: str, *, tool: str | None = None, session: str | None = None) -> bool:
        return _selects(self.on, event_type) and self.tool in ("", tool) and self.session in ("", session)


def first_match(
    rules: Iterable[tuple[int, Rule]], event_type: str, *, tool: str | None = None, session: str | None = None
) -> tuple[int, Rule] | None:
    """The rule that records this event, with its index in the config. Other types match no rule."""
    if event_type in EVENT_TYPES:
        for index, rule in rules:
            if rule.matches(event_type, tool=tool, session=session):
                return index, rule
    return None
