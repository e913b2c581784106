"""The six rules of incidents hold in random histories, and the oracle notices when one is taken out.

`python -m tests.incidents.histories 100 400` judges more seeds, and `python -m tests.incidents.histories 137`
reduces the history of one that fails.
"""

import pytest

from tests.incidents.histories import mutations
from tests.incidents.histories.drawing import draw
from tests.incidents.histories.oracle import violations
from tests.incidents.histories.playing import play

SEEDS = range(1, 7)


async def judge(seed, folder):
    history = draw(seed)
    return violations(history, await play(history, folder))


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_rules_hold(seed, tmp_path):
    assert [str(each) for each in await judge(seed, tmp_path)] == []


@pytest.mark.parametrize(
    ("rule", "mutation", "seed"),
    [
        (1, mutations.dependants_are_kept_from_the_person, 75),
        (1, mutations.agents_ignore_acknowledgements, 1263),
        (2, mutations.causes_hide_whatever_the_filter, 202),
        (3, mutations.each_return_is_a_new_incident, 150),
        (3, mutations.further_runs_do_not_wait, 85),
        (4, mutations.every_end_is_a_recovery, 90),
        (5, mutations.failures_wait_for_the_clock, 97),
        (6, mutations.all_news_is_an_incident, 515),
    ],
)
async def test_the_oracle_notices_a_rule_that_is_taken_out(rule, mutation, seed, tmp_path, monkeypatch):
    """A change to `draw` changes every history, so these seeds must then be found anew."""
    assert await judge(seed, tmp_path / "whole") == []
    mutation(monkeypatch)
    assert rule in {each.rule for each in await judge(seed, tmp_path / "mutated")}
