"""Servers that fail, lie, stall and change their minds."""

import errno
import gzip
import random
import shutil
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo import jobs
from symbolize_app.debuginfo.debug_file import Wanted
from symbolize_app.debuginfo.locator import Search
from symbolize_app.debuginfo.problems import Unavailable
from symbolize_app.debuginfo.sources.client import RemoteFile
from tests.support.fetching import (
    Recorder,
    answer,
    cached,
    cut,
    find,
    locator,
    never_answer,
    unavailable,
    wanted,
    why_not,
)
from tests.support.fixtures import binary
from tests.support.servers import free_port

HEAP, CPP, RUST = binary("heap"), binary("cpp-lld"), binary("rust-lld")
TWENTY = [Wanted(f"{number:040x}", f"lib{number}") for number in range(1, 21)]


def dwarf(path):
    with open_elf(path) as elf:
        found = [elf.section(name) for name in (".debug_info", ".debug_str", ".symtab", ".strtab")]
        return [elf.read(section.file_offset, section.size) for section in found]


def assert_nothing_kept():
    assert cached() + cached("*.download") == []


@pytest.fixture
def heap_server(server):
    server.offer(HEAP, debuginfo=HEAP.path)
    return server


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(
    ("content", "what"),
    [
        (RUST.debug.read_bytes(), f"build {RUST.build_id}"),
        (b"<!doctype html><title>Sign in</title>", "a web page"),
        (b"{}", "not an ELF file"),
        (CPP.debug.read_bytes()[:20_000], "the ELF file is cut short"),
    ],
    ids=["another build", "html", "json", "truncated"],
)
def test_a_wrong_file_is_refused_and_not_remembered(server, ranges, content, what):
    server.ranges = ranges
    server.offer(CPP, debuginfo=content)
    assert f"{server.url} sent the wrong file ({what})" in why_not(CPP, server.url)
    assert_nothing_kept()
    server.offer(CPP, debuginfo=CPP.debug)
    assert find(CPP, server.url).detail is Detail.INLINES


def test_another_build_is_refused_by_its_first_bytes(server):
    server.ranges = False
    server.offer(CPP, debuginfo=HEAP.path)
    server.script[1] = cut(20_000, stall=True)
    assert "wrong file" in why_not(CPP, server.url)


@pytest.mark.parametrize(
    ("status", "message", "asked"),
    [
        (401, "refused access (401)", ["debuginfo", "executable"]),
        (403, "refused access (403)", ["debuginfo", "executable"]),
        (406, "too large for", ["debuginfo", "executable"]),
        (400, "answered 400", ["debuginfo", "executable"]),
        (429, "is limiting requests (429)", ["debuginfo"] * 3),
        (503, "is failing (503)", ["debuginfo"] * 3),
    ],
)
def test_each_status_has_its_message_and_is_not_remembered(heap_server, status, message, asked):
    heap_server.script["rest"] = answer(status)
    assert message in why_not(HEAP, heap_server.url)
    assert heap_server.asked == asked
    heap_server.script.clear()
    assert find(HEAP, heap_server.url).detail is Detail.INLINES


def test_a_404_is_remembered_for_ten_minutes_per_server(server, other_server, monkeypatch):
    for _ in range(3):
        assert "(404); the build may have expired" in why_not(CPP, server.url)
    assert server.asked == ["debuginfo", "executable"]
    why_not(CPP, other_server.url)
    assert other_server.requests

    server.offer(CPP, debuginfo=CPP.debug)
    monkeypatch.setattr(
        "symbolize_app.debuginfo.cache.time", SimpleNamespace(time=lambda: time.time() + 601)
    )
    assert find(CPP, server.url).source == server.url


def test_every_request_of_a_download_is_retried(heap_server):
    heap_server.script = {number: answer(503 if number % 4 else 429) for number in range(1, 40)}
    for number in range(3, 40, 3):
        del heap_server.script[number]
    assert dwarf(find(HEAP, heap_server.url).path) == dwarf(HEAP.path)


