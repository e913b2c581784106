"""Judges a range of seeds, or reduces the history of one seed to what breaks a rule."""

import argparse
import asyncio
import logging
import sys
import tempfile
from dataclasses import replace

from tests.incidents.histories.drawing import draw
from tests.incidents.histories.oracle import violations
from tests.incidents.histories.playing import play
from tests.incidents.histories.shrinking import shrink


def judge(history):
    with tempfile.TemporaryDirectory() as folder:
        record = asyncio.run(play(history, folder))
    return record, violations(history, record)


def judge_seeds(seeds):
    failed = 0
    for seed in seeds:
        _, found = judge(draw(seed))
        failed += bool(found)
        print(f"seed {seed}:", f"{found[0]} ({len(found)} in all)" if found else "ok", flush=True)
    print(f"{failed} of {len(seeds)} histories break a rule")
    return failed


def explain(seed):
    history = draw(seed)
    _, found = judge(history)
    if not found:
        print("this history breaks no rule")
        return 0
    first = found[0]

    def still_fails(smaller):
        return any((each.rule, each.subject) == (first.rule, first.subject) for each in judge(smaller)[1])

    earlier = tuple(step for step in history.steps if step.time <= first.time)
    history = shrink(
        replace(history, steps=earlier, seconds=min(first.time + 1, history.seconds)), still_fails
    )
    record, found = judge(history)
    print(history, record, *found, sep="\n")
    return 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.incidents.histories", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed; alone, the seed to reduce")
    parser.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.stop is None:
        sys.exit(explain(arguments.first))
    sys.exit(bool(judge_seeds(range(arguments.first, arguments.stop))))
