"""The journal while it is away."""

import asyncio
import gc
import subprocess
import threading

from sensorium.config.stores import open_store
from sensorium.journal.async_journal import AsyncJournal
from sensorium.journal.database import JournalUnavailable
from sensorium.system.clock import Clock
from tests.cli_harness import SENSORIUM


async def test_a_call_that_fails_after_its_caller_has_stopped_logs_no_traceback(tmp_path, caplog):
    given_up = threading.Event()
    journal = open_store(None, tmp_path)

    def fail():
        given_up.wait()
        raise JournalUnavailable("it is locked")

    async with AsyncJournal(journal, Clock()) as async_journal:
        caller = asyncio.create_task(async_journal.call(fail))
        await asyncio.sleep(0)
        caller.cancel()
        await asyncio.wait([caller])
        given_up.set()
    journal.close()
    del caller
    gc.collect()
    assert not caplog.records


def test_a_journal_that_cannot_be_opened_for_want_of_space_says_so(cli):
    cli("emit", "job.ended")
    refused = subprocess.run(["sh", "-c", 'ulimit -f 0; exec "$0" tail', SENSORIUM], capture_output=True)
    assert refused.returncode == 1 and b"is the disk full?" in refused.stderr
    assert len(cli.signals()) == 1
