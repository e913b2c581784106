import subprocess
import sys

import pytest

from sensorium.system.paths import Home
from sensorium.triggers.log import KEPT_FILES, Reader, TriggerLog


def record(number):
    return {"v": 1, "ts": number, "rule": 0, "on": "*", "event": {"type": "error.raised"}}


def write(log, numbers):
    log.append([record(number) for number in numbers])


def read(reader):
    return [each["ts"] for each in reader.read()]


@pytest.fixture
def log():
    return TriggerLog(Home.find(), rotate_at=700)  # Ten records a file, or so.


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def reader(log, warnings):
    reader = Reader(log, warnings.append)
    yield reader
    reader.close()


def test_it_rotates_at_5_mib_and_every_file_is_private():
    log = TriggerLog(Home.find())
    log.append([record(number) | {"padding": "x" * 100_000} for number in range(60)])
    assert 5 * 2**20 - 101_000 < log.numbered(1).stat().st_size <= 5 * 2**20
    assert {path.stat().st_mode & 0o777 for path in log.file.parent.iterdir()} == {0o600}
    assert log.file.parent.stat().st_mode & 0o777 == 0o700


def test_a_reader_waits_for_a_log_and_makes_none(log, reader):
    assert read(reader) == []
    assert not log.file.parent.exists()
    write(log, range(25))
    assert read(reader) == list(range(25))
    assert read(reader) == []


def test_several_rotations_between_reads_lose_and_repeat_nothing(log, reader, warnings):
    written = 0
    for count in (3, 60, 1, 10, 0, 75, 9, 9, 9):
        write(log, numbers := range(written, written + count))
        written += count
        assert read(reader) == list(numbers)
    assert len(log.rotated()) == KEPT_FILES
    assert warnings == []


def test_rotations_in_the_middle_of_a_read_lose_nothing(log, reader):
    write(log, range(5))
    records = reader.read()
    assert next(records)["ts"] == 0
    write(log, range(5, 50))
    assert [each["ts"] for each in records] + read(reader) == list(range(1, 50))


def test_a_reader_that_is_overtaken_says_so(log, reader, warnings):
    write(log, [0])
    read(reader)
    write(log, range(1, 300))
    numbers = read(reader)
    assert numbers == sorted(set(numbers))
    assert numbers[-1] == 299
    assert len(warnings) == 1
    assert "deleted before being read" in warnings[0]


def test_half_a_line_is_read_once_it_is_whole(log, reader, warnings):
    write(log, [1])
    line = log.file.read_bytes().replace(b'"ts":1', b'"ts":2')
    with log.file.open("ab", buffering=0) as file:
        file.write(line[:20])
        assert read(reader) == [1]
        file.write(line[20:])
    assert read(reader) == [2]
    assert warnings == []


@pytest.mark.parametrize("junk", [b'{"v":1,"ts', b"\xff\0\0", b"[1]\n", b'{"ts":"x"}\n'])
def test_a_torn_or_foreign_line_costs_no_other(log, reader, warnings, junk):
    write(log, [1])
    with log.file.open("ab") as file:
        file.write(junk)
    assert read(reader) == [1]
    write(log, [2])
    assert read(reader) == [2]
    assert len(warnings) == 1


@pytest.mark.parametrize("clear", [lambda file: file.unlink(), lambda file: file.write_text("")])
def test_following_goes_on_after_the_user_clears_the_log(log, reader, clear):
    write(log, range(15))
    read(reader)
    clear(log.file)
    write(log, [20])
    assert read(reader) == [20]
    write(log, range(21, 60))
    assert read(reader) == list(range(21, 60))


WRITER = """
import sys
from sensorium.triggers.log import TriggerLog
from sensorium.system.paths import Home

log = TriggerLog(Home.find(), rotate_at=12_000)
for number in range(int(sys.argv[1]), int(sys.argv[1]) + 500):
    log.append([{"ts": number, "on": "*", "event": {"type": "error.raised"}}])
"""


def test_a_reader_follows_several_writing_processes(log, reader, warnings):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(start)]) for start in (0, 500, 1000)]
    numbers = []
    while any(writer.poll() is None for writer in writers):
        numbers += read(reader)
    numbers += read(reader)
    assert sorted(numbers, key=lambda number: number // 500) == list(range(1500))
    assert len(log.rotated()) > 3
    assert warnings == []
