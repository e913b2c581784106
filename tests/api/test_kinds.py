from pathlib import Path

import pytest


def test_the_reference_page_is_current(cli):
    page = Path(__file__).parents[2] / "docs" / "kinds.md"
    current = cli("kinds", "--markdown").stdout
    assert page.read_text() == current, "run `sensorium kinds --markdown > docs/kinds.md`"


@pytest.mark.parametrize("flags", [[], ["--deliveries"]], ids=["sensors", "deliveries"])
def test_every_kind_and_option_has_help(cli, flags):
    kinds = cli.json("kinds", *flags)
    assert kinds and all(kind["summary"] and kind["options"][0]["name"] == kind["name"] for kind in kinds)
    options = [(kind["name"], option) for kind in kinds for option in kind["options"] + kind["common"]]
    assert [(name, option["name"]) for name, option in options if not option["help"]] == []


def test_a_kinds_own_options_stand_apart(cli):
    kind = cli.json("kinds", "file")
    own, common = ({option["name"]: option for option in kind[part]} for part in ("options", "common"))
    assert (own["file"]["type"], own["file"]["required"]) == ("path or list", True)
    assert own["settle"]["type"] == "duration"
    assert common["attention"]["choices"] == ["log", "inform", "wake", "urgent"]
    assert "for" in common and "interval" not in common
