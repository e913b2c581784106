"""Which of a script's readings become signals, and when."""

import pytest

from sensorium import Attention
from sensorium.api.reporting import health
from tests.acceptance.timelines.steps import UNGOVERNED, condition


async def burst(daemon):
    """Three fires in three seconds, which starts the refractory period."""
    daemon.configure_script(interval=1, min_interval=1, top=UNGOVERNED)
    await daemon.start()
    for number in range(3):
        daemon.say(f"3.0|fire {number}")
        await daemon.advance(1)
    assert len(daemon.wakes) == 3


async def test_a_change_in_the_refractory_period_arrives_when_it_ends(daemon):
    await burst(daemon)
    daemon.say("3.0|held")
    await daemon.advance(90)
    assert daemon.told()[3:] == [(63, ["held"])]


async def test_a_held_change_survives_a_restart(daemon):
    await burst(daemon)
    daemon.say("3.0|held")
    await daemon.advance(5)
    await daemon.restart()
    await daemon.advance(90)
    assert daemon.told()[3:] == [(63, ["held"])]


async def test_an_urgent_change_ignores_the_refractory_period(daemon):
    await burst(daemon)
    daemon.say("9.0|disk on fire")
    await daemon.advance(1)
    assert daemon.told()[3:] == [(4, ["disk on fire"])]
    assert daemon.wakes[-1].signals[0].attention is Attention.URGENT


async def test_an_error_that_goes_on_backs_off_across_a_restart_and_is_marked_as_ongoing(daemon):
    daemon.configure_script(interval="1m", min_interval="1m")
    daemon.always("""echo '{"magnitude": 3, "message": "disk errors", "key": "db1"}'""")
    await daemon.start()
    await daemon.advance(10 * 60)
    await daemon.restart()
    await daemon.advance(10 * 60)
    assert [second // 60 for second, _ in daemon.told()] == [0, 5, 15]
    assert [wake.signals[0].data.get("ongoing") for wake in daemon.wakes] == [None, True, True]


async def test_for_counts_across_a_restart(daemon):
    daemon.configure_script(interval="1m", for_="30m")
    daemon.always(condition(True, "disk above 90%"))
    await daemon.start()
    await daemon.advance(20 * 60)
    await daemon.restart()
    await daemon.advance(30 * 60)
    assert [second for second, _ in daemon.told()] == [30 * 60]


async def test_for_does_not_fire_on_what_was_true_before_a_long_stop(daemon):
    daemon.configure_script(interval="1m", for_="30m")
    daemon.always(condition(True, "disk above 90%"))
    await daemon.start()
    await daemon.stop()
    await daemon.advance(3600)
    daemon.always(condition(False))
    await daemon.start()
    await daemon.advance(120)
    assert daemon.wakes == []


async def test_a_failed_run_and_nan_are_no_recovery(daemon):
    daemon.configure_script(interval=10, below=10, top=UNGOVERNED)
    await daemon.start()
    for run in ("20", "5", None, "NaN", "5"):
        daemon.always(f"echo '{{\"value\": {run}}}'" if run else "echo '{\"value\": 50}'; exit 2")
        await daemon.advance(10)
    assert len(daemon.wakes) == 1
    assert [signal.type for signal in daemon.stored() if signal.type.startswith("condition")] == [
        "condition.met"
    ]


@pytest.mark.parametrize("ending", [True, False])
async def test_after_twenty_flips_the_last_word_matches_reality(daemon, ending):
    daemon.configure_script(interval=2, trigger="flips")
    await daemon.start()
    for met in [True, False] * 10 + [ending]:
        daemon.always(condition(met, "down" if met else "up"))
        await daemon.advance(2)
    await daemon.advance(200)
    told = [signal for wake in daemon.wakes for signal in wake.signals]
    assert len(told) <= 5
    assert told[-1].type == ("condition.met" if ending else "condition.cleared")


async def test_quiet_is_free_across_restarts_and_edits(daemon):
    daemon.configure_script(interval=5)
    daemon.always(condition(True, "done"))
    await daemon.start()
    await daemon.advance(60)
    await daemon.restart()
    daemon.configure_script(interval=7)
    await daemon.advance(60)
    assert daemon.told() == [(0, ["done"])]


async def test_saved_data_commits_with_its_signals(daemon):
    daemon.configure_script(interval=1, trigger="data_changes", top=UNGOVERNED)
    daemon.always(
        'n=$(tr -dc 0-9 <<< "$SENSOR_PREV_DATA"); '
        'echo "{\\"condition_met\\": true, \\"data\\": {\\"n\\": $((n + 1))}}"'
    )
    await daemon.start()
    await daemon.advance(2)
    await daemon.restart()
    await daemon.advance(2)
    assert [signal.data["n"] for signal in daemon.stored()] == [1, 2, 3, 4, 5, 6]


async def test_a_fact_is_sent_once_however_often_it_is_printed(daemon):
    daemon.configure_script(interval=1)
    daemon.always("""echo '{"type": "order.created", "id": "A17"}'""")
    await daemon.start()
    await daemon.advance(2)
    await daemon.restart()
    assert [signal.id for signal in daemon.stored()] == ["A17"]
    assert health.status(daemon.app).sensors[0].duplicates == 3


async def test_a_sensor_that_is_aimed_elsewhere_forgets_its_value_and_fires_again_if_true(daemon):
    for step, command in enumerate(("echo one", "echo two")):
        daemon.configure(
            "governor: false\nsensors:\n"
            f"  value: {{command: {command}}}\n  check: {{command: exit {step + 1}, exit_status: true}}\n"
        )
        await daemon.restart()
        await daemon.advance(5)
    assert [(signal.type, signal.attention) for signal in daemon.stored()] == [
        ("condition.met", "wake"),
        ("condition.met", "wake"),
    ]
