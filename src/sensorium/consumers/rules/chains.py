"""Chains of cause between agents' signals, so that agents which answer each other for ever are stopped.

A chain starts with a signal from outside, and holds all that handlers emitted because of it.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

MAX_CHAIN_LENGTH = 100
_BRANCHES = 100
"""A chain that forks may have this many times as many answers as it may be long."""
_SHALLOW = 4
"""Up to this depth a chain may be of any width, as when a job is split into its items."""
_REMEMBERED = 100_000


@dataclass(slots=True)
class Chain:
    """The counts of one chain of agents' answers, from its first signal on."""

    answers: int = 0
    """Turns past the shallow part that emitted something."""
    noticed: bool = False


@dataclass(frozen=True, slots=True)
class Link:
    """A signal's place in its chain."""

    chain: Chain = field(default_factory=Chain)
    depth: int = 0

    def exceeds(self, longest: int) -> bool:
        return self.depth > longest or self.chain.answers > longest * _BRANCHES


class Chains:
    """Remembers which signal answered which, to stop a chain that is too long."""

    def __init__(self) -> None:
        self._links: OrderedDict[int, Link] = OrderedDict()

    def link(self, sequence: int) -> Link:
        return self._links.get(sequence) or Link()

    def extend(self, cause: Link, sequences: Iterable[int]) -> None:
        if answer := dict.fromkeys(sequences, Link(cause.chain, cause.depth + 1)):
            cause.chain.answers += cause.depth > _SHALLOW
            self._links.update(answer)
            while len(self._links) > _REMEMBERED:
                self._links.popitem(last=False)
