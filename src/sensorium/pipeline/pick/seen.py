"""Which items of a list, and which facts, a sensor has had before."""

from collections import OrderedDict
from collections.abc import Collection
from typing import Any

from sensorium.model.digests import digest

REMEMBERED = 10_000
"""How many identities are remembered for a list, or twice its length if that is more."""

_LISTED = ""
"""Stands among a list's identities once it has been read, even if it was empty."""


class Seen:
    """Sets of identities, with a stored row for each identity so that a new one costs one small write."""

    def __init__(self, saved: dict[str, int]) -> None:
        self._sets: dict[str, OrderedDict[str, None]] = {}
        self._room: dict[str, int] = {}
        self._changes: dict[str, Any | None] = {}
        self._serial = max(saved.values(), default=0)
        for row in sorted(saved, key=saved.__getitem__):
            group, _, identity = row.partition(":")
            self._sets.setdefault(group, OrderedDict())[identity] = None

    def new_in_list(self, key: str, identities: Collection[str]) -> list[str]:
        """The identities that this list has not held before. At its first reading none is new."""
        new = self._add(digest(key)[:12], [_LISTED, *identities])
        return [] if _LISTED in new else new

    def is_new_fact(self, fact_id: str) -> bool:
        return bool(self._add("facts", [digest(fact_id)]))

    def take_changes(self) -> dict[str, Any | None]:
        changes, self._changes = self._changes, {}
        return changes

    def _add(self, group: str, identities: list[str]) -> list[str]:
        known = self._sets.setdefault(group, OrderedDict())
        room = self._room[group] = max(
            self._room.get(group, max(REMEMBERED, len(known))), 2 * len(identities)
        )
        new = [identity for identity in identities if identity not in known]
        for identity in identities:
            known[identity] = None
            known.move_to_end(identity)
        for identity in new:
            self._serial += 1
            self._changes[f"{group}:{identity}"] = self._serial
        while len(known) > room:
            self._changes[f"{group}:{known.popitem(last=False)[0]}"] = None
        return new