def test_the_retry_limit_is_the_users(server, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_RETRY_LIMIT", "4")
    server.script["rest"] = answer(500)
    why_not(CPP, server.url)
    assert len(server.requests) == 5


def test_retry_after_is_waited_for(heap_server):
    heap_server.script[1], progress = answer(429, Retry_After="1"), Recorder()
    find(HEAP, heap_server.url, progress=progress)
    assert any("(429); trying again in 1.0 s" in line for line in progress.details)


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_ends_the_asking(server, as_date):
    when = formatdate(time.time() + 3600, usegmt=True) if as_date else "3600"
    server.script["rest"] = answer(503, Retry_After=when)
    with locator(server.url) as run:
        for build in TWENTY:
            with unavailable(r"asks for 3\d\d\d s"):
                Search(run, build, Detail.INLINES).debug_file()
    assert len(server.requests) == 1


def test_cuts_resume_and_fetch_nothing_twice(heap_server):
    heap_server.script["rest"] = cut(100_000)
    with locator(heap_server.url) as run:
        path = Search(run, wanted(HEAP), Detail.INLINES).debug_file().path
        assert Search(run, wanted(HEAP), Detail.INLINES).bytes_downloaded == heap_server.sent
    assert dwarf(path) == dwarf(HEAP.path)
    assert len(heap_server.requests) > 10
    assert heap_server.sent < path.stat().st_size + 100_000


def test_a_cut_without_range_starts_again(heap_server):
    heap_server.ranges = False
    heap_server.script["rest"] = cut(100_000)
    assert "keeps being cut" in why_not(HEAP, heap_server.url)
    assert_nothing_kept()
    heap_server.script = {4: cut(100_000)}
    assert find(HEAP, heap_server.url).path.read_bytes() == HEAP.path.read_bytes()


def leave_a_partial_download(server, monkeypatch):
    server.script["rest"] = cut(300_000, stall=True)
    with monkeypatch.context() as patch:
        patch.setenv("DEBUGINFOD_TIMEOUT", "0.5")
        assert "sent nothing for 0.5 s" in why_not(HEAP, server.url)
    server.script.clear()
    assert cached() == []
    return cached("*.download")[0]


@pytest.mark.parametrize("mishap", ["none", "damaged", "overlong", "replaced"])
def test_the_next_run_resumes_only_what_is_proven(heap_server, monkeypatch, mishap):
    download = leave_a_partial_download(heap_server, monkeypatch)
    data = download.read_bytes()
    if mishap == "damaged":
        download.write_bytes(data[:200_000] + bytes(100) + data[200_100:])
    elif mishap == "overlong":
        download.write_bytes(data + b"written, but not yet recorded")
    elif mishap == "replaced":
        heap_server.offer(HEAP, debuginfo=HEAP.path.read_bytes() + b"\0")
    progress = Recorder()
    path = find(HEAP, heap_server.url, progress=progress).path
    assert dwarf(path) == dwarf(HEAP.path)
    (transfer,) = progress.transfers
    assert transfer["resumed_at"] == (len(data) if mishap in ("none", "overlong") else 0)
    assert transfer["done"] == transfer["total"] == path.stat().st_size
    assert cached("*.download") + cached("*.journal") == []


@pytest.mark.parametrize("obeys_if_range", [True, False])
def test_two_versions_are_never_mixed(heap_server, tmp_path, obeys_if_range):
    second = bytearray(HEAP.path.read_bytes())
    with open_elf(HEAP.path) as elf:
        for section in map(elf.section, (".debug_info", ".strtab")):
            second[section.file_offset + 100] ^= 1
            second[section.file_offset + section.size - 100] ^= 1
    (tmp_path / "second").write_bytes(second)

    def replace_midway(handler):
        if not obeys_if_range:
            del handler.headers["If-Range"]
        before = heap_server.sent
        handler.serve(cut_after=300_000 if before < 300_000 else None)
        if heap_server.sent >= 300_000:
            heap_server.offer(HEAP, debuginfo=bytes(second))

    heap_server.script["rest"] = replace_midway
    assert dwarf(find(HEAP, heap_server.url).path) == dwarf(tmp_path / "second")


def test_mirrors_that_disagree_give_one_whole_file(heap_server):
    def another_tag_each_time(handler):
        heap_server.offer(HEAP, debuginfo=HEAP.path.read_bytes() + bytes(len(heap_server.requests)))
        handler.serve()

    heap_server.script["rest"] = another_tag_each_time
    assert find(HEAP, heap_server.url).path.read_bytes().startswith(HEAP.path.read_bytes())


def test_ranges_are_not_used_without_a_validator(heap_server):
    heap_server.validators = False
    assert find(HEAP, heap_server.url).path.read_bytes() == HEAP.path.read_bytes()


@pytest.mark.parametrize("ranges", [True, False])
def test_an_object_that_is_stored_compressed(server, ranges):
    packed = gzip.compress(CPP.debug.read_bytes())
    server.script["rest"] = answer(200, packed, Content_Encoding="gzip")
    if ranges:
        part = {"Content_Range": f"bytes 0-99/{len(packed)}", "ETag": '"1"'}
        server.script[1] = answer(206, packed[:100], Content_Encoding="gzip", **part)
    with locator(server.url) as run:
        found = Search(run, wanted(CPP), Detail.INLINES).debug_file()
        assert Search(run, wanted(CPP), Detail.INLINES).bytes_downloaded == len(packed)
    assert found.path.read_bytes() == CPP.debug.read_bytes()


def test_a_damaged_compressed_reply(server):
    server.script["rest"] = answer(200, b"not gzip at all", Content_Encoding="gzip")
    assert "its compressed reply is damaged" in why_not(CPP, server.url)


def test_twenty_builds_cost_a_silent_server_one_round_of_requests(
    server, other_server, monkeypatch
):
    other_server.offer(CPP, debuginfo=CPP.debug)
    find(CPP, other_server.url)
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "0.5")
    server.script["rest"] = never_answer
    with locator(server.url) as run:
        searches = [Search(run, build, Detail.INLINES) for build in TWENTY]
        for search in searches:
            search.start()
        assert Search(run, wanted(CPP), Detail.INLINES).debug_file().source == other_server.url
        for search in searches:
            with unavailable("sent nothing"):
                search.debug_file()
    assert 1 <= len(server.requests) <= 4


