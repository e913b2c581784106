"""Stored records load whichever release wrote them."""

from dataclasses import dataclass, field

from sensorium.model.records import load_record


@dataclass
class Record:
    """A stored dataclass with required and optional fields."""

    name: str
    count: int = 0
    tags: list = field(default_factory=list)


def test_unknown_fields_are_ignored():
    assert load_record(Record, {"name": "a", "count": 2, "colour": "red"}) == Record("a", 2)


def test_missing_fields_take_their_fallback_or_default():
    assert load_record(Record, {}, name="none") == Record("none", 0, [])
    assert load_record(Record, {"name": "a"}, name="none") == Record("a")
