"""Two writers of one run id."""

import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import evalspark as es
from evalspark.io.store import lock
from evalspark.io.store.files import LocalFiles
from evalspark.io.store.layout import Folder
from evalspark.io.store.opening import open_store
from tests.io.store.reports import NEW, OLD, contents, files, make, places, read, run_places, write
from tests.io.store.writer import TABLES

BUSY = "Another writer is storing the run 'default'"


@pytest.fixture
def start_writer():
    def start():
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.io.store.writer"],
            cwd=Path(__file__).parents[3],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        assert process.stdout.readline() == "ready\n"
        return process

    with ExitStack() as stack:
        yield start


def ask(process, *words):
    print(*words, sep="\t", file=process.stdin, flush=True)


def hold(folder, run_id="default", spark=None):
    store = open_store(spark, folder)
    return lock.Lock(store.files, store.folder, run_id).hold()


@pytest.fixture
def clock(monkeypatch):
    """Set `clock.ahead` to move the lock's time of day on by that many seconds."""
    clock = SimpleNamespace(**vars(time), ahead=0)
    clock.time = lambda: time.time() + clock.ahead
    monkeypatch.setattr(lock, "time", clock)
    return clock


@pytest.mark.long
def test_of_processes_that_write_at_once_one_wins_whole(start_writer, tmp_path):
    writers = {value: start_writer() for value in (1, 2, 3)}
    for _ in range(30):
        for value, process in writers.items():
            ask(process, tmp_path, value)
        answers = {value: process.stdout.readline() for value, process in writers.items()}
        winners = [value for value, answer in answers.items() if answer == "written\n"]
        assert all(BUSY in answers[value] for value in answers.keys() - winners)
        assert read(tmp_path) in [contents(make(value, TABLES)) for value in winners]
        assert places(tmp_path) == run_places(*TABLES)
    for process in writers.values():
        process.stdin.close()
        assert process.wait() == 0  # and so it never imported PySpark


def test_a_writer_blocks_the_next_until_it_is_killed(start_writer, tmp_path):
    write(OLD, tmp_path)
    process = start_writer()
    ask(process, tmp_path, 5, "stall")
    assert process.stdout.readline() == "stalled\n"
    before = files(tmp_path)
    with pytest.raises(es.InputError, match=BUSY):
        write(NEW, tmp_path, mode="overwrite")
    assert files(tmp_path) == before

    process.kill()
    process.wait()
    assert read(tmp_path) == contents(make(5, TABLES))
    write(NEW, tmp_path, mode="overwrite")
    assert (read(tmp_path), places(tmp_path)) == (contents(NEW), run_places("metrics", "lift"))


@pytest.mark.portable
def test_the_two_engines_keep_each_other_out(spark, tmp_path):
    for first, second in (None, spark), (spark, None):
        with hold(tmp_path, spark=first), pytest.raises(es.InputError, match=BUSY):
            write(NEW, tmp_path, spark=second)
    assert not files(tmp_path)


def test_a_lock_covers_one_run_id(tmp_path):
    with hold(tmp_path, "day"):
        for run_id in "day1", "da", "day:1":
            write(NEW, tmp_path, run_id)
    assert len(open_store(None, tmp_path).runs()) == 3


def test_a_silent_writer_loses_its_lock_and_then_writes_no_more(tmp_path, clock, monkeypatch):
    add, pending = LocalFiles.add, [NEW]

    def held_up(self, table, schema, path, mark=False):
        add(self, table, schema, path, mark)
        if path.endswith("claims") and pending:
            rival = pending.pop()
            clock.ahead = lock.LEASE_SECONDS - 30
            with pytest.raises(es.InputError, match="within 3 minutes"):
                write(rival, tmp_path)
            clock.ahead = lock.LEASE_SECONDS + 1
            write(rival, tmp_path)

    monkeypatch.setattr(LocalFiles, "add", held_up)
    with pytest.raises(es.InputError, match="Another writer took over"):
        write(OLD, tmp_path)
    assert (read(tmp_path), places(tmp_path)) == (contents(NEW), run_places("metrics", "lift"))


def test_a_writer_that_was_held_up_goes_on_if_nobody_came(tmp_path, clock):
    with hold(tmp_path) as mine:
        clock.ahead = 10 * lock.LEASE_SECONDS
        mine.confirm()
        with pytest.raises(es.InputError, match=BUSY):
            write(NEW, tmp_path)


def test_a_long_write_keeps_its_lock(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.001)
    add, marked = LocalFiles.add, threading.Semaphore(0)
    with hold(tmp_path), monkeypatch.context() as patch:
        clock.ahead = 2 * lock.LEASE_SECONDS
        patch.setattr(LocalFiles, "add", lambda *args: (add(*args), marked.release()))
        assert all(marked.acquire(timeout=60) for _ in range(2))
        with pytest.raises(es.InputError, match=BUSY):
            write(NEW, tmp_path)


def test_a_writer_that_started_first_but_came_second_gives_up(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_SECONDS", 0.1)
    early = lock.Lock(LocalFiles(), Folder.at(tmp_path), "default")
    with hold(tmp_path), pytest.raises(es.InputError, match=BUSY), early.hold():
        pass


def test_a_process_id_of_another_machine_is_not_looked_up(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(lock, "_machine", lambda: "elsewhere")
        patch.setattr(lock.os, "getpid", lambda: 2**31 - 1)
        remote = hold(tmp_path)
    with remote, pytest.raises(es.InputError, match=BUSY):
        write(NEW, tmp_path)
