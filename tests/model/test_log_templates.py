from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.templates import shape


def test_times_numbers_and_ids_are_masked():
    assert shape("2026-03-01 09:00:07 ERROR job 8f3a failed") == "# ERROR job # failed"
    assert shape("Mon Dec  1 09:00:07 db: lost 10.0.0.7") == shape("Tue Jan 12 23:10:00 db: lost 10.1.22.3")


@given(st.uuids(), st.integers(), st.binary(min_size=4, max_size=20))
def test_lines_that_differ_only_in_ids_share_a_shape(uuid, number, digest):
    assert shape(f"order {uuid} of user_{number} at {digest.hex()}") == "order # of user_# at #"


def test_other_words_tell_shapes_apart():
    assert shape("S3UploadError in 3 s") != shape("S3AuthError in 3 s")
    assert shape("field " * 60 + "disk full") != shape("field " * 60 + "timed out")


@given(st.text(st.characters(), max_size=400))
def test_a_shape_fits_in_a_key(line):
    assert len(shape(line * 5)) <= 200
