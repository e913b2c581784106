from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.durations import MAX_DURATION_SECONDS, parse_duration, show_duration
from sensorium.model.errors import BadInput


@pytest.mark.parametrize(
    ("written", "seconds"),
    {0: 0, 1.5: 1.5, "30": 30, "250ms": 0.25, " 10 Min ": 600, "1h 30m": 5400, ".5d": 43200}.items(),
)
def test_durations_as_people_type_them(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize(
    "written",
    ["", "m", "-1", -1, "1,5h", "1h30", "5 months", "nan", float("inf"), 10**400, True, None, "9999w"],
)
def test_what_is_no_duration_is_refused(written):
    with pytest.raises(BadInput, match="not a duration"):
        parse_duration(written)


@pytest.mark.parametrize(
    ("seconds", "shown"), {0: "0s", 0.25: "0.25s", 60: "1m", 90: "90s", 9000: "2.5h", 86400: "1d"}.items()
)
def test_how_durations_are_shown(seconds, shown):
    assert show_duration(seconds) == shown


@given(st.floats(0, MAX_DURATION_SECONDS))
def test_what_is_shown_reads_back_nearly_the_same(seconds):
    assert parse_duration(show_duration(seconds)) == pytest.approx(seconds, rel=0.06, abs=0.01)


@given(st.text("0123456789.smhd -e", max_size=12) | st.text())
def test_any_text_is_a_duration_in_range_or_a_clear_error(text):
    with suppress(BadInput):
        assert 0 <= parse_duration(text) <= MAX_DURATION_SECONDS
