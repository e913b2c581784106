"""The real clients, connected by `sensorium install`, against a scripted model."""

import json
import re
import sys

import pytest

from sensorium.hosts.payloads import FRAME
from tests.cli_harness import SENSORIUM, need_program
from tests.hosts.clients import HOME, PROJECT
from tests.hosts.isolated_host import LONG_TIMEOUT, STATE, IsolatedHost

pytestmark = LONG_TIMEOUT

CLAUDE = pytest.param("claude", marks=pytest.mark.hosts)
CODEX = pytest.param("codex", marks=pytest.mark.hosts)
OPENCODE = pytest.param("opencode", marks=pytest.mark.more_hosts)
GEMINI = pytest.param("gemini", marks=pytest.mark.more_hosts)

CONFIG = f"""
governor: false
sensors:
  notes: {{file: {PROJECT}/notes.md, settle: 0.2}}
  -processes:
  -git:
triggers:
  - on: "*"
"""
SKILL = "---\nname: demo\ndescription: A demo.\n---\nStir the pot.\n"
OVER_HALF = {
    "claude": (520_000, "~/.claude/projects"),
    "codex": (135_000, "~/.codex/sessions"),
    "opencode": (104_000, "~/.local/share/opencode"),
}
"""Tokens that fill just over half of the context window, and where the client writes that number down."""
RECEIPTS = """
from sensorium.config.stores import open_journal
from sensorium.consumers.store import ConsumerStore
from sensorium.system.paths import Home
journal = open_journal(Home.find())
for receipt in ConsumerStore(journal).receipts(range(100)):
    print(f"{receipt.outcome.name}: {journal.signals.get(receipt.sequence).signal.summary}")
"""


@pytest.fixture
def isolated(host):
    with IsolatedHost(host) as isolated:
        isolated.write("notes.md", "")
        isolated.write(f"{HOME}/.config/sensorium/config.yaml", CONFIG)
        isolated.sensorium("install", host)
        yield isolated


def recorded(isolated, event_type):
    lines = (isolated.read(f"{HOME}/.local/share/sensorium/triggers.jsonl") or "").split("\n")[:-1]
    return [event for line in lines if (event := json.loads(line)["event"])["type"] == event_type]


def paths(isolated, event_type):
    return [event["path"] for event in recorded(isolated, event_type)]


def finish_turns(isolated, count):
    isolated.until(lambda: len(recorded(isolated, "turn.completed")) >= count, f"turn {count} to end")


def conversations(isolated):
    return json.loads(isolated.read(f"{STATE}/hosts/conversations.json") or "[]")


def await_told(isolated, summary):
    """The model can have a wake well before the runtime has stored that it arrived."""
    isolated.until(lambda: f"TOLD: {summary}" in isolated.run(sys.executable, "-c", RECEIPTS), "the receipt")


def talk(isolated, *arguments):
    """Open a window and have one turn in it, with the runtime up."""
    window = isolated.open(*arguments)
    window.type("hello there")
    finish_turns(isolated, 1)
    window.await_idle()  # The hook that was recorded could still take a signal.
    return window


@pytest.mark.parametrize("host", [CLAUDE, CODEX, OPENCODE])
def test_a_touched_file_wakes_an_idle_window_once_and_a_signal_for_a_closed_one_waits(isolated):
    window = talk(isolated)
    isolated.await_relays()
    # What a sensor finds at its first look is no news.
    isolated.until(lambda: '"state": "ok"' in isolated.sensorium("status", "--json"), "the sensor to start")
    assert len(isolated.turns()) == 1

    isolated.write("notes.md", "changed")
    isolated.turn_with("[sensorium sensor=notes")
    finish_turns(isolated, 2)
    await_told(isolated, "notes.md changed")
    window.type("and again")
    assert isolated.turn_with("and again").count("[sensorium sensor=notes") == 1
    finish_turns(isolated, 3)
    assert [event.get("caused_by_us") for event in recorded(isolated, "turn.completed")] == [None, True, None]

    window.close()
    isolated.sensorium("emit", "job.done", "--message", "after-hours")
    isolated.until(lambda: not conversations(isolated), "the conversation to be missed")
    isolated.until(lambda: "sensorium listen" not in isolated.run("ps", "-eo", "args"), "the relay to end")
    assert len(isolated.turns()) == 3
    assert "after-hours" in isolated.sensorium("inbox")


