"""The cache: damage, size, sharing between runs, and the `cache` command."""

import errno
import fcntl
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import TRUSTED_SCOPE, Cache
from symbolize_app.debuginfo.locator import Search
from symbolize_app.util.problems import UsageError
from tests.support.cli import environment, symbolize
from tests.support.fetching import Recorder, cached, cut, find, locator, wanted, why_not
from tests.support.fixtures import binary

CPP, RUST, HEAP = binary("cpp-lld"), binary("rust-lld"), binary("heap")
IDS = ["aa" * 20, "bb" * 20, "cc" * 20]


def fetcher(url):
    script = (
        "from tests.support.fetching import find; from tests.support.fixtures import binary;"
        f"print(find(binary('heap'), '{url}').path)"
    )
    return subprocess.Popen(
        [sys.executable, "-c", script], env=environment(), stdout=subprocess.PIPE, text=True
    )


def build_ids(cache):
    return [entry.build_id for entry in cache.entries()]


def test_a_damaged_note_reads_as_absent():
    cache = Cache(None)
    cache.write_note(TRUSTED_SCOPE, IDS[0], "frames", b"right")
    assert cache.read_note(TRUSTED_SCOPE, IDS[0], "frames") == b"right"
    (path,) = cached("*.note")
    path.write_bytes(path.read_bytes().replace(b"right", b"wrong"))
    assert cache.read_note(TRUSTED_SCOPE, IDS[0], "frames") is None


@pytest.mark.parametrize(
    "place", [("..", IDS[0], "a"), (TRUSTED_SCOPE, "../x", "a"), (TRUSTED_SCOPE, IDS[0], "../a")]
)
def test_no_name_leads_out_of_the_cache(place):
    with pytest.raises(ValueError, match="name"):
        Cache(None).write_note(*place, b"")


def test_a_note_on_a_full_disk_is_dropped_and_the_old_one_stays(fs):
    cache = Cache(Path("/cache"))
    cache.write_note(TRUSTED_SCOPE, IDS[0], "frames", b"old")
    fs.set_disk_usage(100)
    cache.write_note(TRUSTED_SCOPE, IDS[0], "frames", bytes(1000))
    assert cache.read_note(TRUSTED_SCOPE, IDS[0], "frames") == b"old"


