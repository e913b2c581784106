"""Tries edited picks and filters on the last reading of a true key, whose source may never send another."""

from sensorium.model.material import Gives, Lines, Material
from sensorium.model.readings import Condition, Value
from sensorium.model.signals import Signal
from sensorium.model.text import Masker
from sensorium.pipeline.pick.picker import Picker
from sensorium.pipeline.pick.settings import PickSettings


def is_filtered_out(picker: Picker, settings: PickSettings, reading: Condition | Value) -> bool:
    """Whether the picker would drop the alert, line or fact that this reading was made from."""
    material: Material = reading
    gives = settings.gives()
    if isinstance(reading, Value) and not settings.shared_settings.per:
        if Gives.LINES in gives:
            line = reading.data.get("line") if isinstance(reading.data, dict) else None
            material = Lines([line or str(reading.value)], reading.key)
        elif Gives.VALUES not in gives and Gives.FACTS in gives:
            material = Signal("fact", reading.data, reading.key or "", reading.key)
    return bool(picker.start([material], Masker()).dropped)
