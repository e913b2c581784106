from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from sensorium.journal.lease_assignment import spread

NODES = st.sampled_from("abcd")


def test_a_new_node_gets_its_share_and_nothing_else_moves():
    before = spread(dict.fromkeys(range(30), frozenset("ab")), {})
    after = spread(dict.fromkeys(range(30), frozenset("abc")), before)
    assert Counter(after.values()) == {"a": 10, "b": 10, "c": 10}
    assert {after[work] for work in after if after[work] != before[work]} == {"c"}


def test_only_the_work_of_a_node_that_is_gone_moves():
    before = spread(dict.fromkeys(range(30), frozenset("abc")), {})
    left = {work: node for work, node in before.items() if node != "c"}
    after = spread(dict.fromkeys(range(30), frozenset("ab")), left)
    assert Counter(after.values()) == {"a": 15, "b": 15}
    assert left.items() <= after.items()


@given(st.lists(st.tuples(st.sets(NODES, min_size=1), st.none() | NODES), max_size=25))
def test_all_work_goes_to_a_node_that_is_able_and_then_stays_put(works):
    able = {work: nodes for work, (nodes, _) in enumerate(works)}
    chosen = spread(able, {work: holder for work, (_, holder) in enumerate(works) if holder})
    assert chosen.keys() == able.keys()
    assert all(chosen[work] in able[work] for work in able)
    assert spread(able, chosen) == chosen
