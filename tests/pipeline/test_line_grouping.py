import calendar
import json
import random
from itertools import pairwise
from string import ascii_lowercase

import pytest

from sensorium.model.material import Lines
from sensorium.model.templates import is_key_of, shape
from sensorium.pipeline.logs import grouping
from sensorium.pipeline.logs.grouping import LineGrouper

RNG = random.Random(5)
NAMES = ["".join(RNG.choices(ascii_lowercase[6:], k=RNG.randint(4, 8))) for _ in range(50)]
MONTHS = calendar.month_name[1:]


def access(status, path="/api/orders", size=153):
    return (
        f'10.0.0.7 - - [31/Dec/2026:12:40:03 +0000] "GET {path} HTTP/1.1" {status} {size} "-" "curl/7.88.1"'
    )


def together(entries, grouper=None):
    return (grouper or LineGrouper({})).changes(Lines(entries))


def one_by_one(entries):
    """Group lines with a restart after each, so that all that is learned passes through storage."""
    rows = {}
    keys = []
    for entry in entries:
        grouper = LineGrouper(json.loads(json.dumps(rows)))
        keys.append(together([entry], grouper)[0].key)
        rows |= grouper.take_changes()
    return keys


DISTINCT = {
    "status": [access(404)] * 10 + [access(500, size=177)],
    "many statuses": [access(status) for status in (200, 301, 304, 400, 401, 403, 404, 500, 502, 503)],
    "oracle": ["ERROR ORA-00942 in the query", "ERROR ORA-01555 in the query"],
    "host": ["09:00:01 db1 is down", "09:00:02 db2 is down"],
    "host and port": ["cannot reach db1:5432", "cannot reach db2:5432"],
    "digits inside": ["ERROR s3upload stopped", "ERROR ec2deploy stopped"],
    "exit": ["worker ended with exit code 1", "worker ended with exit code 137"],
    "steady number": ["ERROR shard 3 is read-only"] * 3 + ["ERROR shard 4 is read-only"],
    "words": [
        f"ERROR {step} failed"
        for step in ["login", "upload", "payment", "backup", "export", "sync", "build", "mail"]
    ],
    "phrases": [f"Dec  1 09:00:07 web app[71]: ERROR {a} {b}" for a, b in pairwise(NAMES)],
    "exceptions": [f"ERROR request failed: {name.title()}Error" for name in NAMES],
    "events": [f"ERROR {name}.failed" for name in NAMES[:10]],
    "json status": [json.dumps({"msg": "call failed", "status": status}) for status in (404, 404, 500)],
    "json host": [json.dumps({"msg": "replica is down", "node": node}) for node in ("db1", "db2")],
}
NOISY = {
    "users": [
        f"sshd[{n}]: Invalid user {name} from 10.0.{n}.7 port {4000 + n}" for n, name in enumerate(NAMES)
    ],
    "hosts": [f"ERROR cannot resolve {name}.example.com" for name in NAMES],
    "mail": [f"ERROR mail to <{name}@{name}.org> bounced" for name in NAMES],
    "ipv6": [f"ERROR reset by 2001:db8::{n * 2749:x}" for n in range(50)],
    "months": [f"ERROR no report for {month}" for month in MONTHS],
    "numbers": [f"ERROR job {n} failed after {n * 3} ms" for n in range(50)],
    "numbered names": [f"ERROR worker-{n} was lost" for n in range(50)],
    "paths": [access(404, f"/{name}/index.php", 100 + n) for n, name in enumerate(NAMES)],
    "browsers": [
        access(500, f"/find?{name}=a{'&b=1' * n}") + f' "{name} ({name}; {name})"'
        for n, name in enumerate(NAMES)
    ],
    "two names": [f"ERROR user={name} cannot open '{name[::-1]}'" for name in NAMES],
    "days": [f"Dec {day:2} 09:00:07 app[{day}]: ERROR disk full" for day in range(1, 9) for _ in range(4)],
    "json": [json.dumps({"user": name, "level": "error", "msg": "denied", "id": name}) for name in NAMES],
}


@pytest.mark.parametrize("entries", DISTINCT.values(), ids=DISTINCT)
def test_what_varies_among_a_few_values_tells_events_apart(entries):
    assert len(together(entries)) == len(set(one_by_one(entries))) == len(set(entries))


