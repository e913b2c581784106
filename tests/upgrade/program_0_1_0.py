"""A program that follows the Python docs of 0.1.0. That release ran it once, and the test runs it again."""

import asyncio
import sys

from sensorium import Agent, Emit, Runtime, Sensor, Signal, Value, on


class Meter(Sensor):
    def init(self, context):
        return context.saved or 0

    def handle_event(self, event, count):
        return count + 1, [Emit(Value(95)), Emit(Signal("meter.read", {"count": count + 1}))]


class Clerk(Agent):
    orders: int = 0

    @on("order.*")
    def count(self, signal):
        self.orders += 1


async def run(store, meter=Meter):
    """Return what this run found."""
    async with Runtime(store) as runtime:
        clerk = await runtime.attach(Clerk())
        await (await runtime.start(meter(above=90), name="meter")).send("tick")
        new_ids = [each for each in "AB" if await runtime.emit(Signal("order.made", id=each))]
        await runtime.emit(Signal("order.paid"))
        stream = runtime.signals("order.*", name="ledger")
        read = [await anext(stream), await anext(stream)]  # Asking for the second marks the first as read.
        await stream.aclose()
        await runtime.settle()
        return {
            "counts": [signal.data["count"] for signal in runtime.stored("meter.read")],
            "conditions": len(runtime.stored("condition.met")),
            "new_ids": new_ids,
            "orders": clerk.orders,
            "first_read": read[0].id,
        }


if __name__ == "__main__":
    print(asyncio.run(run(sys.argv[1])))
