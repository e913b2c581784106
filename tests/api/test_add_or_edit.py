"""An edit builds on what the file holds now, and `test` and `replay` refuse what it holds wrongly."""

import re

import pytest

from sensorium.api.analysis.replay import replay_of
from sensorium.api.configuring import sensors
from sensorium.api.configuring.add_or_edit import add_or_edit
from sensorium.api.configuring.edit import Edit, Mode
from sensorium.api.configuring.lookup import find_valid
from sensorium.config.checking import InvalidEntry
from sensorium.model.errors import SensoriumError
from sensorium.model.readings import Value
from tests.config.workspace import Workspace, write

GOOD = "sensors:\n  s:\n    log: app.log  # why\n"
BY_HAND = GOOD + "    note: call me  # mine\n    # a line of its own\n    cooldown: 5m\n    clear: null\n"


@pytest.fixture
def here(project):
    made = Workspace(project)
    with made.app:
        yield made


@pytest.mark.parametrize("was_running", [False, True])
@pytest.mark.parametrize(
    ("mistake", "changes", "result"),
    [
        ("    threshold: 1O  # ten\n", {"threshold": 10}, "    threshold: 10  # ten\n"),
        ("    treshold: 10\n", {"treshold": None, "threshold": 10}, "    threshold: 10\n"),
        (
            "    engagement: {burst_threshold: x, step_multiplier: 2}\n",
            {"engagement.burst_threshold": 4},
            "    engagement: {burst_threshold: 4, step_multiplier: 2}\n",
        ),
    ],
)
def test_putting_a_mistake_right_changes_only_that_key(here, was_running, mistake, changes, result):
    if was_running:
        here.user(GOOD)
        here.app.plan()
    file = here.user(BY_HAND + mistake)
    assert sensors.change(here.app, "s", changes).config.note == "call me"
    assert file.read_text() == BY_HAND + result


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (BY_HAND + "    threshold: x\n", "threshold: must be a number"),
        (BY_HAND + "    note: again\n", "twice"),
        (BY_HAND + "\tx: 1\n", "indented with a tab"),
        (BY_HAND.replace("sensors", "sensor"), "no longer under this key"),
    ],
)
def test_an_edit_is_refused_while_another_mistake_stands(here, text, refusal):
    here.user(GOOD)
    here.app.plan()
    file = here.user(text)
    with pytest.raises(SensoriumError, match=refusal):
        sensors.change(here.app, "s", {"match": "x"})
    assert file.read_text() == text


def test_what_is_written_by_hand_during_the_trial_run_stays(here):
    here.user(GOOD)
    add_or_edit(here.app, Edit("s", {"match": "x"}, Mode.AMEND), before_save=lambda _: here.user(BY_HAND))
    assert here.home.config_file.read_text() == BY_HAND + "    match: x\n"


def test_turning_an_entry_on_keeps_its_lines(here):
    file = here.user(BY_HAND.replace("  s:", "  -s:"))
    assert not sensors.change(here.app, "s", {"cooldown": "6m"}).config.enabled
    assert sensors.change(here.app, "s", {"enabled": None, "cooldown": "5m"}).config.enabled
    assert file.read_text() == BY_HAND


def test_add_does_not_overwrite_an_entry_that_has_a_mistake(cli, here):
    file = here.user(text := BY_HAND + "    threshold: x\n")
    assert "there is a sensor 's' already" in cli("add", "s", "heartbeat=5", "--user", status=2).stderr
    assert file.read_text() == text


def test_a_changed_path_starts_at_the_working_folder_unless_the_file_gave_a_relative_one(here):
    here.user("sensors:\n  a: {log: /var/log/a.log}\n  b: {log: b.log}\n  c: {command: ls, cwd: .}\n")
    assert sensors.change(here.app, "a", {"log": "new.log"}).own == {"log": str(here.root / "new.log")}
    assert sensors.change(here.app, "b", {"log": "new.log"}).own == {"log": "new.log"}
    assert sensors.change(here.app, "c", {"command": "pwd"}).own == {"command": "pwd", "cwd": "."}


def test_a_new_script_goes_again_when_its_entry_is_refused(here):
    with pytest.raises(InvalidEntry, match="interval"):
        add_or_edit(here.app, Edit("s", {"interval": "soon"}, script="print(1)"))
    assert not list(here.root.iterdir())


@pytest.mark.parametrize("was_running", [False, True])
@pytest.mark.parametrize(("mistake", "cause"), [("    above: high\n", "above"), ("\tabove: 9\n", "tab")])
def test_test_and_replay_refuse_an_invalid_entry(here, was_running, mistake, cause):
    if was_running:
        here.user(GOOD)
        here.app.plan()
    here.user(GOOD + mistake)
    with pytest.raises(SensoriumError, match=rf"config\.yaml:4: .*{cause}"):
        find_valid(here.app, "s")
    with pytest.raises(SensoriumError, match=rf"config\.yaml:4: .*{cause}"):
        list(replay_of(here.app).wakes([(0.0, "s", [Value(1)])]))


def test_the_users_sensor_is_not_tried_in_place_of_the_projects_invalid_one(cli, here):
    here.user(GOOD)
    here.trusted("sensors:\n  s: {above: high}\n")
    assert "sensorium.yaml:2: sensors.s.above" in cli("test", "s", status=1).stderr


def test_replay_refuses_a_wrong_governor_and_a_class_that_it_may_not_load(cli, here):
    module = write(here.root / "mine.py", "from sensorium import Sensor\nclass Mine(Sensor): pass\n")
    here.trusted("sensors:\n  s: {python: 'mine:Mine', above: 5}\n")
    write(module, "changed")
    recording = write(here.root / "readings.jsonl", '{"time": 1800000000, "sensor": "s", "value": 1}\n')
    refusal = cli("replay", recording, status=1).stderr
    assert re.search("settings of s cannot be read: .*has changed since it was trusted", refusal)
    here.user("governor: {max_per_hr: 1}")
    assert re.search(r"needs this setting:\n.*max_per_hr", cli("replay", recording, status=1).stderr)


def test_remove_takes_the_projects_invalid_entry_and_not_the_users_of_that_name(cli, here):
    file = here.user(GOOD)
    here.trusted("sensors:\n  s: {above: high}\n")
    cli("remove", "s")
    assert (file.read_text(), here.file.read_text()) == (GOOD, "sensors:\n")


def test_an_invalid_delivery_does_not_count_against_the_sensor_of_its_name(here):
    here.user("sensors: {a: {heartbeat: 5}}\ndeliveries: {a: {command: [cat], bogus: 1}}")
    assert find_valid(here.app, "a").kind == "heartbeat"
