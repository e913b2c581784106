"""A program that follows the Python docs of 0.2.0. That release ran it once, and the test runs it again."""

import asyncio
import sys
from pathlib import Path

from sensorium import Agent, Runtime, Signal, on, sensor
from sensorium.testing import ManualClock


@sensor(interval="1m")
def database_is_down():
    return True


@sensor(interval="1m", depends_on="database")
def shop_is_down():
    return True


class Clerk(Agent):
    orders: int = 0

    @on("order.*")
    def count(self, signal):
        if signal.id == "bad":
            raise ValueError("cannot read this order")
        self.orders += 1


async def run(store, *, first):
    """Return what this run found."""
    clock = ManualClock(1_800_000_000 if first else 1_800_001_000)
    async with Runtime(store, clock=clock, folder=Path(store).parent) as runtime:
        clerk = await runtime.attach(Clerk(), governor={"max_per_day": 2})
        await runtime.start(database_is_down, name="database")
        await runtime.start(shop_is_down, name="shop")
        if first:
            await runtime.add("disk", {"command": "echo 95", "above": 90})
        new_ids = []
        for order in ("bad", "A", "B"):
            if await runtime.emit(Signal("order.made", id=order)):
                new_ids.append(order)
            await clock.advance(200)
        return {
            "sensors": sorted(each.name for each in runtime.sensors()),
            "conditions": sorted(signal.sensor for signal in runtime.stored("condition.met")),
            "new_ids": new_ids,
            "orders": clerk.orders,
            "parked": [signal.id for signal in runtime.parked(clerk)],
        }


if __name__ == "__main__":
    print(asyncio.run(run(sys.argv[1], first=True)))
