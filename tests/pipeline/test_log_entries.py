from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.material import Lines
from sensorium.model.regexes import Regex
from sensorium.model.text import as_displayed
from sensorium.pipeline.logs.entries import split_entries
from sensorium.pipeline.logs.grouping import LineGrouper

ERROR = Regex(r"\bERROR|Traceback")
TRACEBACK = ["Traceback (most recent call last):", '  File "a.py", line 3', "    go()", "KeyError: 'x'"]


def block(lines):
    return as_displayed("".join(f"{line}\n" for line in lines))


def fold(lines, match=ERROR):
    return LineGrouper({}).changes(Lines(split_entries(block(lines), match, final=True).entries))


def test_equal_shapes_fold_into_a_count():
    changes = fold(["ERROR job 1", "fine", "\x1b[31mERROR\x1b[0m job 22", "ERROR disk"])
    assert [(c.message, c.key, c.count) for c in changes] == [
        ("ERROR job 1", "ERROR job #", 2),
        ("ERROR disk", "ERROR disk", 1),
    ]


def test_chained_tracebacks_stay_with_their_error():
    link = "During handling of the above exception, another exception occurred:"
    (change,) = fold(["ERROR failed", *TRACEBACK, "", link, "", *TRACEBACK[:-1], "OSError: full", "fine"])
    assert change.message == "ERROR failed … OSError: full"
    assert len(change.data["lines"]) == 10


def test_spaces_at_the_ends_of_a_tracebacks_lines_change_nothing():
    lines = ["ERROR failed", *TRACEBACK, "fine"]
    (clean,), (padded,) = fold(lines), fold([f"{line} " for line in lines])
    assert padded.message == clean.message and "KeyError" in clean.message


def test_tracebacks_are_told_apart_by_their_exception():
    assert len(fold([*TRACEBACK, *TRACEBACK[:-1], "OSError: full"])) == 2


def test_a_match_anywhere_in_a_traceback_brings_all_of_it():
    (change,) = fold([*TRACEBACK, "fine"], Regex("KeyError"))
    assert change.data["lines"] == TRACEBACK
    assert not fold(TRACEBACK, Regex("OSError"))


def test_a_java_stack_stays_with_its_error():
    stack = [
        "ERROR failed",
        "java.io.IOException: a",
        "\tat A.b(A.java:1)",
        "Caused by: x.Y: b",
        "\t... 3 more",
    ]
    (change,) = fold([*stack, "fine"])
    assert change.data["lines"] == stack


def test_lines_indented_alike_are_entries_of_their_own():
    assert [c.message for c in fold(["  ERROR a", "  ERROR b"])] == ["ERROR a", "ERROR b"]


def test_long_lines_and_entries_are_cut():
    (change,) = fold(["x" * 50_000 + " ERROR", *["  frame"] * 5000, "  last"])
    assert len(change.message) == 2000
    assert len(change.data["lines"]) == 101
    assert change.data["lines"][-1] == "  last"


PIECES = [
    *TRACEBACK,
    "ERROR a",
    "fine",
    "",
    "Caused by: b",
    "Stack:",
    "09:00:00 ERROR b",
    "09:00:00 HINT:  c",
]


@given(st.lists(st.sampled_from(PIECES)), st.integers(0, 20), st.sampled_from([ERROR, None]))
def test_where_the_output_pauses_makes_no_difference(lines, pause, match):
    before = split_entries(start := block(lines[:pause]), match, final=False)
    after = split_entries(start[before.used :] + block(lines[pause:]), match, final=True)
    assert before.entries + after.entries == split_entries(block(lines), match, final=True).entries
