"""Forty minutes in the life of a 0.2.0 runtime, on a manual clock. Only that release can run this file.

With the argument `kill` it ends by SIGKILL, so that its last quiet steps stay in the spool.
"""

import asyncio
import imaplib
import os
import random
import signal
import sys
import time
from pathlib import Path

from sensorium.control import muting
from sensorium.control.configuring import agents, approvals
from sensorium.control.context import AppContext
from sensorium.control.signals import Emitter
from sensorium.runtime.async_journal import AsyncJournal
from sensorium.runtime.daemon import Daemon
from sensorium.runtime.lifetime import take_lock

from sensorium import Signal
from sensorium.config.proposals import Proposal
from sensorium.system.paths import Home, Project
from sensorium.testing import ManualClock

MINUTES = 40
LETTERS = str.maketrans("0123456789", "ghijklmnop")
HOME = Home.find()
clock = ManualClock(time.time() - MINUTES * 60)
time.time = clock.now


def append(name, *lines):
    with (HOME.config / name).open("a") as log:
        log.writelines(f"{line}\n" for line in lines)


def send_mail(subject):
    with imaplib.IMAP4("127.0.0.1", int(os.environ["MAIL_PORT"])) as client:
        client.login(os.environ["MAIL_USER"], os.environ["MAIL_PASSWORD"])
        message = f"From: shop@example.com\nSubject: {subject}\nMessage-ID: <{subject}@example.com>\n\nText\n"
        client.append("INBOX", None, clock.now(), message.encode())


def propose():
    with AppContext(HOME, Project(Path.cwd())) as app:
        outside = dict.fromkeys(["approved", "undecided", "refused"], "../elsewhere.log")
        for name, log in ({"inside": "server.log"} | outside).items():
            proposal = Proposal(section="sensors", name=name, settings={"log": log}, maker="chat")
            agents.save(app, agents.draft(app, proposal))
        (request,) = approvals.named(app, "approved")
        approvals.approve(app, request.name, request.digest)
        approvals.refuse(app, "refused")


async def wait(minutes):
    await asyncio.sleep(0.3)  # For the runtime to hear of files and commands, which takes real time.
    await clock.advance(minutes * 60)


async def use(app):
    emit = Emitter(app, user=True).emit
    noise = random.Random(1)
    await wait(1)
    muting.mute(app, ["fan"], 24 * 3600)
    emit([Signal("invoice.due", summary="invoice 17"), Signal("order.made", summary="order A1", id="A1")])
    for name in ("redis", "api", "fan"):
        (HOME.config / f"{name}.txt").write_text("down\n")
    send_mail("first")
    for minute in range(1, MINUTES - 1):
        append("latency.log", *(f"took {noise.randint(18, 25)} ms" for _ in range(4)))
        append("app.log", f"ERROR login failed for {noise.randbytes(3).hex().translate(LETTERS)} at the gate")
        append("app.log", "ERROR the payment failed")
        if minute in (10, 30):
            emit([Signal("order.made", summary=f"order B{minute}", id=f"B{minute}")])
        await wait(1)
    emit([Signal("note.left", summary="not yet read")])
    await wait(1)


async def main():
    lock = take_lock(HOME, "run")  # So that the approval starts no second runtime.
    propose()
    with AppContext(HOME, None) as app, AppContext(HOME, None) as own:
        async with AsyncJournal(own.journal, clock) as journal, Daemon(HOME, journal) as daemon:
            running = asyncio.create_task(daemon.run())
            await use(app)
            append("app.log", "INFO all is quiet")
            await wait(0.5)
            await asyncio.sleep(3)  # Quiet steps are committed every two seconds of real time.
            print(clock.now(), flush=True)
            if sys.argv[1:] == ["kill"]:
                os.kill(os.getpid(), signal.SIGKILL)
            running.cancel()
            await asyncio.wait([running])
    lock.release()


asyncio.run(main())