@pytest.mark.parametrize("host", [CLAUDE, CODEX, OPENCODE, GEMINI])
def test_signals_and_context_use_join_a_running_turn_and_the_tool_is_recorded(isolated, host):
    window = talk(isolated)
    isolated.script(isolated.client.shell(f"{SENSORIUM} emit job.done --message built-$((40 + 2))"))
    window.type("build it")
    finish_turns(isolated, 2)

    _, _, after_tool = isolated.turns()
    assert after_tool.count("built-42") == 1
    assert FRAME[:45] in after_tool
    [tool] = recorded(isolated, "tool.executed")
    assert (tool["host"], tool["session"]) == (host, recorded(isolated, "session.started")[0]["session"])
    assert "emit" not in json.dumps(tool)

    isolated.sensorium("emit", "job.noted", "--message", "just-so-you-know", "--attention", "inform")
    window.type("anything new")
    assert "just-so-you-know" in isolated.turn_with("anything new")
    finish_turns(isolated, 3)

    if host in OVER_HALF:
        tokens, transcripts = OVER_HALF[host]
        # It does so in its own time, so the second command waits. The brackets keep that from finding itself.
        noted = f"until command grep -rqs '[:]{tokens}' {transcripts}; do sleep 0.1; done"
        steps = [*map(isolated.client.shell, ("true", noted, "true")), {"say": "Done."}]
        isolated.script(*(step | {"tokens": tokens} for step in steps))
        window.type("fill it")
        finish_turns(isolated, 4)
        assert len(isolated.turns()) == 8
        assert isolated.turns()[-1].count("context use has passed 50%") == 1


@pytest.mark.parametrize("host", [CLAUDE, CODEX, OPENCODE, GEMINI])
def test_a_headless_run_is_recorded_but_takes_no_signal(isolated, host):
    isolated.sensorium("daemon", "start")
    isolated.sensorium("emit", "job.done", "--message", "not-for-a-script")
    isolated.script(isolated.client.shell("true"))
    isolated.run(*isolated.client.headless, "hello there")

    isolated.until(lambda: recorded(isolated, "tool.executed"), "the record")
    assert "not-for-a-script" not in "".join(isolated.turns())
    assert "not-for-a-script" in isolated.sensorium("inbox")


@pytest.mark.parametrize("host", [OPENCODE])
def test_opencode_records_a_skill_and_a_memory_but_no_skill_that_it_lacks(isolated):
    need_program("rg")  # Its `skill` tool lists a skill's files with it.
    isolated.write(".opencode/skills/demo/SKILL.md", SKILL)
    isolated.script(
        *({"tool": "skill", "input": {"name": name}} for name in ("demo", "missing")),
        *({"tool": "write", "input": {"filePath": name, "content": "x"}} for name in ("a.md", "AGENTS.md")),
    )
    talk(isolated)
    assert "Stir the pot." in isolated.turns()[-1]
    assert [event["skill"] for event in recorded(isolated, "skill.used")] == ["demo"]
    assert [event["tool"] for event in recorded(isolated, "error.raised")] == ["skill"]
    assert paths(isolated, "file.changed") == [f"{PROJECT}/a.md", f"{PROJECT}/AGENTS.md"]
    assert paths(isolated, "memory.written") == [f"{PROJECT}/AGENTS.md"]


@pytest.mark.parametrize("host", [GEMINI])
def test_gemini_cli_records_a_skill_and_the_memories_that_it_tells_its_model_of(isolated):
    isolated.write(".gemini/skills/demo/SKILL.md", SKILL)
    window = talk(isolated)
    [index] = re.findall(r"Private Project Memory\*\* \(`(.+?)`", isolated.turns()[0])
    memories = [index, index.replace("MEMORY.md", "detail.md"), f"{PROJECT}/GEMINI.md"]
    isolated.script(
        *({"tool": "activate_skill", "input": {"name": name}} for name in ("demo", "missing")),
        *({"tool": "write_file", "input": {"file_path": p, "content": "x"}} for p in ("a.md", *memories)),
    )
    window.type("remember this")
    finish_turns(isolated, 2)
    assert "Stir the pot." in isolated.turns()[-1]
    assert [event["skill"] for event in recorded(isolated, "skill.used")] == ["demo"]
    assert not recorded(isolated, "error.raised")  # No hook tells of a call whose arguments it rejects.
    assert paths(isolated, "file.changed") == [f"{PROJECT}/a.md", *memories]
    assert paths(isolated, "memory.written") == memories