def test_the_body_of_a_404_is_not_waited_for(server, other_server, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "0")
    server.script["rest"] = lambda h: (h.answer(404, headers={"Content-Length": 9}), h.stall())
    other_server.offer(CPP, debuginfo=CPP.debug)
    assert find(CPP, server.url, other_server.url).source == other_server.url


def test_a_timeout_too_long_for_a_socket(heap_server, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "99999999999")
    assert find(HEAP, heap_server.url).source == heap_server.url


def test_an_unreachable_server_gives_way_to_the_next(heap_server):
    closed = f"http://127.0.0.1:{free_port()}"
    assert f"cannot reach {closed}: connection refused" in why_not(HEAP, closed)
    assert find(HEAP, closed, heap_server.url).source == heap_server.url


def test_stalled_system_libraries_hold_nothing_up(heap_server, monkeypatch):
    monkeypatch.setattr(jobs, "GRACE_SECONDS", 0.1)
    heap_server.script["rest"] = lambda h: h.serve() if HEAP.build_id in h.path else h.stall()
    libraries = [Wanted(build.build_id, build.name, system=True) for build in TWENTY]
    with locator(heap_server.url) as run:
        searches = [Search(run, library, Detail.INLINES) for library in libraries]
        for search in searches:
            search.start()
        assert Search(run, wanted(HEAP), Detail.INLINES).debug_file().detail is Detail.INLINES
        for search in searches:
            with unavailable("too slow to wait for"):
                search.debug_file()


