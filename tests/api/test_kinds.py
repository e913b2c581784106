from pathlib import Path

import pytest

from sensorium.api.configuring.kinds import kind, kinds
from sensorium.api.configuring.kinds_page import reference_page


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "kinds.md"
    assert page.read_text() == reference_page(), "run `sensorium kinds --markdown > docs/kinds.md`"


@pytest.mark.parametrize("section", ["sensors", "deliveries"])
def test_every_kind_and_option_has_help(section):
    found = kinds(section)
    assert found and all(one.summary and one.options[0].name == one.name for one in found)
    assert [(one.name, o.name) for one in found for o in (*one.options, *one.common) if not o.help] == []


def test_a_kinds_own_options_stand_apart():
    file = kind("file")
    own, common = ({option.name: option for option in options} for options in (file.options, file.common))
    assert (own["file"].type, own["file"].required, own["settle"].type) == ("path or list", True, "duration")
    assert common["attention"].choices == ("log", "inform", "wake", "urgent")
    assert "for" in common and "interval" not in common
