"""Edits change one entry and no other character."""

from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sensorium.config.document import parse
from sensorium.config.editing import with_entry, without_entry
from sensorium.config.text import Unreadable
from sensorium.model.errors import SensoriumError

LAYOUTS = [
    "",
    "# only a comment",
    "---\n",
    "{}",
    "sensors:",
    "sensors: {}  # none yet\n",
    "sensors: null\ngovernor: false\n",
    "governor: false # é😀",
    "sensors:\n    b:\n        command: |\n            one\n\n# end\ntriggers: []\n",
    "sensors:\r\n  +a:\r\n    file: x # why\r\n    ignore:\r\n    - y\r\n  -git:\r\n",
    "sensors: {b: {file: x}, a: {file: y}, -git: }\n",
    '{\n "sensors": {\n  "b": {"file": "x"},\n  "a": {"file": "y"}\n }\n}\n',
    "x-a: &a {file: x, settle: 1}\nsensors:\n  a:\n    <<: *a\n    each: true\n  b: *a\n",
    "x-a: &a {file: x}\nsensors:\n  a: *a\n...\n",
    "sensors:\n  a: {file: x}\n  a: {file: y}\n",
]
values = st.text() | st.booleans() | st.integers(-99, 99) | st.lists(st.text(), max_size=3)
keys = st.sampled_from(["file", "ignore", "each", "on", "env"])
settings = st.dictionaries(
    keys, values | st.dictionaries(st.text(min_size=1), values, max_size=2), min_size=1
)


def document(text):
    return parse(Path("config.yaml"), text)


@given(st.sampled_from(LAYOUTS), settings, settings)
@example("", {"file": ""}, {"env": {"\xa0": ""}})
def test_any_entry_is_read_back_as_it_was_written(text, first, second):
    edited = document(text)
    others = {key: value for key, value in (edited.top().get("sensors") or {}).items() if key[-1] != "a"}
    for entry in (first, second):
        edited = with_entry(edited, "sensors", "a", entry)
        assert [v for k, v in edited.data["sensors"].items() if k not in others] == [entry]
    assert (without_entry(edited, "sensors", "a").data["sensors"] or {}) == others


@pytest.mark.parametrize("text", LAYOUTS)
def test_every_layout_takes_a_new_entry_and_turns_off_a_built_in(text):
    edited = with_entry(with_entry(document(text), "sensors", "new", {"log": "x"}), "sensors", "-peers", None)
    assert list(edited.data["sensors"].items())[-2:] == [("new", {"log": "x"}), ("-peers", None)]


def test_comments_order_and_spacing_survive():
    text = "sensors:\n  # top\n  a:\n    file:   x  # mine\n    settle: 1 # slow\n  z: {log: y}\n\n# end\n"
    edited = with_entry(document(text), "sensors", "a", {"file": "x", "settle": 2, "each": True})
    assert edited.text == text.replace("1 # slow\n", "2 # slow\n    each: true\n")
    added = with_entry(document(text), "sensors", "b", {"file": "x"})
    assert without_entry(added, "sensors", "b").text == text


def test_an_edit_that_would_change_another_entry_is_refused():
    with pytest.raises(SensoriumError, match="by hand"):
        with_entry(document("sensors:\n  a: &a {file: x}\n  b: *a\n"), "sensors", "a", {"file": "y"})


@given(st.text(alphabet="ab1 :-\n\t{}[],&*!|>'\"#?<%.", max_size=30))
def test_any_text_parses_or_is_refused_with_a_line(text):
    try:
        assert document(text).text == text
    except Unreadable as error:
        assert 1 <= error.line <= text.count("\n") + 2
