"""Feeds numbered signals and outages to the real `sensorium` command while it is killed and obstructed."""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from tests.loopback import Loopback
from tests.postgres import Postgres
from tests.soak import faults
from tests.soak.checks import findings, numbers_by_source
from tests.soak.environment import SoakEnvironment
from tests.soak.scenario import SoakRun
from tests.soak.traffic import Receiver


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="how often the runtime is killed (200)")
    parser.add_argument("--faults", type=int, help="how many faults are spread over them (half as many)")
    parser.add_argument("--calm", type=float, default=120, help="seconds without a kill, to find leaks (120)")
    parser.add_argument("--seed", type=int, default=1, help="picks the faults and their moments (1)")
    parser.add_argument(
        "--traffic",
        type=float,
        default=1,
        help="scales the sources' 20 signals a second, for a machine too busy to deliver so many (1)",
    )
    parser.add_argument(
        "--store",
        choices=["sqlite", "postgresql"],
        default="sqlite",
        help="on PostgreSQL there are two nodes, and their server is killed too",
    )
    parser.add_argument(
        "--evidence", type=Path, metavar="FILE", help="where a failed run leaves its evidence"
    )
    parser.add_argument("--disk", choices=["tmpfs", "rlimit"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("The soak runs on Linux only.")
    if not options.disk and options.store == "sqlite" and (words := faults.own_mounts()):
        os.execvp(words[0], [*words, *sys.orig_argv, "--disk", "tmpfs"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    began = time.monotonic()
    disk = "a real tmpfs" if options.disk == "tmpfs" else "RLIMIT_FSIZE"
    print(
        f"seed {options.seed}; "
        + (f"a full disk is {disk}" if options.store == "sqlite" else "on PostgreSQL")
    )
    run = soak(options)
    report(run)
    found = findings(run.evidence)
    if found and options.evidence:
        options.evidence.write_text(json.dumps(asdict(run.evidence), indent=1))
    for finding in found:
        print(f"FAULT: {finding}")
    print(f"{'failed' if found else 'passed'} in {time.monotonic() - began:.0f} s")
    sys.exit(1 if found else 0)


def soak(options):
    kills = options.kills
    receiver = Receiver(options.seed)
    pager = Receiver(options.seed, delay=0.3)  # So that kills fall into its runs.
    fault_count = kills // 2 if options.faults is None else options.faults
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        server = stack.enter_context(Postgres()) if options.store == "postgresql" else None
        loopback = stack.enter_context(Loopback())
        loopback.on("/webhook", receiver)
        loopback.on("/pager", pager)
        environment = SoakEnvironment(folder, loopback.url(""), server, options.traffic)
        if options.disk == "tmpfs":
            stack.enter_context(faults.small_disk(environment))
        run = SoakRun(environment, receiver, pager, options.seed)
        stack.callback(run.stop_senders)
        stack.enter_context(closing(environment))
        try:
            run.begin()
            for kill in range(1, kills + 1):
                run.one_kill(kill * fault_count // kills - (kill - 1) * fault_count // kills)
                if kill % 20 == 0:
                    print(f"{kill} of {kills} kills", flush=True)
            run.calm(options.calm)
            run.end()
        except Exception:
            faults.kill(environment, signal.SIGABRT)  # It logs where its threads are.
            print(*run.errors().splitlines()[-150:], sep="\n", file=sys.stderr)
            raise
    return run


def report(run):
    evidence = run.evidence
    print("done:", ", ".join(f"{what} {count}" for what, count in run.counts.items()))
    print("refused by the journal:", _refusals(evidence.errors))
    counts = [f"{source} {len(numbers):,}" for source, numbers in numbers_by_source(evidence.journal).items()]
    print(f"journal: {len(evidence.journal):,} signals; numbers from", ", ".join(counts))
    for name, signals in evidence.delivered.items():
        got = {signal["sequence"] for signal in signals}
        others = Counter(signal["type"] for signal in evidence.journal if signal["sequence"] not in got)
        rest = "".join(f"; not {count} of type {kind}" for kind, count in others.items())
        print(f"{name} delivery: {len(got):,} signals, and {len(signals) - len(got):,} repeats{rest}")
    lines, counted = sum(len(w["signals"]) for w in evidence.wakes), sum(w["more"] for w in evidence.wakes)
    print(f"listener: {len(evidence.wakes):,} wakes, with {lines:,} lines and {counted:,} counted")
    print("outages:", _tally(outage.kind for outage in evidence.outages))
    print("routes:", _tally(row.route for row in evidence.routes))
    print("states seen:", _tally(state for outage in evidence.outages for state in set(outage.states)))
    paged = {signal["sequence"]: signal["data"].get("resolution", "pages") for signal in evidence.paged}
    print(f"pager: {_tally(paged.values())}, and {len(evidence.paged) - len(paged)} repeats")
    print(f"agents: {len(evidence.agent_runs)} runs")
    for name, (early, late) in evidence.footprints.items():
        print(
            f"{name} in the calm: descriptors {early.descriptors} to {late.descriptors}, "
            f"threads {early.threads} to {late.threads}, children {early.children} to {late.children}, "
            f"memory {early.memory / 1e6:.1f} to {late.memory / 1e6:.1f} MB"
        )
    print(f"processes left behind: {len(evidence.left_behind)}")


def _tally(names):
    return ", ".join(f"{name} {count}" for name, count in Counter(names).items())


def _refusals(errors):
    """Shows that the faults were felt."""
    return ", ".join(f"{cause} {errors.count(cause)}" for cause in ("is locked", "is full", "I/O error"))


main()
