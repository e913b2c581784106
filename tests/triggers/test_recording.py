import json
import subprocess
import sys
from contextlib import closing

import pytest

from sensorium.config.stores import open_journal
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.rules.runs import PendingWake
from sensorium.consumers.rules.selection import Subscription
from sensorium.model.filters import Filter
from sensorium.model.receipts import Role
from sensorium.model.signals import Attention, Signal
from sensorium.model.text import Masker
from sensorium.system.clock import Clock
from sensorium.system.paths import Home
from sensorium.triggers.events import EVENT_TYPES, LifecycleEvent, as_lifecycle_event
from sensorium.triggers.log import TriggerLog
from sensorium.triggers.recording import record
from sensorium.triggers.rules import Rule

TS = 1790812800123
SECRET = "hunter2-hunter2"


@pytest.fixture
def journal():
    with closing(open_journal(Home.find())) as journal:
        yield journal


def event(kind, session="s1", *, caused_by_us=False, id="", **fields):
    return LifecycleEvent(kind, TS, session, fields, caused_by_us, id)


def recorded(journal, rules, *events):
    numbered = [(index, Rule(**rule)) for index, rule in enumerate(rules)]
    return record(journal, Home.find(), numbered, "", events, Masker([SECRET]))


def logged():
    file = TriggerLog(Home.find()).file
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def consumer(journal, role):
    made = Consumer(journal, Clock(), role, lambda: Subscription(Filter("reader")))
    made.join()
    return made


def woken(consumer):
    if isinstance(pending := consumer.take(), PendingWake):
        consumer.succeed(pending)
    return isinstance(pending, PendingWake)


def test_a_match_is_stored_at_log_and_written_to_the_trigger_log(journal):
    rules = [{"on": "error.raised"}, {"on": "tool.executed", "tool": "Bash"}, {"on": "tool.*"}]
    (signal,) = recorded(journal, rules, event("tool.executed", tool="Bash", ok=False), event("skill.used"))
    kept = {"type": "tool.executed", "ts": TS, "session": "s1", "tool": "Bash", "ok": False}
    assert logged() == [{"v": 1, "ts": TS, "rule": 1, "on": "tool.executed", "event": kept}]
    assert journal.signals.get(1).signal == signal
    assert (signal.source, signal.attention, signal.subject) == ("/trigger", Attention.LOG, "s1")
    assert (signal.summary, signal.data, signal.time) == ("tool.executed: Bash (failed)", kept, TS / 1000)


def test_nothing_is_kept_without_a_matching_rule(journal):
    assert recorded(journal, [], event("error.raised")) == []
    assert recorded(journal, [{"on": "*", "session": "other"}], event("error.raised")) == []
    assert journal.signals.head() == 0
    assert not Home.find().data.exists()


def test_prompts_output_and_secrets_are_kept_nowhere(journal, home):
    fields = {
        "prompt": "PRIVATE",
        "tool_response": "PRIVATE",
        "reason": {"output": "PRIVATE"},
        "duration_ms": float("nan"),
        "path": f"/srv/{SECRET}",
        "message": "x" * 990 + SECRET + "y" * 1_000_000,
    }
    recorded(journal, [{"on": "*"}], event("error.raised", SECRET, id=SECRET, **fields))
    (line,) = logged()
    assert set(line["event"]) == {"type", "ts", "session", "path", "message"}
    assert len(line["event"]["message"]) == 1000
    everything = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"/srv/[secret]" in everything
    assert b"PRIVATE" not in everything
    assert b"hunter" not in everything


def test_broken_text_is_still_recorded(journal):
    (signal,) = recorded(
        journal, [{"on": "*"}], event("file.changed", "\udcff", id="\udcff", path="a\n\udcff")
    )
    assert signal.summary == "file.changed: a"
    assert logged()[0]["event"]["path"] == "a\n\udcff"


def test_an_id_is_recorded_once(journal):
    for _ in range(2):
        recorded(journal, [{"on": "*"}], event("error.raised", id="e1"), event("skill.used"))
    assert [line["event"]["type"] for line in logged()] == ["error.raised", "skill.used", "skill.used"]


@pytest.mark.parametrize("kind", EVENT_TYPES)
def test_raised_attention_reaches_consumers_unless_we_caused_the_event(journal, kind):
    rules = [{"on": "*", "attention": "urgent"}]
    delivery = consumer(journal, Role.DELIVERY)
    (ours,) = recorded(journal, rules, event(kind, caused_by_us=True))
    assert ours.attention is Attention.LOG
    assert logged()[0]["event"]["caused_by_us"] is True
    assert not woken(delivery)
    recorded(journal, rules, event(kind))
    assert woken(delivery)


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("session", ["s1", ""])
def test_a_completed_turn_starts_no_chain_of_wakes(journal, marked, session):
    rules = [{"on": "turn.completed", "attention": "wake"}]
    agent = consumer(journal, Role.LISTENER)
    for _ in range(3):
        recorded(journal, rules, event("turn.completed", session))
        assert woken(agent)
        recorded(journal, rules, event("turn.completed", session, caused_by_us=marked))
        assert not woken(agent)


def test_every_completed_turn_reaches_a_delivery(journal):
    rules = [{"on": "turn.completed", "attention": "wake"}]
    phone = consumer(journal, Role.DELIVERY)
    for _ in range(3):
        recorded(journal, rules, event("turn.completed"))
        assert woken(phone)


def test_a_log_that_cannot_be_written_breaks_nothing(journal, caplog):
    TriggerLog(Home.find()).file.mkdir(parents=True)
    assert len(recorded(journal, [{"on": "*"}], event("error.raised"))) == 1
    assert "left out of the trigger log" in caplog.text


def test_a_journal_that_cannot_be_written_breaks_nothing(journal, caplog):
    journal.database.execute("PRAGMA query_only = 1")
    assert recorded(journal, [{"on": "*"}], event("error.raised")) == []
    assert len(logged()) == 1
    assert "left out of the journal" in caplog.text


def test_with_no_home_only_the_journal_is_written(journal):
    assert len(record(journal, None, [(0, Rule(on="*"))], "", [event("error.raised")], Masker())) == 1
    assert logged() == []


def test_a_fact_of_a_lifecycle_type_becomes_an_event():
    fact = Signal("tool.executed", {"session": 7, "tool": "Bash", "caused_by_us": True}, "ran", id="a")
    expected = LifecycleEvent("tool.executed", 5000, "7", {"tool": "Bash", "message": "ran"}, True, "a")
    assert as_lifecycle_event(fact, 5.0) == expected
    assert as_lifecycle_event(Signal("error.raised", [1], time=2.0), 5.0) == LifecycleEvent(
        "error.raised", 2000
    )
    assert as_lifecycle_event(Signal("order.created"), 5.0) is None


def test_recording_loads_without_pydantic():
    code = "import sys, sensorium.triggers.recording; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
