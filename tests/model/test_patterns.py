import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.errors import BadInput
from sensorium.model.patterns import Pattern, check_type


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("order.created", ["order.created"], ["order", "order.created.late", "Order.created"]),
        ("order.*", ["order.created"], ["order", "order.a.b"]),
        ("order.**", ["order", "order.a.b"], ["orders.a"]),
        ("**.failed", ["failed", "a.b.failed"], ["failed.a"]),
        ("a.**.*", ["a.b", "a.b.c"], ["a"]),
    ],
)
def test_what_a_pattern_matches(pattern, matched, unmatched):
    assert list(filter(Pattern(pattern).matches, matched + unmatched)) == matched


@given(
    st.lists(st.sampled_from(["a", "b", "*", "**"]), min_size=1, max_size=6),
    st.lists(st.sampled_from("ab"), min_size=1, max_size=6).map("".join),
)
def test_it_agrees_with_a_regular_expression(segments, letters):
    expression = "".join({"*": ".", "**": ".*"}.get(segment, segment) for segment in segments)
    assert Pattern(".".join(segments)).matches(".".join(letters)) == bool(re.fullmatch(expression, letters))


def test_many_double_stars_do_not_backtrack():
    assert not Pattern("**.a." * 39 + "b").matches(".".join("a" * 99))


def test_the_most_specific_sorts_first():
    order = sorted(["**", "*.b", "a.**", "a.*", "a.b"], key=lambda text: Pattern(text).specificity)
    assert order == ["a.b", "a.*", "a.**", "*.b", "**"]


@pytest.mark.parametrize("text", ["", "a.", ".a", "a..b", "a b", "a*", "***", "a\n", "a" * 201])
def test_a_malformed_pattern_or_type_is_refused(text):
    for check in Pattern, check_type:
        with pytest.raises(BadInput):
            check(text)


def test_a_type_has_no_stars():
    assert check_type("größe.ci/cd:done") == "größe.ci/cd:done"
    with pytest.raises(BadInput, match="not a signal type"):
        check_type("order.*")


@given(st.text("ab.* \n\0é", max_size=12) | st.text(max_size=300), st.sampled_from(["a", "a.b", "é.a.b"]))
def test_any_text_is_a_pattern_that_answers_or_is_refused(text, signal_type):
    try:
        pattern = Pattern(text)
    except BadInput as error:
        assert "not a type pattern" in str(error)
    else:
        assert pattern.matches(text.replace("**", "x").replace("*", "x"))
        assert "*" in text or pattern.matches(signal_type) == (text == signal_type)