@pytest.mark.parametrize("entries", NOISY.values(), ids=NOISY)
def test_what_varies_among_many_values_is_noise(entries):
    assert [change.count for change in together(entries)] == [len(entries)]
    assert len(set(one_by_one(entries))) <= grouping.MAX_NAMES + 1


@pytest.mark.parametrize(
    "line",
    [
        "ERROR at 09:0{} it stopped",
        "ERROR waited {} seconds",
        "ERROR waited {}ms",
        "ERROR request_id={} lost",
    ],
)
def test_a_time_a_measurement_or_an_id_never_tells_events_apart(line):
    assert len(set(one_by_one([line.format(1)] * 3 + [line.format(2)] * 3))) == 1


@pytest.mark.parametrize("line", ["ERROR the {} step failed", "ERROR the step failed reason={}"])
def test_an_ordinary_word_tells_up_to_15_events_apart(line):
    entries = [line.format(name) for name in NAMES]
    assert [len(together(entries[:count])) for count in (15, 16)] == [15, 1]


def test_a_count_keeps_samples_of_what_varied():
    (change,) = together(
        [f"09:00:{n:02} Invalid user {name} from 10.0.0.{n}" for n, name in enumerate(NAMES)]
    )
    assert change.key == "# Invalid user * from #" and is_key_of(change.key, change.message)
    assert change.message.endswith(f"(also {', '.join(NAMES[1:4])}, …)")
    assert change.data["samples"] == [f"{name} 10.0.0.{n}" for n, name in enumerate(NAMES[:10])]


def test_a_scanners_paths_do_not_merge_the_paths_of_server_errors():
    changes = together([*NOISY["paths"], access(500, "/checkout"), access(500, "/login")])
    assert [change.count for change in changes] == [50, 1, 1]


def test_an_error_that_repeats_teaches_nothing_more():
    grouper = LineGrouper({})
    together([access(500)] * 3, grouper)
    assert grouper.take_changes()
    together([access(500, size=9)], grouper)
    assert not grouper.take_changes()


def test_errors_keep_the_keys_that_the_first_release_gave_them():
    plain = "2026-03-01 09:00:07 ERROR job 8f3a on db1 failed (status 503)"
    structured = '{"time": "09:00:07", "level": "error", "msg": "no route"}'
    stack = "TypeError: x is null\n    at load (/srv/app.js:1:39)"
    known = [shape(plain), shape(structured), shape("TypeError: x is null")]
    migrated = {f"legacy:{key}": {"frame": "", "prose": [], "places": []} for key in known}
    changes = together([plain, structured, stack], LineGrouper(migrated))
    assert [change.key for change in changes] == [shape(change.wording) for change in changes] == known


@pytest.mark.parametrize(
    ("fields", "lead"),
    [
        ({"level": "error", "msg": "charge failed", "error": "declined"}, "ERROR charge failed: declined"),
        (
            {"level": 50, "err": {"type": "TypeError", "message": "x"}, "msg": "oops"},
            "ERROR oops: TypeError: x",
        ),
        ({"log": {"level": "warn"}, "message": "slow", "http": {"status": 504}}, "WARN slow http.status=504"),
        (
            {"event": "job", "exception": "Traceback (most recent call last):\n  a\nOSError: b"},
            "job: OSError: b",
        ),
    ],
)
def test_a_json_line_leads_with_level_message_and_error(fields, lead):
    fields = {f"field_{name}": "metadata" * 3 for name in NAMES} | fields
    (change,) = together([json.dumps(fields)])
    assert change.message.startswith(lead) and change.data["fields"] == fields


def test_the_least_used_tallies_are_forgotten(monkeypatch):
    monkeypatch.setattr(grouping, "MAX_TALLIES", 10)
    grouper = LineGrouper({})
    for entry in DISTINCT["phrases"]:
        together([entry], grouper)
    assert sum(row is not None for row in grouper.take_changes().values()) == 10


def test_any_text_is_counted_once_under_a_key_that_fits():
    parts = [
        *'{}[]"=: \t\n-.é\ud800',
        "ERROR",
        "status",
        "500",
        "GET",
        "db1",
        "0xff",
        "a" * 300,
        '{"msg":"a"}',
    ]
    grouper = LineGrouper({})
    for _ in range(200):
        entries = ["x" + "".join(RNG.choices(parts, k=RNG.randint(0, 12))) for _ in range(10)]
        changes = together(entries, grouper)
        assert sum(change.count for change in changes) == 10
        assert all(len(change.key) <= 200 for change in changes)