def test_the_lock_lets_one_writer_in_at_a_time():
    def count():
        cache = Cache(None)
        for _ in range(5):
            with cache.locked(TRUSTED_SCOPE, IDS[0]):
                before = cache.read_note(TRUSTED_SCOPE, IDS[0], "count") or b""
                cache.write_note(TRUSTED_SCOPE, IDS[0], "count", before + b"x")

    threads = [threading.Thread(target=count) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert Cache(None).read_note(TRUSTED_SCOPE, IDS[0], "count") == b"x" * 20


def test_an_unwritable_home_falls_back_to_a_private_temporary_folder(tmp_path, monkeypatch):
    (home := tmp_path / "a file").touch()
    with pytest.raises(UsageError, match="name another folder with --cache"):
        Cache(home)
    monkeypatch.delenv("SYMBOLIZE_CACHE")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = Cache(None).folder
    assert folder.parent == tmp_path and Cache(None).folder == folder
    folder.chmod(0o777)
    assert Cache(None).folder != folder


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_refused_and_not_waited_for(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(UsageError, match="its file system has no locks"):
        Cache(None)


@pytest.mark.parametrize("damage", ["flipped", "truncated", "emptied"])
def test_a_damaged_file_is_fetched_again(server, damage):
    server.offer(CPP, debuginfo=CPP.debug)
    path = find(CPP, server.url).path
    good, status = path.read_bytes(), path.stat()
    flipped = good[:5000] + bytes([good[5000] ^ 1]) + good[5001:]
    path.write_bytes({"flipped": flipped, "truncated": good[:-1], "emptied": b""}[damage])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    progress = Recorder()
    assert find(CPP, server.url, progress=progress).path.read_bytes() == good
    assert progress.warnings == ["dropped a damaged file of cpp-lld from the cache"]


def test_an_untouched_file_is_not_read_again(server, monkeypatch):
    server.offer(CPP, debuginfo=CPP.debug)
    found = find(CPP, server.url)
    monkeypatch.setattr(
        "symbolize_app.debuginfo.cache.checksum", lambda _: pytest.fail("it was read")
    )
    assert find(CPP, server.url) == found


def test_the_least_recently_used_goes_first(monkeypatch):
    monkeypatch.setenv("SYMBOLIZE_CACHE_SIZE", "25kB")
    cache = Cache(None)
    for age, build_id in enumerate(IDS):
        cache.write_note(TRUSTED_SCOPE, build_id, "frames", bytes(10_000))
        os.utime(cache.entry(TRUSTED_SCOPE, build_id) / "used", (age, age))
    cache.read_note(TRUSTED_SCOPE, IDS[0], "frames")
    with locator():
        pass
    assert build_ids(cache) == [IDS[0], IDS[2]]


def test_a_file_in_use_outlives_clear_and_prune(server, monkeypatch):
    server.offer(CPP, debuginfo=CPP.debug)
    find(CPP, server.url)
    monkeypatch.setenv("SYMBOLIZE_CACHE_SIZE", "1")
    with locator(server.url) as run:
        path = Search(run, wanted(CPP), Detail.INLINES).debug_file().path
        assert "Kept 1 build" in symbolize("cache", "clear").stdout
        assert Cache(None).prune().removed == []
        assert path.exists()
    assert not path.exists()


def test_old_misses_are_swept_up(server):
    why_not(CPP, server.url)
    assert build_ids(Cache(None)) == [CPP.build_id]
    os.utime(cached("used")[0], (0, 0))
    Cache(None).prune()
    assert build_ids(Cache(None)) == []


def test_four_runs_at_once_download_once(server):
    server.offer(HEAP, debuginfo=HEAP.path)
    runs = [fetcher(server.url) for _ in range(4)]
    assert {run.communicate()[0].strip() for run in runs} == set(map(str, cached()))
    assert [run.returncode for run in runs] == [0] * 4
    assert server.sent < HEAP.path.stat().st_size


@pytest.mark.parametrize("ranges", [True, False])
def test_kills_leave_nothing_that_the_next_run_trusts(server, ranges):
    server.ranges = ranges
    server.offer(HEAP, debuginfo=HEAP.path)
    whole = find(HEAP, server.url).path.read_bytes()
    Cache(None).prune(everything=True)
    for point in random.Random(1).sample(range(40_000, 300_000), 2):
        server.stalling.clear()
        server.script["rest"] = cut(point, stall=True)
        with fetcher(server.url) as run:
            assert server.stalling.wait(60)
            run.kill()
        assert cached() == []
    server.script.clear()
    assert find(HEAP, server.url).path.read_bytes() == whole
    assert Cache(None).prune(everything=True).in_use == []


def test_the_command_lists_and_clears_only_what_is_ours(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SYMBOLIZE_CACHE", str(tmp_path))
    server.offer(CPP, debuginfo=CPP.debug)
    size = find(CPP, server.url).path.stat().st_size
    why_not(RUST, server.url)
    root = Cache(None).root
    foreign = [tmp_path / "thesis.txt", root / "notes.txt", tmp_path / "mine" / IDS[0] / "a.elf"]
    for path in foreign:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (root / "server-ab").symlink_to(tmp_path / "mine")
    (root / TRUSTED_SCOPE / IDS[0]).symlink_to(tmp_path / "mine" / IDS[0])
    monkeypatch.setenv("SYMBOLIZE_CACHE", str(tmp_path / "another"))

    row = symbolize("cache", "--cache", tmp_path).stdout.splitlines()[1].split()
    assert (row[:2], row[-2:]) == ([CPP.build_id, "cpp-lld"], ["debuginfo", server.url])
    cleared = json.loads(symbolize("cache", "clear", "--json", "--cache", tmp_path).stdout)
    (removed,) = cleared["removed"]
    assert (removed["build_id"], cleared["entries"]) == (CPP.build_id, [])
    assert size <= removed["bytes"] < size + 1000
    assert all(path.exists() for path in foreign)


def test_a_bad_size_limit_is_a_usage_error():
    result = symbolize("cache", "prune", env={"SYMBOLIZE_CACHE_SIZE": "lots"})
    assert result.returncode == 2 and "$SYMBOLIZE_CACHE_SIZE" in result.stderr