def test_a_system_library_that_is_asked_about_late_still_gets_its_time(server, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(jobs, "time", clock)
    server.offer(CPP, debuginfo=CPP.debug, executable=CPP.stripped)
    with locator(server.url) as run:
        Search(run, wanted(CPP, system=True), Detail.INLINES).debug_file()
        clock.monotonic = lambda: 1000.0  # an engine ran meanwhile
        assert Search(run, wanted(CPP, system=True), Detail.INLINES).layouts()[0] == CPP.layout


def test_the_end_of_a_run_stops_a_stalled_download(heap_server):
    heap_server.script["rest"] = cut(300_000, stall=True)
    with locator(heap_server.url) as run:
        Search(run, wanted(HEAP), Detail.INLINES).start()
        assert heap_server.stalling.wait(60)
    heap_server.script.clear()
    assert dwarf(find(HEAP, heap_server.url).path) == dwarf(HEAP.path)  # its lock is free again


@pytest.mark.parametrize("route", ["ranges", "whole", "size not told"])
def test_maxsize(heap_server, monkeypatch, route):
    monkeypatch.setenv("DEBUGINFOD_MAXSIZE", "900000")
    heap_server.ranges = route == "ranges"
    if route == "size not told":
        heap_server.script[1] = answer(
            200, HEAP.path.read_bytes(), Content_Length=None, Connection="close"
        )
    assert "over the limit of 900.0 kB); raise $DEBUGINFOD_MAXSIZE" in why_not(
        HEAP, heap_server.url
    )
    assert_nothing_kept()


def test_maxtime(heap_server, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_MAXTIME", "0.000001")
    assert "raise $DEBUGINFOD_MAXTIME or use --quick" in why_not(HEAP, heap_server.url)
    assert cached() == []


def test_a_download_that_cannot_fit_is_not_begun(heap_server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "the disk is full (it needs 1." in why_not(HEAP, heap_server.url)
    assert_nothing_kept()


def test_a_disk_that_fills_midway_is_given_its_space_back(heap_server, monkeypatch):
    assemble = RemoteFile.assemble

    def fill(remote, plan, skip):
        yield from assemble(remote, plan[:3], skip)
        assert cached("*.download")[0].stat().st_size
        raise OSError(errno.ENOSPC, "No space left on device", "/home/someone/cache")

    monkeypatch.setattr(RemoteFile, "assemble", fill)
    message = why_not(HEAP, heap_server.url)
    assert "the disk is full; free some space" in message and "someone" not in message
    assert_nothing_kept()


def sections_of(built):
    with open_elf(built.debug) as elf:
        found = map(elf.section, (".note.gnu.build-id", ".symtab", ".strtab"))
        return {f"section/{s.name}": elf.read(s.file_offset, s.size) for s in found}


@pytest.mark.parametrize("mishap", ["absent", "old elfutils", "another build", "two files", "cut"])
def test_quick_falls_back_to_the_whole_file_and_says_so(server, mishap):
    server.ranges, server.validators = False, mishap == "two files"
    sections = {} if mishap == "absent" else sections_of(RUST if "build" in mishap else CPP)
    if mishap == "cut":
        sections["section/.strtab"] = sections["section/.strtab"][:100]
    if mishap == "old elfutils":
        server.script[2] = answer(503)
    server.offer(CPP, debuginfo=CPP.debug, **sections)
    progress = Recorder()
    found = find(CPP, server.url, detail=Detail.NAMES, progress=progress)
    assert found.path.read_bytes() == CPP.debug.read_bytes()
    (warning,) = progress.warnings
    assert f"the whole file of cpp-lld ({CPP.debug.stat().st_size / 1000:.1f} kB)" in warning


@pytest.mark.parametrize("route", ["ranges", "whole", "sections"])
def test_damaged_headers_give_a_file_or_a_reason(server, tmp_path, monkeypatch, route):
    server.ranges, server.validators = route == "ranges", route != "sections"
    detail = Detail.NAMES if route == "sections" else Detail.INLINES
    chance, outcomes = random.Random(route), set()
    for attempt in range(15):
        monkeypatch.setenv("SYMBOLIZE_CACHE", str(tmp_path / str(attempt)))
        files = {"debuginfo": CPP.debug.read_bytes(), **sections_of(CPP)}
        for name, data in files.items():
            damaged = bytearray(data)
            for _ in range(chance.randrange(4)):
                at = chance.choice([chance.randrange(64), chance.randrange(-2500, 800)])
                damaged[at % len(damaged)] = chance.choice([0, 1, 0x80, 0xFF])
            server.offer(CPP, **{name: bytes(damaged)})
        try:
            with open_elf(find(CPP, server.url, detail=detail).path) as elf:
                outcomes.add(elf.build_id)
        except Unavailable:
            outcomes.add(None)
    assert outcomes - {None} == {CPP.build_id}
