import json
import signal
import time

import pytest

from sensorium.system.paths import Home
from sensorium.triggers.events import EVENT_TYPES
from sensorium.triggers.log import TriggerLog
from tests.cli_harness import TIMEOUT

OCTOBER = 1790812800000  # 2026-10-01T00:00Z
RULES = """{
  "triggers": [
    { "on": "error.raised" },
    { "on": "tool.executed", "tool": "shell_background" },
    { "on": "file.changed", "session": "chat-1" },
    { "on": "*" }
  ]
}
"""


def configure(text):
    file = Home.find().config_file
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def emit(cli, *events):
    lines = (json.dumps({"type": kind, "data": data}) + "\n" for kind, data in events)
    return cli("emit", "-", input="".join(lines))


def tail(cli, *words):
    return [json.loads(line) for line in cli("triggers", "tail", *words).stdout.splitlines()]


def record(ts, on="*", kind="error.raised"):
    return {"v": 1, "ts": ts, "rule": 0, "on": on, "event": {"type": kind}}


def test_a_json_list_of_rules_from_emit_to_tail(cli, home):
    cli("emit", "error.raised", "--message", "before any rule")
    assert tail(cli) == []

    configure(RULES)
    cli("secret", "set", "TOKEN", input="hunter2-hunter2")
    start = int(time.time() * 1000)
    cli("emit", "error.raised", "--message", "bad key hunter2-hunter2", "--data", '{"session": "chat-1"}')
    emit(
        cli,
        ("tool.executed", {"tool": "shell_background", "ok": True, "output": "private"}),
        ("tool.executed", {"tool": "shell"}),
        ("file.changed", {"session": "chat-1", "path": "a.py"}),
        ("file.changed", {"session": "chat-2", "path": "b.py"}),
        ("order.created", {}),
        *((kind, {}) for kind in EVENT_TYPES),
    )
    records = tail(cli)
    assert [each["rule"] for each in records] == [0, 1, 3, 2, 3, *[3] * 7, 0]
    ts = records[0]["ts"]
    assert start <= ts <= time.time() * 1000 + 1
    event = {"type": "error.raised", "ts": ts, "session": "chat-1", "message": "bad key [secret]"}
    assert records[0] == {"v": 1, "ts": ts, "rule": 0, "on": "error.raised", "event": event}
    assert "output" not in records[1]["event"]
    assert len((home / ".local/share/sensorium/triggers.jsonl").read_text().splitlines()) == len(records)
    stored = [each for each in cli.signals() if each["source"] == "/trigger"]
    assert [(each["data"], each["attention"]) for each in stored] == [(r["event"], "log") for r in records]


def test_a_malformed_rule_is_skipped_and_a_misspelt_filter_widens_nothing(cli):
    configure(
        "triggers:\n"
        "  - {on: tool.executed, tol: Bash}\n"
        "  - {on: tool.executed, tool: }\n"
        "  - {on: eror.raised}\n"
        "  - {on: '*', tool: Edit}\n"
    )
    emit(cli, ("tool.executed", {"tool": "Bash"}), ("error.raised", {}), ("tool.executed", {"tool": "Edit"}))
    assert [(each["rule"], each["event"]["tool"]) for each in tail(cli)] == [(3, "Edit")]
    assert len(cli("config", "lint", status=1).stdout.splitlines()) == 3


def test_a_disk_failure_drops_the_record_and_not_the_action(cli):
    configure(RULES)
    TriggerLog(Home.find()).file.mkdir(parents=True)
    assert "left out of the trigger log" in emit(cli, ("error.raised", {})).stderr


@pytest.mark.parametrize(
    ("words", "chosen"),
    [
        (["--type", "error.raised"], [0, 1]),
        (["--type", "*"], [1, 3]),
        (["--type", "skill.used, session.*"], [2, 3]),
        (["--since", OCTOBER + 2], [2, 3]),
        (["--since", "2026-10-01T00:00:00.001Z", "--type", "error.raised"], [1]),
    ],
)
def test_filters(cli, words, chosen):
    kinds = [
        ("error.raised",) * 2,
        ("*", "error.raised"),
        ("session.*", "session.ended"),
        ("*", "skill.used"),
    ]
    TriggerLog(Home.find()).append([record(OCTOBER + at, *pair) for at, pair in enumerate(kinds)])
    assert [each["ts"] - OCTOBER for each in tail(cli, *words)] == chosen


def test_a_wrong_filter_is_a_wrong_call(cli):
    assert "did you mean 'error.raised'" in cli("triggers", "tail", "--type", "eror.raised", status=2).stderr
    assert "is not a moment" in cli("triggers", "tail", "--since", "soon", status=2).stderr


def test_follow_goes_through_rotations_and_ends_on_ctrl_c(cli):
    log = TriggerLog(Home.find(), rotate_at=700)
    log.append([record(0)])
    following = cli.start("triggers", "tail", "--follow")
    assert json.loads(following.line())["ts"] == 0
    log.append([record(ts) for ts in range(1, 60)])
    assert [json.loads(following.line())["ts"] for _ in range(59)] == list(range(1, 60))
    following.process.send_signal(signal.SIGINT)
    assert following.process.wait(TIMEOUT) == 0
    assert (following.stop(), following.errors) == ([], [])
