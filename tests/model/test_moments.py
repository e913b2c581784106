import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.errors import BadInput
from sensorium.model.since import parse_since

OCTOBER = 1790812800  # 2026-10-01T00:00Z
NOW = OCTOBER + 86400


@pytest.fixture
def two_hours_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("1790812800123", OCTOBER + 0.123),
        ("0", 0),
        ("2026-10-01", OCTOBER - 7200),
        (" 2026-10-01 09:30 ", OCTOBER + 7.5 * 3600),
        ("2026-10-01T00:00:00.250Z", OCTOBER + 0.25),
        ("2026-10-01t00:00z", OCTOBER),
        ("2026-10-01T00:00-05:00", OCTOBER + 5 * 3600),
        ("2h", NOW - 7200),
        ("1h30m", NOW - 5400),
        ("2 hours ago", NOW - 7200),
    ],
)
def test_reads_what_people_type(text, moment, two_hours_east):
    assert parse_since(text, NOW) == moment


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("1790812800", "write milliseconds: 1790812800000"),
        ("20261001", "write 2026-10-01"),
        *((text, "is not a moment") for text in ("", "soon", "2026-13-01", "10/01/2026", "-2h", "1.5")),
    ],
)
def test_refuses_what_it_would_have_to_guess(text, told):
    with pytest.raises(BadInput, match=told):
        parse_since(text, NOW)


@given(st.text("0123456789-:+.TZhmW ago", max_size=30) | st.datetimes().map(str))
def test_any_text_gives_a_moment_or_bad_input(text):
    with suppress(BadInput):
        assert isinstance(parse_since(text, float(NOW)), float)
