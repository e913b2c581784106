"""Picking from documents, lines and facts, and filtering them."""

import json

import pytest

from sensorium import BadInput, Change, Condition, Document, Lines, Sensor, Signal, Value
from sensorium.pipeline.pick.stages.readability import ITEMS_WITHOUT_FIELDS, UNREADABLE_RUNS
from tests.picking.timeline import DocumentSettings, FactSettings, LineSettings, Timeline


def listing(*items):
    return Document(json.dumps(items))


def fact(title, **data):
    return Signal("feed.item", data, title)


@pytest.mark.parametrize(
    ("settings", "text", "value"),
    [
        ({"select": "items[0].price"}, '{"items": [{"price": 9.5}]}', 9.5),
        ({"select": "ok"}, '{"ok": false}', "false"),
        ({"select": "id"}, '{"id": 9007199254740993}', "9007199254740993"),
        ({"select": "note", "extract": r"(\d+) left"}, '{"note": "only 3 left"}', "3"),
        ({"extract": r"^load: (\S+)$"}, "up 3 days\r\nload: 0.7\r\nusers: 2", "0.7"),
        ({"extract": r"v\d+"}, "now at v12", "v12"),
        ({"css": "li"}, "<ul><li>one<li>two</ul>", "one\ntwo"),
        ({"css": "img", "attr": "src"}, "<img src=/a.png>", "/a.png"),
        ({"css": ".price", "extract": "([0-9.]+)"}, "<p>7 left<p class=price>from 12.50 a month", "12.50"),
    ],
)
async def test_a_value_is_picked_from_a_document(watch_with, settings, text, value):
    for material in (Document(text), Value(text)):
        watch = await watch_with(DocumentSettings(**settings))
        await watch.feed(material)
        assert watch.values == [value]


