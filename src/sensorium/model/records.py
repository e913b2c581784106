"""Loads stored records that an earlier or a later release wrote."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

_Record = TypeVar("_Record")


def load_record(cls: Callable[..., _Record], stored: Mapping[str, Any], **fallbacks: Any) -> _Record:
    """Build the dataclass `cls` from stored fields, ignoring those that it does not know.

    A field that is missing takes its value from `fallbacks`, or else its default. So a field that is added to
    a stored record needs one of the two.
    """
    known = _field_names(cls)
    if not fallbacks and stored.keys() <= known:
        return cls(**stored)
    return cls(**(fallbacks | {name: value for name, value in stored.items() if name in known}))


@cache
def _field_names(cls: Any) -> frozenset[str]:
    return frozenset(field.name for field in fields(cls) if field.init)