@pytest.mark.parametrize("host", [CLAUDE, CODEX])
def test_a_window_is_still_woken_after_clear_and_the_death_of_the_runtime(isolated, host):
    window = talk(isolated)
    isolated.await_relays()
    [before] = conversations(isolated)
    window.type("/clear")
    isolated.until(lambda: "hello there" not in window.screen() and window.settle(), "the screen to clear")
    isolated.run("kill", "-KILL", json.loads(isolated.sensorium("daemon", "status", "--json"))["pid"])

    isolated.sensorium("emit", "job.done", "--message", "after-the-storm", "--to", before["name"])
    assert "hello there" not in isolated.turn_with("after-the-storm")
    finish_turns(isolated, 2)
    assert recorded(isolated, "turn.completed")[-1]["caused_by_us"]
    assert [record["name"] for record in conversations(isolated)] == [before["name"]]


@pytest.mark.parametrize("host", [CLAUDE])
def test_claude_code_is_woken_before_any_prompt_and_shows_the_longest_wake_whole(isolated):
    facts = [{"type": f"job.kind{number}", "message": f"{'<&> ' * 90}end-{number}"} for number in range(7)]
    isolated.write("facts", "\n".join(map(json.dumps, facts)))
    isolated.run("sh", "-c", '"$0" emit - < facts', SENSORIUM)
    isolated.open()
    assert all(f"end-{number}" in isolated.turn_with("end-0") for number in range(7))


@pytest.mark.parametrize("host", [CODEX])
def test_codex_without_its_shared_server_is_woken_through_its_queue(isolated):
    talk(isolated, "--no-daemon")
    isolated.await_relays()
    isolated.sensorium("emit", "job.done", "--message", "by-the-queue")
    assert FRAME[:45] in isolated.turn_with("by-the-queue")
    finish_turns(isolated, 2)
    assert recorded(isolated, "turn.completed")[-1]["caused_by_us"]
    await_told(isolated, "by-the-queue")


@pytest.mark.parametrize("host", [CLAUDE, CODEX])
def test_of_two_windows_one_is_woken_and_the_other_once_that_has_closed(isolated):
    talk(isolated)
    second = isolated.open()
    second.type("in the second")
    finish_turns(isolated, 2)
    isolated.await_relays(2)
    isolated.sensorium("emit", "job.done", "--message", "first-job")
    assert "in the second" in isolated.turn_with("first-job")
    finish_turns(isolated, 3)
    await_told(isolated, "first-job")

    second.close()
    isolated.sensorium("emit", "job.done", "--message", "second-job")
    turn = isolated.turn_with("second-job")
    assert "hello there" in turn and "(another conversation is handling this) first-job" in turn
    assert len(isolated.turns()) == 4
    findings = json.loads(isolated.run(SENSORIUM, "doctor", "--json", check=False))
    assert {finding["level"] for finding in findings if finding["check"].startswith("host ")} == {"ok"}


@pytest.mark.parametrize("host", [GEMINI])
def test_gemini_cli_is_told_at_its_next_turn_or_as_one_ends(isolated):
    window = talk(isolated)
    isolated.sensorium("emit", "job.done", "--message", "while-you-were-idle")
    isolated.script(
        {"say": "Done.", "meanwhile": [SENSORIUM, "emit", "job.done", "--message", "just-in-time"]}
    )
    window.type("anything new")
    assert "while-you-were-idle" in isolated.turn_with("anything new")
    assert FRAME[:45] in isolated.turn_with("just-in-time")
    finish_turns(isolated, 3)
    assert len(isolated.turns()) == 3
    assert recorded(isolated, "turn.completed")[-1]["caused_by_us"]