@pytest.mark.parametrize(
    ("settings", "text", "cause"),
    [
        ({"select": "a"}, "<html>", "not JSON"),
        ({"select": "a"}, "[" * 100_000, "not JSON"),
        ({"select": "a"}, "{}", "finds nothing"),
        ({"select": "length(a)"}, '{"a": 1}', "does not fit"),
        ({"extract": "x=(.)"}, "y=1", "finds nothing"),
        ({"css": "b"}, "<i>1</i>", "finds nothing"),
        ({"css": "img"}, "<img src=a>", "attr"),
        ({"each": True}, '{"items": []}', "pick the list with select"),
        ({"each": True, "select": "a"}, '{"a": "text"}', "needs a list"),
        ({"each": True}, '[\n{"id": 1},\n{"id"', "cut short"),
        ({"each": True, "id": "number"}, '[{"id": 1}]', "finds nothing"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_document_that_cannot_be_picked_from_is_a_failure(watch_with, settings, text, cause):
    watch = await watch_with(DocumentSettings(**settings))
    assert await watch.feed(Document(text)) == []
    assert cause in watch.errors[0]


async def test_an_element_that_is_empty_at_first_fires_with_its_first_text_and_may_be_empty_again(watch_with):
    watch = await watch_with(DocumentSettings(css="div"))
    assert await watch.feed(Document("<div></div>")) == []
    assert "outage" in (await watch.feed(Document("<div>outage</div>")))[0]
    await watch.restart()
    assert "(empty)" in (await watch.feed(Document("<div></div>")))[0]
    assert len(watch.errors) == 1


async def test_each_new_item_is_a_fact_and_those_of_the_first_poll_are_silent(watch_with):
    watch = await watch_with(DocumentSettings(each=True, id="number"))
    first = {"number": 1, "title": "old"}
    second = {"number": 2, "title": "new", "url": "https://example.org/2"}
    assert await watch.feed(listing(first)) == []
    assert await watch.feed(listing(first | {"title": "edited"}, second)) == ["new https://example.org/2"]
    assert (watch.signals[-1].type, watch.signals[-1].data) == ("list.item", second)
    assert await watch.feed(listing()) == []
    await watch.restart()
    assert await watch.feed(listing(second, {"title": "no number"}, first, {"number": 0})) == [
        '{"number": 0}'
    ]
    assert watch.errors == []


@pytest.mark.parametrize(
    ("settings", "before", "after", "new"),
    [
        ({"id": "name"}, '{"name": "web"}', '{"name": "web", "up": 1}\n{"name": "db"}', "db"),
        ({}, "", "[warn] first", "[warn] first"),
        ({}, "[]", '["a"]', "a"),
        ({}, '\ufeff["a"]', '\ufeff["a", "b"]', "b"),
        ({}, "a\nb", "b\n\nc\n", "c"),
        ({"css": "a", "attr": "href"}, "<a href=/1>x</a>", "<a href=/2>x</a><a href=/1>x</a>", "/2"),
        ({"extract": r"^(\S+) "}, "web up 3m", "web up 4m\ndb up 1m", "db"),
        (
            {"select": "jobs", "where": "failed"},
            '{"jobs": [{}]}',
            '{"jobs": [{"failed": 0}]}',
            '{"failed": 0}',
        ),
        ({"match": "py", "exclude": "rc"}, "go", "py 3 rc\npy 3\nrust", "py 3"),
    ],
)
async def test_each_takes_json_lists_lines_and_elements(watch_with, settings, before, after, new):
    watch = await watch_with(DocumentSettings(each=True, **settings))
    assert (await watch.feed(Document(before)), await watch.feed(Document(after))) == ([], [new])


async def test_an_item_is_new_when_it_first_passes_the_filter(watch_with):
    watch = await watch_with(DocumentSettings(each=True, id="name", where="state == 'failed'"))
    await watch.feed(listing({"name": "build", "state": "running"}))
    assert await watch.feed(listing({"name": "build", "state": "failed"})) == ["build"]


def test_a_long_list_that_is_empty_for_a_poll_is_no_news(monkeypatch):
    monkeypatch.setattr("sensorium.pipeline.pick.stages.new_items.REMEMBERED", 10)
    timeline = Timeline(DocumentSettings(each=True))
    for items in (range(100), (), range(100)):
        assert timeline.feed(listing(*items)) == []
    for start in range(100, 1000, 100):
        assert len(timeline.feed(listing(*range(start, start + 100)))) == 100
    assert len(timeline.rows) < 210


async def test_facts_are_chosen_by_their_text_and_their_data(watch_with):
    watch = await watch_with(FactSettings(match="(?i)python", exclude="beta", where="score > `10`"))
    facts = [
        fact("Football", score=50),
        fact("Python 4", score=50),
        fact("News", score=50, tags=["python"]),
        fact("Python 5 beta", score=50),
        fact("Python trivia", score=1),
        fact("Python without a score"),
    ]
    assert await watch.feed(*facts) == ["Python 4", "News"]


async def test_a_kind_may_say_which_fields_are_the_text_of_its_facts(watch_with):
    class Settings(FactSettings):
        TEXT_FIELDS = ("text",)

    facts = [fact("Football", feed="python news", text="a draw"), fact("Release", text="python 4")]
    watch = await watch_with(Settings(match="python"))
    assert await watch.feed(*facts) == ["Release"]


@pytest.mark.parametrize(
    "test", ['level == "error"', "a && ok != true", "status == 500", 'contains(msg, "disk")', ""]
)
def test_a_test_whose_constant_is_quoted_as_in_other_languages_is_refused(test):
    with pytest.raises(ValueError, match="single quotes"):
        LineSettings(where=test)


@pytest.mark.parametrize("test", ["a == @.b", "used > limit", "a[:2] == `[]`", "contains(`[1]`, a)", "!ok"])
def test_a_test_may_compare_fields(test):
    assert LineSettings(where=test).where == test


async def test_a_fact_gives_a_value_once_however_often_it_is_sent(watch_with):
    watch = await watch_with(FactSettings(select="total", above=100))
    large = Signal("order.paid", {"total": 250}, id="1")
    assert await watch.feed(large) == ["total: 250 is above 100"]
    assert await watch.feed(Signal("order.paid", {"total": 5}, id="2"), large) == []


async def test_lines_are_chosen_by_any_line_of_their_entry(watch_with):
    watch = await watch_with(LineSettings(match="^ValueError", exclude="BrokenPipe"))
    entries = ["failed\nValueError: bad", "fine", "ValueError: again\n  after BrokenPipe"]
    assert ["bad" in summary for summary in await watch.feed(Lines(entries))] == [True]


async def test_each_line_is_a_value_under_a_limit(watch_with):
    watch = await watch_with(LineSettings(below=17))
    assert await watch.feed(Lines(["21.5"], origin="cellar")) == []
    assert await watch.feed(Lines(["reconnecting", "12", "18"], origin="cellar")) == [
        "cellar: 12 is below 17 (was 21.5)"
    ]
    assert watch.errors == []


async def test_match_chooses_the_lines_that_values_are_picked_from(watch_with):
    watch = await watch_with(LineSettings(match="^val", extract=r"loss=(\S+)", above=2))
    assert await watch.feed(Lines(["train loss=9", "val loss=1", "val starts"])) == []
    assert len(await watch.feed(Lines(["val loss=3"]))) == 1
    assert watch.signals[-1].data["line"] == "val loss=3"


async def test_json_lines_are_tested_and_picked_from(watch_with):
    watch = await watch_with(LineSettings(where="path == '/pay'", select="ms", above=500))
    lines = ["starting", '{"path": "/", "ms": 900}', '{"path": "/pay"}', '{"path": "/pay", "ms": 700}']
    assert await watch.feed(Lines(lines)) == ["ms: 700 is above 500"]
    assert watch.errors == []


@pytest.mark.parametrize(
    ("settings", "line", "cause"),
    [
        ({"below": 17}, "temp=12", "extract"),
        ({"where": "level"}, "ERROR plain text", "not JSON"),
        ({"select": "temp", "below": 17}, '{"temperature": 12}', "finds nothing"),
    ],
)
async def test_lines_of_which_none_can_be_read_are_a_failure(watch_with, settings, line, cause):
    watch = await watch_with(LineSettings(**settings))
    await watch.feed(Lines([line]))
    assert cause in watch.errors[0]


async def test_a_source_whose_lines_stop_being_readable_fails_in_the_end(watch_with):
    watch = await watch_with(LineSettings(below=17))
    await watch.feed(Lines(["20"]))
    await watch.restart()
    for _ in range(UNREADABLE_RUNS):
        assert watch.errors == []
        await watch.feed(Lines(["temp=12"]))
    assert len(watch.errors) == 1


async def test_match_filters_a_scripts_events_unless_it_is_the_condition_on_its_values(watch_with):
    events = [fact("deploy done"), Change(2, "disk down")]
    watch = await watch_with(Sensor.Config(match="down"))
    assert await watch.feed(*events) == ["disk down"]
    watch = await watch_with(Sensor.Config(match="down"))
    await watch.feed(Value("up"))
    await watch.restart()
    assert await watch.feed(*events) == ["deploy done", "disk down"]


@pytest.mark.parametrize("edit", [{"match": "ready"}, {"extract": "(.+)"}, {"note": "look"}, {}])
async def test_an_edit_of_the_question_neither_ends_nor_repeats_a_true_condition(watch_with, edit):
    watch = await watch_with(DocumentSettings(match="starting"))
    assert await watch.feed(Document("starting, ready"))
    await watch.restart(DocumentSettings(**{"match": "starting"} | edit))
    await watch.feed(Document("starting, ready"))
    assert [signal.type for signal in watch.signals] == ["condition.met"]


def test_state_from_before_questions_were_stored_fires_nothing_anew():
    timeline = Timeline(DocumentSettings(above=1))
    timeline.feed(Document("2"))
    timeline.rows = {name: row for name, row in timeline.rows.items() if name.startswith(("aim", "cond"))}
    timeline.restart()
    assert timeline.feed(Document("2")) == []


async def test_an_edit_of_a_filter_tells_no_old_item_and_no_known_error(watch_with):
    items = await watch_with(DocumentSettings(each=True, match="a"))
    await items.feed(listing("a", "b"))
    await items.restart(DocumentSettings(each=True, match="a|b"))
    assert await items.feed(listing("a", "b")) == []

    log = await watch_with(LineSettings(match="ERROR"))
    assert await log.feed(Lines(["ERROR no disk"]))
    await log.restart(LineSettings(match="ERROR|FATAL"))
    assert await log.feed(Lines(["ERROR no disk"])) == []


async def test_a_new_item_is_named_with_its_id(watch_with):
    watch = await watch_with(DocumentSettings(each=True, id="number"))
    await watch.feed(Document("[]"))
    assert await watch.feed(Document('[{"number": 7, "title": "Crash"}]')) == ["Crash (number 7)"]


@pytest.mark.parametrize(
    ("test", "hint"),
    [
        ("levle == 'error'", "did you mean 'level'"),
        ("LEVEL", "did you mean 'level'"),
        ("level == 'error' && http.stauts > `499`", "did you mean 'status'"),
        ("contains(mesage, 'disk')", "did you mean 'message'"),
        ("status == `500`", "did you mean 'http.status'"),
        ("log.name == 'db'", '"log.name", in double quotes'),
        ("http.status == '500'", "write `500`"),
        ("code == `7`", "write '7'"),
    ],
)
async def test_a_test_that_can_never_pass_is_a_failure_that_names_the_mend(watch_with, test, hint):
    line = {"level": "info", "message": "hi", "http": {"status": 200}, "log.name": "web", "code": "0"}
    watch = await watch_with(LineSettings(where=test))
    await watch.feed(Lines([json.dumps(line)]))
    await watch.feed(Lines(['{"other": 1}']))
    assert [hint in error for error in watch.errors] == [True, True]


async def test_a_field_that_was_there_once_is_never_taken_for_mistyped(watch_with):
    watch = await watch_with(LineSettings(where="error == 'disk'"))
    await watch.feed(Lines(['{"errors": 0}']))
    await watch.feed(Lines(['{"error": "net"}']))
    await watch.restart()
    await watch.feed(Lines(['{"errors": 0}'] * ITEMS_WITHOUT_FIELDS))
    assert len(watch.errors) == 1 and watch.handle.health.streak_of("") == 0


@pytest.mark.parametrize(
    ("test", "fails"),
    [
        ("severity == 'error'", True),
        ("@.severity == 'error'", False),
        ("error", False),
        ("error != `null`", False),
        ("level == 'error' || status > `499`", False),
    ],
)
async def test_a_comparison_with_a_field_that_is_never_there_fails_in_the_end(watch_with, test, fails):
    watch = await watch_with(LineSettings(where=test))
    await watch.feed(Lines(['{"level": "info"}'] * (ITEMS_WITHOUT_FIELDS - 1)))
    assert watch.errors == []
    await watch.feed(Lines(['{"level": "info"}']))
    assert ["write @.severity" in error for error in watch.errors] == [True] * fails


async def test_lines_that_where_drops_do_not_excuse_a_pick_that_finds_nothing(watch_with):
    watch = await watch_with(LineSettings(where="path == '/pay'", select="duration", above=500))
    await watch.feed(Lines(['{"path": "/", "ms": 1}', "not JSON"]))
    assert watch.errors == []
    await watch.feed(Lines(['{"path": "/", "ms": 1}', '{"path": "/pay", "ms": 900}']))
    assert watch.errors == ["select 'duration' finds nothing in the line"]


@pytest.mark.parametrize("settings", [{"where": "lower(level) == 'error'"}, {"select": "lenght(items)"}])
def test_an_unknown_function_is_refused(settings):
    with pytest.raises(ValueError, match="no function"):
        LineSettings(**settings)


async def test_the_items_of_a_list_may_lack_a_field_for_any_time(watch_with):
    watch = await watch_with(DocumentSettings(each=True, where="reason == 'Evicted'"))
    await watch.feed(listing(*({"pod": n} for n in range(ITEMS_WITHOUT_FIELDS))))
    assert await watch.feed(listing({"name": "web", "reason": "Evicted"})) == ["web"]
    assert watch.errors == []


async def test_a_json_line_is_read_by_its_fields_when_a_stack_is_printed_below_it(watch_with):
    watch = await watch_with(LineSettings(where="level == 'error'"))
    entry = '{"level": "error", "msg": "db down"}\n    at connect (db.js:7)'
    assert await watch.feed(Lines(['{"level": "info"}', entry])) == ["ERROR db down"]
    assert watch.signals[-1].data["lines"][-1] == "    at connect (db.js:7)"


@pytest.mark.parametrize("test", ["contains(path, '/pay') || level == 'error'", "!starts_with(path, '/up')"])
async def test_a_missing_field_contains_nothing(watch_with, test):
    watch = await watch_with(LineSettings(where=test))
    assert await watch.feed(Lines(['{"path": "/up"}', '{"level": "error", "msg": "full"}'])) == ["ERROR full"]


@pytest.mark.parametrize("seconds", ["5m", -1, float("nan")])
def test_a_condition_whose_expiry_is_no_number_of_seconds_is_refused(seconds):
    with pytest.raises(BadInput, match="expires_after"):
        Condition(True, expires_after=seconds)
