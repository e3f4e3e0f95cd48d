import struct

import pytest

from symbolize_app.profile.formats import DamagedProfile, read
from symbolize_app.profile.model import sample_types, text
from symbolize_app.util.problems import describe
from tests.support.readings import SAMPLES, pprof_totals, rows, totals

MAPS = b"""\
00400000-00401000 r--p 00000000 fe:00 17   /opt/my app/server
00401000-00402000 r-xp 00001000 fe:00 17   /opt/my app/server
00402000-00403000 r-xp 00002000 fe:00 17   /opt/my app/server
00500000-00501000 rwxp 00000000 00:00 0
00600000-00601000 r-xp 00003000 fe:00 18   /lib/old.so (deleted)
7ffc0000-7ffd0000 rw-p 00000000 00:00 0    [stack]
"""
JEMALLOC = b"""\
heap_v2/1024
  t*: 2: 2048 [%d: %d]
  t0: 2: 2048 [0: 0] main
@ 0x401010 0x402000 0x402001 0x700000
  t*: 2: 2048 [%d: %d]
  t0: 2: 2048 [0: 0]
  f: 52 1024 1024 7 0 0

MAPPED_LIBRARIES:
"""


def mappings(profile):
    return [
        (
            mapping.memory_start,
            mapping.memory_limit,
            mapping.file_offset,
            text(profile, mapping.filename),
        )
        for mapping in profile.mapping
    ]


def cpu_profile(layout, *stacks):
    words = [0, 3, 0, 10_000, 0]
    for stack in stacks:
        words += [2, len(stack), *stack]
    return struct.pack(f"{layout[0]}{len(words) + 3}{layout[1]}", *words, 0, 1, 0) + MAPS


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("legacy-cpu.bin", "cpu"),
        ("legacy-tcmalloc.txt", "heap"),
        ("legacy-go-heap.txt", "heap"),
        ("legacy-go-mutex.txt", "mutex"),
        ("legacy-go-threadcreate.txt", "threadcreate"),
    ],
)
def test_totals_equal_pprofs(name, kind):
    reading = read((SAMPLES / name).read_bytes())
    assert (reading.format, reading.kind) == ("legacy", kind)
    assert totals(reading.profile) == pprof_totals(SAMPLES / name)


def test_executable_mappings_are_kept_as_they_are():
    profile = read(JEMALLOC % (0, 0, 0, 0) + MAPS).profile
    assert mappings(profile) == [
        (0x401000, 0x402000, 0x1000, "/opt/my app/server"),
        (0x402000, 0x403000, 0x2000, "/opt/my app/server"),
        (0x500000, 0x501000, 0, ""),
        (0x600000, 0x601000, 0x3000, "/lib/old.so (deleted)"),
    ]
    placed = [(location.address, location.mapping_id) for location in profile.location]
    assert placed == [(0x40100F, 1), (0x401FFF, 1), (0x402000, 2), (0x6FFFFF, 0)]


def test_the_brief_memory_map_has_variables_offsets_and_build_ids():
    reading = read(
        b"heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x400010\n"
        b"--- Memory map: ---\n\tsource=/srv\n  00400000-00500000: $source/a (@1000) abcd\n"
    )
    assert mappings(reading.profile) == [(0x400000, 0x500000, 0x1000, "/srv/a")]
    assert text(reading.profile, reading.profile.mapping[0].build_id) == "abcd"
    assert not reading.problems


def test_without_a_memory_map_nothing_can_be_named():
    reading = read(b"threadcreate profile: total 1\n1 @ 0x11 0x21\n")
    assert rows(reading.profile) == [([0x10, 0x20], [1], {})]
    assert "no memory map" in describe(*reading.problems)


def test_jemalloc_is_corrected_for_sampling():
    reading = read(JEMALLOC % (0, 0, 0, 0) + MAPS)
    assert (reading.format, reading.kind) == ("jemalloc", "heap")
    assert sample_types(reading.profile) == [("inuse_objects", "count"), ("inuse_space", "bytes")]
    assert totals(reading.profile) == [3, 3239]  # times 1 / (1 - 1/e)


def test_jemallocs_accumulated_counts_come_first():
    profile = read(JEMALLOC % (20, 20480, 20, 20480) + MAPS).profile
    assert totals(profile) == [31, 32398, 3, 3239]


@pytest.mark.parametrize("layout", ["<Q", "<I", ">Q", ">I"])
def test_only_callers_are_return_addresses_in_a_cpu_profile(layout):
    data = cpu_profile(layout, [0x401010, 0x401020], [0x401010, 0x401010, 0x401030], [])
    assert rows(read(data).profile) == [
        ([0x401010, 0x40101F], [2, 20_000_000], {}),
        ([0x401010, 0x40102F], [2, 20_000_000], {}),
        ([], [2, 20_000_000], {}),
    ]


def test_a_cut_cpu_profile_says_where_it_ends():
    whole = cpu_profile("<Q", [0x401010, 0x401020])
    for size in range(24, len(whole) - len(MAPS)):
        with pytest.raises(DamagedProfile, match=f"ends at byte {size},"):
            read(whole[:size])


def test_gos_text_is_named_by_its_comments():
    profile = read((SAMPLES / "legacy-go-mutex.txt").read_bytes()).profile
    assert rows(profile)[0][0] == ["sync.(*Mutex).Unlock", "main.contend.func1"]


def test_a_weight_past_64_bits_is_damage():
    with pytest.raises(DamagedProfile, match="64 bits"):
        read(b"--- mutex:\nsampling period=9999999999\n1 9999999999 @ 0x1\n")


def test_jemallocs_fragmentation_lines_are_read_past():
    data = (SAMPLES / "jemalloc.txt").read_bytes()
    lines = b"  f: 12 40 48 3 0 1\nfrag_util: 0 3 48 12288 256 1 2 300 1\n\nMAPPED_LIBRARIES:"
    assert read(data.replace(b"MAPPED_LIBRARIES:", lines)) == read(data)
