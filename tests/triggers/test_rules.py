import pytest
from pydantic import ValidationError

from sensorium.triggers.rules import Rule, first_match

RULES = [
    (0, Rule(on="tool.executed", tool="Bash")),
    (2, Rule(on="session.*", session="s1")),
    (3, Rule(on="*", tool="Edit")),
    (4, Rule(on="*")),
]


@pytest.mark.parametrize(
    ("event_type", "details", "index"),
    [
        ("tool.executed", {"tool": "Bash"}, 0),
        ("tool.executed", {"tool": "bash"}, 4),
        ("session.ended", {"session": "s1"}, 2),
        ("session.ended", {}, 4),
        ("file.changed", {"tool": "Edit"}, 3),
    ],
)
def test_the_first_matching_rule_wins(event_type, details, index):
    assert first_match(RULES, event_type, **details)[0] == index


def test_only_lifecycle_events_match():
    assert first_match(RULES, "order.created") is None


@pytest.mark.parametrize("rule", [{}, {"on": "error"}, {"on": "*", "tool": ""}, {"on": "*", "tools": "x"}])
def test_a_typo_never_widens_a_rule(rule):
    with pytest.raises(ValidationError):
        Rule(**rule)
