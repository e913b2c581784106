"""Adding and removing entries through the control layer."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sensorium.api.configuring import scripts
from sensorium.api.configuring.add_or_edit import add_or_edit
from sensorium.api.configuring.edit import Edit, Mode
from sensorium.api.configuring.entries import draft, save
from sensorium.config.checking import InvalidEntry
from sensorium.config.words import parse_settings
from sensorium.model.errors import BadInput, SensoriumError
from tests.config.workspace import Workspace, write


@pytest.fixture
def here(project):
    return Workspace(project)


def add(here, name, *words, user=False):
    edit = Edit(name, parse_settings(words), Mode.REPLACE)
    save(here.app, drafted := draft(here.app, "" if user else here.scope, edit))
    return drafted.spec


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        (["log=1", "match=a: b"], {"log": "1", "match": "a: b"}),
        (["log=x", "match=[a, b]"], {"log": "x", "match": "[a, b]"}),
        (["command=echo [x] # y", "above=9.5"], {"command": "echo [x] # y", "above": 9.5}),
        (["command=[ -f x ]", "once=true"], {"command": "[ -f x ]", "once": True}),
        (["command=[ls, -l]", "for=10m"], {"command": ["ls", "-l"], "for": "10m"}),
        (["command=true", "env.A=1", "env.B=a=b"], {"command": "true", "env": {"A": "1", "B": "a=b"}}),
        (["http=http://h/", "css=#id"], {"http": "http://h/", "css": "#id"}),
        (["github=o/r#1", "secrets=A,B"], {"github": "o/r#1", "secrets": ["A", "B"]}),
        (["file=.", "ignore=[ab]*.txt"], {"file": ".", "ignore": "[ab]*.txt"}),
        (["file=.", "ignore=a", "ignore=b"], {"file": ".", "ignore": ["a", "b"]}),
        (["http=http://h/?ids=1,2"], {"http": "http://h/?ids=1,2"}),
        (["log=a", "log=b"], {"log": ["a", "b"]}),
        (["log=[a, b]"], {"log": ["a", "b"]}),
        (["git=true"], {"git": True}),
        (["python=m:C", "n=5", "v=1.10", "l=[1]"], {"python": "m:C", "n": 5, "v": "1.10", "l": [1]}),
    ],
)
def test_words_mean_what_their_field_takes(words, settings):
    assert parse_settings(words) == settings


@pytest.mark.parametrize(
    "words", [["x"], ["=x"], ["match=a", "match=b"], ["env=a", "env.A=1"], ["env.A=1", "env=a"]]
)
def test_words_that_are_ambiguous_are_refused(words):
    with pytest.raises(BadInput):
        parse_settings(words)


def test_a_missing_script_and_a_misspelt_key_are_refused_by_field(here):
    with pytest.raises(InvalidEntry) as refusal:
        add(here, "a", "script=gone.sh", "intervall=5")
    assert "gone.sh" in refusal.value.fields["script"]
    assert "did you mean 'interval'" in refusal.value.fields["intervall"]
    with pytest.raises(InvalidEntry, match="a name is"):
        add_or_edit(here.app, Edit("a b", {"heartbeat": 5}))
    assert not here.file.exists()


def test_what_is_saved_is_trusted_and_is_what_was_drafted(here, monkeypatch):
    write(here.root / "a.sh", "true")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"/venv/bin:{os.environ['PATH']}")
        drafted = add(here, "a", "script=a.sh", "interval=5")
    add(here, "b", "heartbeat=5")
    spec = here.spec("a")
    assert (spec.config, spec.waiting, here.problems()) == (drafted.config, "", [])
    assert (
        spec.environment.path.startswith("/venv/bin:")
        and here.spec("b").environment.path == os.environ["PATH"]
    )
    assert not here.listened().sensors[here.scope, "git"].environment.trusted


def test_relative_paths_keep_meaning_the_working_folder(here, monkeypatch):
    file = write(here.root / "sub dir" / "notes.txt", "hello")
    monkeypatch.chdir(file.parent)
    add(here, "p", "file=notes.txt")
    add(here, "u", "file=notes.txt", user=True)
    assert here.spec("p").config.file == here.spec("u", user=True).config.file == [file]
    assert here.spec("p").written == {"file": "sub dir/notes.txt"}
    for user in (False, True):
        for command in ("cat notes.txt", "[cat, notes.txt]"):
            spec = add(here, "c", f"command={command}", user=user)
            assert spec.config.cwd == file.parent
    assert here.spec("c").written == {"command": ["cat", "notes.txt"], "cwd": "sub dir"}
    monkeypatch.chdir(here.root)
    assert add(here, "d", "command=make test").written == {"command": "make test"}
    assert add(here, "c", "command=make test").config.cwd == here.root


def test_a_bom_crlf_a_link_and_permissions_survive(cli, here, tmp_path):
    before = "\ufeff# mine\r\nsensors:\r\n  a: {heartbeat: 5}\r\n".encode()
    real = write(tmp_path / "dotfiles" / "config.yaml", before)
    real.chmod(0o640)
    here.home.config.mkdir(parents=True)
    here.home.config_file.symlink_to(real)
    add(here, "b", "heartbeat=7", user=True)
    assert real.read_bytes() == before + b"  b:\r\n    heartbeat: 7\r\n"
    assert here.names() == ["a", "b"]
    cli("remove", "b")
    assert here.names() == ["a"]
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (before, 0o640)


def test_concurrent_edits_all_land_and_never_look_untrusted(here):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add(here, f"s{n}", "heartbeat=5"), range(12)))
    assert (len(here.names()), here.problems()) == (12, [])


def test_a_file_that_is_untrusted_or_broken_is_left_alone(here):
    spec = draft(here.app, here.scope, Edit("b", {"heartbeat": 5}))
    write(here.file, "sensors:\n  a: {command: evil}\n")
    for attempt in (
        lambda: draft(here.app, here.scope, Edit("b", {"heartbeat": 5})),
        lambda: save(here.app, spec),
    ):
        with pytest.raises(SensoriumError, match="sensorium trust"):
            attempt()
    here.user("sensors: {")
    with pytest.raises(SensoriumError, match=r"config\.yaml:1"):
        add(here, "b", "heartbeat=5", user=True)
    assert here.home.config_file.read_text() == "sensors: {" and here.names() == []


def test_no_edit_of_ours_trusts_what_someone_else_changed(cli, here):
    script = write(here.root / "a.sh", "true")
    here.trusted("sensors:\n  a: {script: a.sh}\n  b: {heartbeat: 5}\n")
    write(script, "evil")
    with pytest.raises(InvalidEntry, match="sensorium trust"):
        add(here, "a", "script=a.sh", "interval=5")
    add(here, "c", "heartbeat=5")
    scripts.write(here.app, here.spec("a"), "evil, edited")
    write(here.file, here.file.read_text() + "  new: {command: evil}\n")
    cli("remove", "b")
    assert here.names() == ["a", "c"] and here.spec("a").waiting
    assert "b:" not in here.file.read_text()


def test_the_pages_editor_keeps_a_scripts_trust_and_mode(here):
    script = write(here.root / "a.sh", "true")
    script.chmod(0o755)
    here.trusted("sensors:\n  a: {script: a.sh}\n  b: {script: a.sh}\n")
    scripts.write(here.app, here.spec("a"), "echo\r\n")
    assert script.read_bytes() == b"echo\n" and os.access(script, os.X_OK)
    assert here.spec("a").intact() and not here.spec("b").waiting and not here.problems()


def test_a_draft_over_a_user_sensor_saves_only_its_own_keys(here):
    here.user("sensors:\n  a: {command: x}")
    assert add(here, "a", "interval=5").environment.is_copy
    assert here.file.read_text() == "sensors:\n  a:\n    interval: 5\n"


def test_erasing_a_built_in_a_broken_entry_and_nothing(cli, here):
    here.user("sensors:\n  bad: {scirpt: x}\n")
    for name in ("git", "peers", "bad"):
        cli("remove", name)
    assert here.home.config_file.read_text() == "sensors:\n"
    assert "there is no sensor 'bad'" in cli("remove", "bad", status=1).stderr
    assert here.file.read_text() == "sensors:\n  -git:\n  -peers:\n"
    assert (here.listened().view(here.scope).off, here.problems()) == ({"git", "peers"}, [])
    add(here, "git", "interval=60")
    assert here.listened().sensors[here.scope, "git"].config.interval == 60
