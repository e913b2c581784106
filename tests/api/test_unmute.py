"""A mute belongs to the journal, so ending it does not depend on what the config says just then."""

import pytest


@pytest.mark.parametrize("patterns", [[], ["b"]])
def test_a_sensor_that_is_out_of_the_config_for_a_moment_is_unmuted(cli, home, patterns):
    config = home / ".config/sensorium/config.yaml"
    config.parent.mkdir(parents=True)
    config.write_text("sensors:\n  a: {command: date}\n  b: {command: date}\n")
    cli("mute", "b", "--for", "1h")
    config.write_text("sensors:\n  a: {command: date}\n")
    assert cli("unmute", *patterns).stdout == "unmuted b\n"
