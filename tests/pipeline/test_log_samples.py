"""Output of real programs, trimmed, in `samples/`."""

from pathlib import Path

import pytest

from sensorium.model.regexes import Regex
from sensorium.pipeline.logs.causes import find_cause
from tests.pipeline.test_log_entries import fold

SAMPLES = Path(__file__).parent / "samples"


def sample(name):
    return (SAMPLES / f"{name}.txt").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pytest", "2 tests failed: test_cart.py::test_total, test_cart.py::test_currency[EUR]"),
        ("cargo-test", "1 test failed: adds_up"),
        ("go-test", "1 test failed: TestTotal"),
        ("node-test", "1 test failed: adds up the total"),
        ("cargo-build", "error[E0308]: mismatched types (at src/main.rs:3)"),
        ("go-build", "./main.go:3:23: undefined: total"),
        ("go-panic", "nil pointer dereference (at cart/main.go:5)"),
        ("node-crash", "TypeError: Cannot read properties of undefined (reading 'name') (at /srv/app.js:1)"),
    ],
)
def test_the_cause_of_a_failure_names_the_tests_or_the_file(name, cause):
    for text in (sample(name), sample(name).replace("\n", "\x1b[0m\r\n")):
        assert find_cause(text).endswith(cause)


def test_output_with_no_failure_has_no_cause():
    assert not find_cause(sample("nginx-access"))


@pytest.mark.parametrize("match", [Regex("panic"), None])
def test_a_go_panic_keeps_its_stack(match):
    lines = sample("go-panic").splitlines()
    changes = fold(["2026/12/31 12:00:00 listening", *lines, "2026/12/31 12:00:01 listening"], match)
    assert [change.data["lines"] for change in changes if "panic" in change.key] == [
        [*filter(None, lines[:-1])]
    ]


def test_postgresql_errors_keep_their_statements():
    changes = fold(sample("postgresql").splitlines(), Regex("ERROR"))
    assert [len(change.data["lines"]) for change in changes] == [3, 3, 2]
    assert changes[2].message.endswith("ERROR:  division by zero … STATEMENT:  select 1/0")


def test_a_php_stack_stays_with_its_error():
    lines = [
        "[31-Dec-2026 12:00:00 UTC] PHP Fatal error:  Uncaught Exception: no cart in /srv/cart.php:3",
        "Stack trace:",
        "#0 /srv/index.php(5): load()",
        "#1 {main}",
        "  thrown in /srv/cart.php on line 3",
    ]
    for entry in (lines, [lines[0].partition("] ")[2], *lines[1:]]):
        (change,) = fold([*entry, "[31-Dec-2026 12:00:01 UTC] PHP Notice:  fine"], Regex("Fatal"))
        assert change.data["lines"] == entry


def test_a_traceback_behind_a_syslog_prefix_stays_whole():
    lines = [
        "Traceback (most recent call last):",
        '  File "a.py", line 3',
        "    go()",
        "KeyError: 'x'",
        "next",
    ]
    (change,) = fold([f"Dec 31 12:00:0{n} web app[7]: {line}" for n, line in enumerate(lines)], Regex("Key"))
    assert change.message.endswith("… KeyError: 'x'") and len(change.data["lines"]) == 4


def test_an_error_with_no_time_is_not_buried_under_one_that_has_one():
    assert len(fold(["09:00:00 ERROR disk full", "ERROR out of memory", "it gave ERROR 7"])) == 3


def test_nginx_logs_give_one_key_for_each_kind_of_failure():
    access = fold(sample("nginx-access").splitlines(), None)
    assert [(change.message.split()[8], change.count) for change in access] == [
        ("404", 18),
        ("500", 1),
        ("502", 8),
    ]
    assert [change.count for change in fold(sample("nginx-error").splitlines(), None)] == [10, 8]
