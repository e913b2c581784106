"""What the detector made of one value, and how that is said."""

import math
from enum import StrEnum
from typing import NamedTuple


class Standing(StrEnum):
    """How a value compares with what came before it."""

    LEARNING = "learning"
    USUAL = "usual"
    UNUSUAL = "unusual"


class Assessment(NamedTuple):
    """The detector's judgement of one value, with the usual range once it has learned one."""

    state: Standing
    value: float
    low: float | None = None
    high: float | None = None
    context: str = ""
    """When the range applies, such as `at this hour`. Empty if it always does."""
    average: float | None = None
    """The recent average, if that is what departed. The range is then that of such averages."""
    is_accepted: bool = False
    """A departure has just ended although the value has not gone back."""

    @property
    def unusual(self) -> bool:
        return self.state is Standing.UNUSUAL

    @property
    def words(self) -> str:
        """What follows "latency is": `288, usually 18-25 at this hour`."""
        if self.low is None or self.high is None:
            return f"{self.value:.10g}, still learning what is usual"
        width = max(self.high - self.low, 1e-9 * abs(self.high)) or 1e-9 * abs(self.value) or 1.0
        places = max(0, -math.floor(math.log10(width / 3)))
        low, high = _rounded(self.low, places), _rounded(self.high, places)
        usual = low if low == high else f"{low} to {high}" if self.low < 0 else f"{low}-{high}"
        lately = "" if self.average is None else f" and averages {_rounded(self.average, places)} lately"
        return f"{_rounded(self.value, places + 1)}{lately}, usually {usual} {self.context}".rstrip()


def _rounded(number: float, places: int) -> str:
    return f"{round(number, places) + 0.0:.15g}"  # Adding zero turns -0.0 into 0.0.
