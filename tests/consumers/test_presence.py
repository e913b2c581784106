from contextlib import ExitStack

from sensorium.consumers import presence
from sensorium.consumers.presence import Presence, be_present, present
from sensorium.system.locks import is_held


def test_a_listener_that_swaps_its_file_during_a_look_is_not_missed(tmp_path, monkeypatch):
    idle = Presence("window", "")
    busy = Presence("window", "", wakeable=False)

    def swap_first(path):
        monkeypatch.setattr(presence, "is_held", is_held)
        new.enter_context(be_present(tmp_path, busy))
        old.close()
        return is_held(path)

    with ExitStack() as old, ExitStack() as new:
        old.enter_context(be_present(tmp_path, idle))
        monkeypatch.setattr(presence, "is_held", swap_first)
        assert present(tmp_path) == [busy]
