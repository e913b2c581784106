import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.readings import Change, Condition, Value, reading_to_json
from sensorium.model.signals import Signal
from sensorium.model.text import Masker
from sensorium.pipeline.script_output import parse_output

COOL = {"condition_met": True, "message": "cool", "data": {"t": 21}}


def test_every_form_is_read():
    output = parse_output(
        f"2.0|notes edited\n{json.dumps(COOL)}\n"
        '{"magnitude": 3, "message": "disk errors", "key": "db1"}\n{"value": 21.5, "key": "cabin"}\n'
        '{"type": "order.created", "id": "A17", "message": "new order"}'
    )
    assert output.readings == [
        Change(2.0, "notes edited"),
        Condition(True, "cool", data={"t": 21}),
        Change(3, "disk errors", "db1"),
        Value(21.5, key="cabin"),
        Signal("order.created", summary="new order", id="A17"),
    ]
    assert not output.strays


@pytest.mark.parametrize(
    "text",
    ["2.0|a|b Привет\r\n", "  2 | a|b Привет \n\n", "\ufeff2.|a|b Привет", "\t+2e0\u00a0|a|b Привет\n"],
)
def test_changes_as_people_print_them(text):
    assert parse_output(text).readings == [Change(2.0, "a|b Привет")]


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("value", [COOL, [COOL]])
def test_json_of_any_layout_among_debug_lines(indent, end, value):
    output = parse_output(f"[debug] asking\n  {json.dumps(value, indent=indent)}\n1|x\n".replace("\n", end))
    assert output.readings == [Condition(True, "cool", data={"t": 21}), Change(1, "x")]
    assert output.strays == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2,5|x", "comma"),
        ("nan|x", "finite number"),
        ("1e999|x", "finite number"),
        ("-1|x", "0 or more"),
        ("1_0|x", "finite number"),
        ("42", "MAGNITUDE|TEXT"),
        ('{"condition_met": "false"}', "without quotes"),
        ('{"conditon_met": true}', "did you mean 'condition_met'"),
        ('{"value": NaN}', "finite number"),
        ('{"value": 1' + "0" * 400 + "}", "too large"),
        ('{"value": 1' + "0" * 5000 + "}", "too long a number"),
        ("{'condition_met': True}", "double quotes"),
        ('{"value": 1} and more', "extra data"),
        ('{"type": "not a type"}', "type"),
        ("[" * 100_000, "too deep"),
        ('{"value": 1, "data": ' + "[" * 100 + "]" * 100 + "}", "nested more than"),
        ("[1, 2]", "JSON objects"),
        ("{", "not JSON"),
    ],
    ids=lambda text: text[:24],
)
def test_what_is_no_reading_is_named_and_spoils_nothing(line, cause):
    output = parse_output(f"1|before\n{line}\n1|after\n")
    assert output.readings == [Change(1, "before"), Change(1, "after")]
    (remark,) = output.remarks
    assert remark.startswith("line 2, ") and cause in remark


def test_the_inside_of_broken_json_is_no_reading():
    output = parse_output('{\n  "data": [\n    {"value": 3}\n  ],\n}\n1|next\n')
    assert (output.readings, output.strays) == ([Change(1, "next")], 1)


@pytest.mark.parametrize(
    ("last", "kept"),
    [("2|disk fu", 1), ('{"type": "a.b"', 1), ('{"type": "a.b"}', 2), ("2|whole\n", 2), ("", 1)],
)
def test_half_a_line_of_a_run_that_was_cut_short_is_dropped(last, kept):
    assert len(parse_output(f"2|first\n{last}", cut_short=True).readings) == kept


def test_what_json_cannot_store_is_replaced():
    (reading,) = parse_output(
        r'{"value": "\ud800", "data": {"\udc00": [NaN, 1e999, "\ud83d\ude00"]}}'
    ).readings
    assert reading == Value("\ufffd", data={"\ufffd": [None, None, "😀"]})


def test_repeats_fold_and_a_flood_is_named(monkeypatch):
    monkeypatch.setattr("sensorium.pipeline.script_output.MAX_LINES", 1000)
    output = parse_output("2|x\n" * 1001)
    assert output.readings == [Change(2, "x", count=1000)]
    assert output.problem == "printed more than 1,000 lines"


def test_lists_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr("sensorium.pipeline.script_output.MAX_LINES", 10)
    output = parse_output((json.dumps([{"value": 1}] * 6) + "\n") * 5)
    assert output.problem and len(output.readings) == 12


def test_many_broken_blocks_are_counted_and_few_are_shown():
    output = parse_output("{\n" * 20_000 + "1|x\n")
    assert (output.strays, len(output.remarks), len(output.readings)) == (20_000, 5, 1)


@pytest.mark.parametrize("line", ["." * 80 + "%s", '{"condition_met": "%s"}', '{"type": "a b %s"}'])
def test_a_remark_never_shows_half_a_secret(line):
    secret = "hunter2-" * 40
    (remark,) = parse_output(line % secret, masker=Masker([secret])).remarks
    assert "hunter" not in remark


KEYS = st.sampled_from(
    [
        "condition_met",
        "magnitude",
        "value",
        "type",
        "id",
        "key",
        "message",
        "data",
        "count",
        "attention",
        "summary",
    ]
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("aé\ud800\n", max_size=3)
    | st.just("a.b"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)
PIECES = (
    st.builds(json.dumps, st.dictionaries(KEYS, JSON, max_size=3), indent=st.sampled_from([None, 0, 2]))
    | st.sampled_from([*'{}[]|,:"\n\r \ufeff', "\n", "2.0", "1e9"])
    | st.text(max_size=5)
)


@given(st.lists(PIECES, max_size=8).map("".join), st.booleans())
def test_any_output_gives_only_readings_that_can_be_stored(text, cut_short):
    output = parse_output(text, cut_short=cut_short)
    json.dumps(
        [*map(reading_to_json, output.readings), output.remarks], allow_nan=False, ensure_ascii=False
    ).encode()
    assert len(output.remarks) == min(output.strays, 5)


@given(st.lists(PIECES, max_size=8).map("".join))
def test_nothing_before_a_change_line_can_swallow_it(text):
    assert parse_output(f"{text}\n2|last\n").readings[-1].message == "last"
