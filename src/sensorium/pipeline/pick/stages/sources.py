"""The stage that keeps the sources of a list apart."""

from dataclasses import replace
from typing import Any

from sensorium.model.readings import Change, Condition, Value
from sensorium.model.signals import Signal
from sensorium.pipeline.pick.run import PickRun
from sensorium.pipeline.pick.stage import PickStage, Setup, joined_key


class KeyBySource(PickStage):
    """Puts each reading's source into its key. With `until`, the conditions of all sources become one."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._conditions: dict[str, Condition | None] = dict.fromkeys(setup.sources)

    def process(self, items: list[Any], run: PickRun) -> list[Any]:
        if not run.source:
            return items
        passed: list[Any] = []
        for item in items:
            if isinstance(item, Condition) and self.settings.until:
                passed += self._of_all_sources(item, run.source)
            elif isinstance(item, Change | Condition | Value):
                passed.append(replace(item, key=joined_key(run.source, item.key)))
            elif isinstance(item, Signal) and not item.subject:
                passed.append(replace(item, subject=run.source))
            else:
                passed.append(item)
        return passed

    def _of_all_sources(self, condition: Condition, source: str) -> list[Condition]:
        self._conditions[source] = condition
        known = [each for each in self._conditions.values() if each]
        if failing := next((each for each in known if each.met), None):
            return [failing]
        if len(known) < len(self._conditions):
            return []
        return [Condition(False, "; ".join(each.message for each in known))]
