import re
import subprocess
import sys

import pytest

from sensorium.config.secrets import Secrets
from sensorium.config.store import store_settings
from sensorium.model.errors import SensoriumError
from sensorium.system.paths import Home
from tests.config.workspace import write

URL = "postgresql://me@db.example/x"


def settings_of(text):
    write(Home.find().config_file, text)
    return store_settings(Home.find())


def test_the_default_is_sqlite_and_imports_nothing_heavy():
    assert settings_of("sensors:\n  a: {http: 'https://store.example'\n").url is None
    code = (
        "import sys; from sensorium.config.store import *; store_settings(Home.find());"
        "print({'yaml', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_secret_is_filled_into_the_url():
    text = "node: laptop\nstore: postgresql://me:${PASS}@db.example/x"
    with pytest.raises(SensoriumError, match="secret set PASS"):
        settings_of(text)
    Secrets(Home.find()).set("PASS", "a@b/c")
    found = settings_of(text)
    assert (found.url, found.node) == ("postgresql://me:a%40b%2Fc@db.example/x", "laptop")


@pytest.mark.parametrize(
    "text", [f"store: {URL}\n\tx", "store:", f"stroe: {URL}", f"store:{URL}", f"sensors:\n  store: {URL}"]
)
def test_a_broken_config_never_means_sqlite(cli, text):
    write(Home.find().config_file, text)
    assert re.search(r"config\.yaml:\d", cli("tail", status=1).stderr)
    assert not Home.find().journal_file.exists()


@pytest.mark.parametrize("text", ["store: sqlite\n\tx: [", "sensors:\n  store: {file: x", b"# caf\xe9"])
def test_a_broken_config_that_names_no_database_does_not_block_sqlite(cli, text):
    write(Home.find().config_file, text)
    cli("tail")
    assert Home.find().journal_file.exists()


def test_only_store_sqlite_leaves_postgresql():
    settings_of(f"store: {URL}")
    assert settings_of(f"store: {URL}\n\tx").url == URL
    with pytest.raises(SensoriumError, match="store: sqlite"):
        settings_of("")
    assert settings_of("store: sqlite").url is None
    assert settings_of("").url is None


def test_a_damaged_record_of_the_store_is_named(cli):
    (Home.find().private("config") / "store.json").write_text("{")
    assert "store.json is damaged" in cli("tail", status=1).stderr
