from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from sensorium.model.quiet_hours import QuietHours, quiet_until

BERLIN = ZoneInfo("Europe/Berlin")
check = TypeAdapter(QuietHours).validate_python


def end_of_quiet(spans, moment):
    now = datetime.fromisoformat(moment).replace(tzinfo=BERLIN).timestamp()
    end = quiet_until(check(spans), now, BERLIN)
    return end and f"{datetime.fromtimestamp(end, BERLIN):%a %H:%M}"


@pytest.mark.parametrize(
    ("spans", "moment", "end"),
    [
        ("23:00-07:00", "2027-01-04 23:00", "Tue 07:00"),
        ("23:00-07:00", "2027-01-05 06:59", "Tue 07:00"),
        ("23:00-07:00", "2027-01-05 07:00", None),
        ("23:00 \N{EN DASH} 7:00", "2027-01-05 03:00", "Tue 07:00"),
        ("22-6", "2027-01-05 03:00", "Tue 06:00"),
        ("18:00-24:00", "2027-01-05 23:30", "Wed 00:00"),
        ("23:00-07:00 mon-fri", "2027-01-09 03:00", "Sat 07:00"),
        ("Mon-Fri 23:00-07:00", "2027-01-04 03:00", None),
        ("saturday, sunday", "2027-01-09 12:00", "Mon 00:00"),
        (["18:00-09:00", "sat-sun"], "2027-01-08 19:00", "Mon 09:00"),
        ("23:00-07:00", "2027-03-28 01:00", "Sun 07:00"),
        ("23:00-07:00", "2027-10-31 01:00", "Sun 07:00"),
        ("23:00-02:30", "2027-03-28 01:00", "Sun 03:30"),
    ],
)
def test_quiet_hours_end_by_the_wall_clock(spans, moment, end):
    assert end_of_quiet(spans, moment) == end


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ("", "is empty"),
        ("night", "cannot read 'night'"),
        ("11pm-7am", "cannot read '11pm-7am'"),
        ("23:00", "cannot read '23:00'"),
        ("25:00-07:00", "25:00 is no time of day"),
        ("08:00-08:00", "spans no time"),
        ("12:00-13:00, 23:00-07:00", "a list for several spans"),
        (["00:00-12:00", "12:00-24:00"], "covers the whole week"),
    ],
)
def test_quiet_hours_that_cannot_work_are_refused(spans, cause):
    with pytest.raises(ValidationError, match=cause):
        check(spans)


@given(st.text("0123456789:-, monfrisat", max_size=20), st.floats(1.7e9, 1.9e9))
def test_any_quiet_hours_that_are_accepted_end_within_a_week(text, now):
    try:
        spans = check(text)
    except ValidationError:
        return
    if end := quiet_until(spans, now, BERLIN):
        assert now < end <= now + 7 * 86400 + 3600
        assert quiet_until(spans, end, BERLIN) is None
