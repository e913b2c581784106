import os

import psutil
import pytest

from sensorium import Runtime
from sensorium.sensors.contract import Context
from sensorium.sensors.stream import Stream
from sensorium.system.confinement import sandbox
from sensorium.testing import ManualClock
from tests.cli_harness import eventually, need, until
from tests.pipeline.test_log_samples import SAMPLES


@pytest.fixture
def pipe(project):
    """What a test writes here, `cat pipe` prints."""
    os.mkfifo("pipe")
    with open("pipe", "r+b", buffering=0) as file:
        yield file


async def say(runtime, handle, pipe, text):
    """`cat` passes one short write on in one piece, so the next run has had all of the text."""
    await runtime.clock.settle()
    runs = handle.health.runs
    pipe.write(text.encode())
    await eventually(lambda: handle.health.runs > runs)
    await runtime.clock.settle()


def summaries(runtime, pattern="**"):
    return [signal.summary for signal in runtime.stored(pattern)]


def starts(project):
    return len((project / "starts").read_text()) if (project / "starts").exists() else 0


async def test_whole_matching_lines_are_reported_with_their_traceback(runtime, pipe):
    handle = await runtime.start(Stream(stream="cat pipe >&2", match="ERROR"))
    await say(runtime, handle, pipe, "fine\r\nERROR job 1 fa")
    await runtime.clock.advance(10)
    await say(runtime, handle, pipe, "iled\nTraceback (most recent call last):\n  here\n")
    await runtime.clock.advance(1)
    await say(runtime, handle, pipe, "KeyError: x\n")
    await runtime.clock.advance(1)
    assert summaries(runtime) == ["ERROR job 1 failed … KeyError: x"]


async def test_a_flood_is_counted_in_full(runtime):
    handle = await runtime.start(Stream(stream="seq -f 'ERROR %g' 60000", match="ERROR", restart=False))
    await eventually(lambda: handle.retired)
    assert sum(signal.data["count"] for signal in runtime.stored("sensor.changed")) == 60000


async def test_a_long_build_wakes_on_a_match_on_silence_and_at_its_end(runtime, pipe):
    command = "cat pipe; printf 'out of luck'; exit 3"
    handle = await runtime.start(Stream(stream=command, match="NaN", silent_for="15m", restart=False))
    await say(runtime, handle, pipe, "step 1\nloss NaN\nstep 2\r50%")
    await runtime.clock.advance(14 * 60)
    await say(runtime, handle, pipe, "\nstep 3\n")
    await runtime.clock.advance(14 * 60)
    assert summaries(runtime) == ["loss NaN"]
    await runtime.clock.advance(3600)
    await say(runtime, handle, pipe, "step 4\n")
    pipe.write(b"done\n")
    pipe.close()
    await eventually(lambda: handle.retired)
    _, silence, cleared, ended = runtime.stored()
    assert "no output for 15m; last line: step 3" in silence.summary and cleared.type == "condition.cleared"
    assert ended.summary.endswith("failed: exit status 3; last line: out of luck")
    assert (ended.data["status"], ended.data["lines"][-3:]) == (3, ["step 4", "done", "out of luck"])


@pytest.mark.parametrize(("rest", "told"), [("echo ok", "stream.ended"), ("sleep 600", "stream.interrupted")])
async def test_what_runs_once_is_never_run_again(project, tmp_path, rest, told):
    for note in ("first", "edited", "edited again"):
        async with Runtime(tmp_path / "journal", clock=ManualClock()) as runtime:
            handle = await runtime.start(Stream(stream=f"printf x >> starts; {rest}", once=True, note=note))
            await eventually(
                lambda h=handle, n=note: h.retired or (n == "first" and "sleep" in rest and starts(project))
            )
            signals = runtime.stored()
    assert ([signal.type for signal in signals], starts(project)) == ([told], 1)


async def test_a_dry_run_does_not_start_what_runs_once(project):
    context = Context(name="build", folder=project, state_dir=project, send=None, dry_run=True)
    _, (record,) = await Stream(stream="make", restart=False).init(context)
    assert "does not start it" in record.remarks[0]


def test_a_job_outlives_trust_from_another_shell_and_runs_again_when_asked(cli, project, pipe):
    def ends():
        return [signal["summary"].rpartition(" ")[2] for signal in cli.signals("--type", "stream.*")]

    (project / "sensorium.yaml").write_text("sensors:\n  job: {stream: head -1 pipe, restart: false}\n")
    cli("trust")
    cli("add", "first", "heartbeat=1h")
    cli("trust", env=os.environ | {"PATH": f"/elsewhere:{os.environ['PATH']}"})
    cli("add", "second", "heartbeat=1h")  # It returns once the runtime has the new plan.
    with open("pipe", "wb", buffering=0) as feed:
        feed.write(b"one\n")
        until(lambda: ends() == ["one"])
        cli("resume", "job")
        feed.write(b"two\n")
        until(lambda: ends() == ["one", "two"])


@pytest.mark.parametrize("watch", [{"match": "nan"}, {"silent_for": "15m", "restart": False}])
def test_once_may_not_kill_a_job_at_its_first_wake(watch):
    with pytest.raises(ValueError, match="would kill the command"):
        Stream(stream="python train.py", once=True, **watch)
    assert Stream(stream="tail -f log", once=True, **watch | {"restart": True}).config.once


