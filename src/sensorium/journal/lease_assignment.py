"""Which node should hold which lease.

Every node works this out from the same rows and gets the same answer, so none has to lead. It takes what is
free and meant for it, and gives up what is meant for another.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

Work = TypeVar("Work", bound=Hashable)


def spread(able: Mapping[Work, Collection[str]], holders: Mapping[Work, str]) -> dict[Work, str]:
    """Give each piece of work to one of the nodes able to do it: evenly, and moving little."""
    chosen = {work: holders[work] for work in able if holders.get(work) in able[work]}
    load = Counter(chosen.values())
    settled = False
    while not settled:
        settled = True
        # Free work is placed first, since that may even things out with no move at all.
        for work in sorted(able, key=lambda work: (work in holders, len(able[work]))):
            idlest = min(able[work], key=lambda node: (load[node], node))
            holder = chosen.get(work)
            if holder is None or load[holder] > load[idlest] + 1:
                if holder:
                    load[holder] -= 1
                load[idlest] += 1
                chosen[work] = idlest
                settled = False
    return chosen
