"""What `test`, `why` and `replay` show of picking."""

import json

from sensorium.api.analysis.dry_run import try_out
from sensorium.api.analysis.replay import replay_of
from sensorium.api.configuring.lookup import find
from sensorium.replay.recordings import runs_of


async def remarks_of_a_test(daemon):
    trial = await try_out(daemon.app, find(daemon.app, "s"))
    return [remark for run in trial.runs for remark in run.remarks]


async def test_a_dry_run_shows_what_each_stage_made_of_the_input(daemon):
    (daemon.folder / "jobs.json").write_text('{"jobs": ["build 3", "lint 4"]}')
    daemon.configure("sensors:\n  s: {command: cat jobs.json, select: jobs, each: true, exclude: lint}\n")
    assert await remarks_of_a_test(daemon) == [
        'select: [ "build 3", "lint 4" ]',
        "each: a list of 2",
        "exclude: kept build 3",
        "exclude: dropped lint 4",
        "each: 0 new; those at the first poll are silent",
    ]


async def test_a_dry_run_names_a_setting_that_a_scripts_readings_do_not_use(daemon):
    daemon.configure_script(above=5)
    daemon.always("echo '2|edited'")
    (remark,) = await remarks_of_a_test(daemon)
    assert "above applies only to values" in remark


async def test_why_has_the_reason_for_a_filtered_fact(daemon):
    daemon.configure_script(match="python")
    daemon.say('{"type": "news.item", "message": "football"}')
    await daemon.start()
    await daemon.advance(1)
    await daemon.stop()
    ((reason, dropped),) = daemon.why("s").dropped.items()
    assert (reason, dropped["samples"]) == ("not matching `match`", ["football"])


async def test_an_edit_of_a_list_leaves_the_other_sources_as_they_were(daemon, server):
    first, second = (server.url(f"/{name}") for name in ("first", "second"))
    for urls in ([first, second], [second, first + "2"]):
        daemon.configure(f"sensors:\n  s: {{http: {json.dumps(urls)}, expect: 599}}\n")
        await daemon.restart()
        await daemon.advance(5)
    told = [(signal.type, signal.subject.rpartition("/")[2]) for signal in daemon.stored()]
    assert sorted(told[:2]) == [("condition.met", "first"), ("condition.met", "second")]
    assert told[2:] == [("condition.cleared", "first"), ("condition.met", "first2")]


def test_replay_picks_from_recorded_lines_and_ends(daemon):
    daemon.configure("sensors:\n  s: {log: app.log, exclude: fine, per: 1m, above: 2, below: 1}\n")
    lines = ["ERROR a", "fine", "ERROR b", "fine", "ERROR c"]
    recording = [json.dumps({"time": at, "sensor": "s", "line": line}) for at, line in enumerate(lines)]
    (wake,) = replay_of(daemon.app).wakes(runs_of(recording, print))
    assert (wake.time, "3 is above 2" in wake.signals[0].summary) == (4, True)


async def test_a_mistyped_where_that_no_trial_could_see_fails_the_sensor_at_its_first_line(daemon):
    log = daemon.folder / "app.log"
    log.touch()
    daemon.configure({"sensors": {"s": {"log": "app.log", "where": "levle == 'error'"}}})
    await daemon.start()
    log.write_text('{"level": "error"}\n')
    await daemon.settle()
    await daemon.advance(60)
    await daemon.stop()
    assert "did you mean 'level'" in daemon.why("s").sensor.last_error