async def test_what_cannot_start_says_so(runtime):
    handle = await runtime.start(Stream(stream=["no-such-program"], restart=False))
    await eventually(lambda: handle.retired)
    assert "failed: cannot run no-such-program" in summaries(runtime)[0]


@pytest.mark.parametrize("pause", [0, 0.1])
async def test_a_crash_loop_backs_off_and_gives_one_notice_and_one_recovery(runtime, project, pause):
    command = (
        f"printf x >> starts; [ -e ok ] && exec sleep 600; echo refused $(<starts); sleep {pause}; exit 2"
    )
    handle = await runtime.start(Stream(stream=command, match="ERROR"))

    for number, delay in enumerate([1, 2, 4, 8, 16, 32], start=1):
        await eventually(lambda n=number: any(run.output == f"refused {'x' * n}" for run in handle.history()))
        await runtime.clock.advance(delay - 0.5)
        assert starts(project) == number
        if number == 6:
            (project / "ok").touch()
        await runtime.clock.advance(0.5)
    await eventually(lambda: starts(project) == 7)
    await runtime.clock.advance(30)
    failed, recovered = runtime.stored()
    assert "exit status 2; last line: refused" in failed.summary and recovered.type == "sensor.recovered"


async def test_stopping_ends_the_command_and_keeps_its_last_entry(runtime, pipe, project):
    handle = await runtime.start(Stream(stream="echo $$ > pid; cat pipe"))
    await say(runtime, handle, pipe, "last words\nhalf a li")
    await handle.stop()
    assert summaries(runtime) == ["last words"]
    assert not psutil.pid_exists(int((project / "pid").read_text()))


async def test_a_long_secret_is_not_cut_in_half(project):
    async with Runtime(clock=ManualClock(), secrets={"TOKEN": "hunter2-" * 300}) as runtime:
        sensor = Stream(stream='echo "key $TOKEN"', match="key", restart=False, secrets="TOKEN")
        handle = await runtime.start(sensor)
        await eventually(lambda: handle.retired)
        assert "hunter" not in str(runtime.stored()) and summaries(runtime)[0] == "key [secret]"


async def test_a_sandboxed_stream_starts_anew_when_a_private_file_appears(runtime, project, monkeypatch):
    need(sandbox.available(), "bubblewrap")
    monkeypatch.setattr(sandbox, "RESCAN_SECONDS", 0.05)
    handle = await runtime.start(
        Stream(stream="cat .env 2>&1; echo up; sleep 600", sandbox=True, match="env|KEY")
    )
    await eventually(lambda: summaries(runtime))
    (project / ".env").write_text("KEY=1\n")
    await eventually(lambda: "private file" in str(handle.history()))
    await runtime.clock.advance(1)
    await eventually(lambda: len(summaries(runtime)) == 2)
    assert "Permission denied" in summaries(runtime)[1] and not handle.health.failures


async def test_a_line_that_no_engine_can_decide_does_not_end_the_job(runtime, pipe, monkeypatch):
    monkeypatch.setattr("sensorium.model.regexes.TIMEOUT", 0.02)
    handle = await runtime.start(Stream(stream="cat pipe", match=r"^(a|aa)+(?=b)|FATAL", restart=False))
    await say(runtime, handle, pipe, f"{'a' * 100}!\nFATAL out of memory\nfine\n")
    assert summaries(runtime, "sensor.changed") == ["FATAL out of memory"]
    assert not (handle.retired or handle.health.failures)


async def test_errors_that_differ_in_a_number_are_one_line(runtime, pipe):
    handle = await runtime.start(Stream(stream="cat pipe", match="ERROR"))
    await say(runtime, handle, pipe, "".join(f"ERROR job {number} failed\n" for number in range(50)))
    await runtime.clock.advance(1)
    assert summaries(runtime) == ["ERROR job 0 failed (x50)"]


async def test_a_bar_that_is_never_finished_is_told_in_its_last_state(runtime, pipe):
    handle = await runtime.start(Stream(stream="cat pipe", match="nan"))
    await say(runtime, handle, pipe, "".join(f"\rstep {step} loss=nan" for step in range(101)))
    await runtime.clock.advance(31)
    assert summaries(runtime) == ["step 100 loss=nan"]


async def test_each_line_can_be_a_value(runtime, pipe):
    handle = await runtime.start(Stream(stream="cat pipe", below=17))
    await say(runtime, handle, pipe, "21.5\n  12\n")
    await runtime.clock.advance(1)
    assert [signal.data["value"] for signal in runtime.stored()] == [12]


async def test_the_time_that_the_machine_sleeps_is_no_silence(runtime, pipe):
    handle = await runtime.start(Stream(stream="cat pipe", silent_for="15m"))
    await say(runtime, handle, pipe, "step 1\n")
    await runtime.clock.suspend(8 * 3600)
    await runtime.clock.advance(14 * 60)
    assert not runtime.stored()
    await runtime.clock.advance(61)
    assert len(runtime.stored()) == 1


async def test_the_end_of_a_failed_test_run_names_the_tests(runtime):
    handle = await runtime.start(Stream(stream=f"cat {SAMPLES}/pytest.txt; exit 1", restart=False))
    await eventually(lambda: handle.retired)
    assert "exit status 1: 2 tests failed: test_cart.py::test_total, " in summaries(runtime)[0]
