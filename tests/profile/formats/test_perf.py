"""perf.data: real recordings against `perf report`, and the order of records by hand."""

import gzip
import platform
import re
import subprocess
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.profile.formats import DamagedProfile, read
from symbolize_app.profile.formats.perf import MappedCode, MemoryMap
from symbolize_app.profile.model import text
from symbolize_app.util import limits
from symbolize_app.util.problems import describe
from tests.support import perf
from tests.support.cli import record_of
from tests.support.fixtures import FIXTURES
from tests.support.questions import OFFLINE, answer, errors, flat
from tests.support.readings import pprof_totals, rows, totals
from tests.support.tools import require
from tools.fuzz_targets.perf import (
    DEFERRED,
    KERNEL,
    USER,
    build_id,
    deferred_chain,
    end_of_round,
    execute,
    fork,
    lost,
    mmap,
    pipe,
    sample,
)

OWN = ("decode", "compact", "before_exec", "after_exec")
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return perf.build_programs(tmp_path_factory.mktemp("perf"))


@pytest.fixture(scope="module")
def recorded(programs):
    return perf.record(programs[0].with_name("perf.data"), programs, "-g")


def symbols(programs):
    return [word for program in programs for word in ("--symbols", program)]


def stacks(data):
    """Each sample's (path, offset) pairs, leaf first, with its count."""
    profile = read(data).profile
    mappings = {
        mapping.id: (text(profile, mapping.filename), mapping.memory_start)
        for mapping in profile.mapping
    }
    places = {}
    for location in profile.location:
        path, start = mappings.get(location.mapping_id, ("", 0))
        places[location.id] = (path, location.address - start)
    found = Counter()
    for entry in profile.sample:
        found[tuple(places[key] for key in entry.location_id)] += entry.value[0]
    return found


@pytest.mark.parametrize(
    "options",
    ["-g", "-g -z", "-g -o -", "-g -z -o -", "-g --buildid-mmap", "-g -s -e page-faults", ""],
)
def test_a_real_recording_gives_the_totals_of_perf_report(options, programs, tmp_path):
    file = perf.record(tmp_path / "perf.data", programs, *options.split())
    expected = perf.report(file, "sym")
    if "page-faults" in options:  # whose table comes second, and whose periods are small
        expected = [each for each in expected if each[2] >= 1_000_000 * each[1]]
    found = answer("top", file, *symbols(programs))
    assert (found["exit_code"], found["kind"], found["unit"]) == (0, "cpu", "nanoseconds")
    assert found["total"] == sum(time for _, _, time in expected)
    by_name = {name[4:]: time for name, _, time in expected}
    assert {name: flat(found)[name] for name in OWN} == {name: by_name[name] for name in OWN}
    in_kernel = sum(time for name, _, time in expected if name.startswith("[k]"))
    assert flat(found).get("[kernel]", 0) == in_kernel
    assert found["errors"] == []


def test_each_event_is_a_sample_type(programs, tmp_path):
    file = perf.record(tmp_path / "perf.data", programs, "-g", "-e", "page-faults/period=1/")
    faults = sum(period for _, count, period in perf.report(file, "sym") if period == count)
    found = answer("top", file, *symbols(programs), "--sample-type", "page-faults")
    assert found["total"] == faults > 0


def test_perfs_messages_in_a_pipe_are_skipped(programs, tmp_path):
    command = [require("perf"), "record", "-N", "-e", "cpu-clock", "-g", "-o", "-", "--", *programs]
    with (file := tmp_path / "perf.data").open("wb") as stream:
        subprocess.run(command, stdout=stream, stderr=stream, check=True)
    count = re.search(rb"\[ perf record: Captured and wrote .*\]\n", file.read_bytes())
    found = answer("top", file, *symbols(programs))
    assert count and found["exit_code"] == 0 and flat(found)["decode"] > 0


def test_deferred_call_chains_are_joined_with_their_samples(tmp_path):
    in_kernel = (KERNEL, 2**63 + 1, DEFERRED)
    records = [mmap(1, 1, 0x1000, 0x1000, "/a"), sample(2, 1, *in_kernel, 7)]
    records += [sample(3, 1, *in_kernel, 7), end_of_round(), sample(4, 1, *in_kernel, 8)]
    records += [end_of_round(), deferred_chain(5, 1, 7, 0x1010, 0x1020)]
    found = [(frames, values[0]) for frames, values, _ in rows(read(pipe(*records)).profile)]
    assert found == [(["[kernel]", 0x1010, 0x101F], 2), (["[kernel]"], 1)]


@pytest.mark.parametrize("output", [(), ("-o", "-")])
@pytest.mark.parametrize(
    ("script", "is_attached", "is_known"),
    [
        ("while :; do :; done", True, True),
        ("exec sleep 60", True, False),
        ("sleep 1", False, True),
    ],
    ids=["busy", "quiet", "started by perf"],
)
def test_the_length_is_the_recordings_or_unknown(script, is_attached, is_known, output, tmp_path):
    file, command = tmp_path / "perf.data", ["sh", "-c", script]
    if is_attached:
        with subprocess.Popen(command) as process:
            try:
                perf.record(file, ["sleep", "2"], "-p", str(process.pid), *output)
            finally:
                process.kill()
    else:
        perf.record(file, command, *output)
    seconds = read(file.read_bytes()).profile.duration_nanos / 1e9
    assert 1 <= seconds < 9 if is_known else seconds == 0


def test_threads_are_labels_and_callers_are_kept(recorded, programs):
    by_thread = Counter()
    for _, values, labels in rows(read(recorded.read_bytes()).profile):
        by_thread[labels["thread"]] += values[0]
    assert by_thread == {name: count for name, count, _ in perf.report(recorded, "comm")}
    found = answer("top", recorded, *symbols(programs), "--label", "thread=compactor")
    assert max(flat(found), key=flat(found).get) == "compact"
    callers = {row["name"]: row["cumulative"] for row in found["functions"]}
    assert callers["compactor"] >= callers["compact"]


def test_binaries_are_found_by_build_id_and_pprof_reads_the_output(recorded, programs, tmp_path):
    for number, program in enumerate(programs):
        (tmp_path / f"renamed-{number}").write_bytes(program.read_bytes())
    file = tmp_path / "web.perf.data.gz"
    file.write_bytes(gzip.compress(recorded.read_bytes()))
    record = record_of(file, "--symbols", tmp_path, *OFFLINE)
    own = [row for row in record["binaries"] if not row["system"]]
    assert [(b["name"], b["status"], b["reason"]) for b in own] == [
        (name, "OK", None) for name in ("work", "second")
    ]
    assert not any("kernel" in row["name"] for row in record["binaries"])
    output = tmp_path / record["profiles"][0]["output"]
    assert pprof_totals(output) == totals(read(recorded.read_bytes()).profile)


def test_call_graph_dwarf_gives_the_sampled_functions_and_says_what_to_do(programs, tmp_path):
    file = perf.record(tmp_path / "perf.data", programs, "--call-graph", "dwarf,512")
    found = answer("top", file, *symbols(programs))
    by_name = {name[4:]: time for name, _, time in perf.report(file, "sym")}
    assert flat(found)["decode"] == by_name["decode"]
    assert "record with --call-graph fp" in errors(found)[0][1]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its assembly is for x86-64")
def test_a_function_pointer_in_a_chain_is_no_sign_of_another_build(tmp_path):
    source, program = FIXTURES / "perf/no_frame_pointer.c", tmp_path / "server"
    subprocess.run([require("gcc"), "-g", source, "-o", program], check=True)
    file = perf.record(tmp_path / "perf.data", [program], "-g", "-o", "-")  # with no build IDs
    found = answer("top", file, "--map", f"server={program}")
    assert max(flat(found), key=flat(found).get) == "spin"
    assert "never_called" not in {row["name"] for row in found["functions"]}


def test_the_advice_for_a_recording_made_with_threads_works(programs, tmp_path):
    folder = perf.record(tmp_path / "threads", programs, "-g", "--threads")
    (row,) = record_of(folder)["profiles"]
    command = row["reason"].split("`")[1].replace("DIR", "threads")
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    expected = sum(count for _, count, _ in perf.report(folder, "sym"))
    assert totals(read((tmp_path / "FILE").read_bytes()).profile)[0] == expected


def test_a_cut_before_the_end_of_the_build_ids_says_where(recorded):
    data = recorded.read_bytes()
    end_of_samples = sum(int.from_bytes(data[at : at + 8], "little") for at in (40, 48))
    for size in range(8, end_of_samples + 400, 499):
        with pytest.raises(DamagedProfile, match=f"truncated: it ends at byte {size:,},"):
            read(data[:size])
    with pytest.raises(DamagedProfile, match="perf was stopped"):
        read(data[:48] + bytes(8) + data[56:end_of_samples])


def test_each_process_has_its_own_map_at_each_time():
    data = pipe(
        sample(9, 2, USER, 0x1010),  # perf writes one processor's records after another's
        sample(5, 2, USER, 0x1010),
        end_of_round(),
        mmap(1, 1, 0x1000, 0x1000, "/a"),
        fork(2, 2, parent=1),
        mmap(3, 1, 0x1000, 0x1000, "/later"),
        execute(6, 2),
        sample(7, 2, USER, 0x1010),
        mmap(8, 2, 0x1000, 0x1000, "/b"),
        end_of_round(),
        mmap(10, 3, 0x7000, 0x1000, "/a"),
        sample(11, 3, USER, 0x7010),
    )
    assert stacks(data) == {(("/a", 0x10),): 2, (("/b", 0x10),): 1, (("", 0x1010),): 1}


def test_kernel_frames_are_one_and_a_chain_ends_where_it_leaves_the_code():
    chain = (KERNEL, 2**63 + 1, 2**63 + 9, USER, 0x1010, 0x1020, 0xBAD0000, 0x1030)
    data = pipe(mmap(1, 1, 0x1000, 0x1000, "/a"), sample(2, 1, *chain))
    assert [frames for frames, *_ in rows(read(data).profile)] == [["[kernel]", 0x1010, 0x101F]]


@pytest.mark.parametrize(
    ("inode", "ids", "expected"), [(1, ["ab"], "ab" * 20), (2, ["ab"], ""), (1, ["ab", "cd"], "")]
)
def test_a_path_that_led_to_two_files_gets_no_build_id(inode, ids, expected):
    maps = (mmap(1, 1, 0x1000, 0x1000, "/a"), mmap(1, 2, 0x1000, 0x1000, "/a", inode))
    listed = (build_id("/a", key * 20) for key in ids)
    profile = read(pipe(*maps, sample(2, 1, USER, 0x1010), *listed)).profile
    assert [text(profile, mapping.build_id) for mapping in profile.mapping] == [expected]


def test_lost_samples_are_a_doubt():
    assert "lost 12 records" in describe(*read(pipe(lost(5), lost(7))).problems)


@pytest.mark.parametrize(
    "limit", ["PERF_FRAMES", "PERF_MAPPINGS", "PROFILE_RECORDS", "PROFILE_PARTS"]
)
def test_limits(limit, monkeypatch):
    maps = [mmap(1, 1, page << 12, 0x1000, "/a") for page in range(1, 20)]
    data = pipe(*maps, *(sample(2, 1, USER, (page << 12) + page) for page in range(1, 20)))
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(limits.OverLimit, match="limit of 10;"):
        read(data)


@quick
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12)), max_size=8))
def test_the_newest_mapping_of_an_address_holds_it(ranges):
    memory, expected = MemoryMap(), {}
    for number, (start, size) in enumerate(ranges):
        code = MappedCode(str(number), "", 0, 0, size)
        memory.add(start, code)
        expected.update({start + offset: (code, offset) for offset in range(size)})
    assert [memory.find(number) for number in range(45)] == [
        expected.get(number) for number in range(45)
    ]


@quick
@given(st.data(), st.lists(st.lists(st.integers(1, 0xFFF), min_size=1, max_size=4), max_size=6))
def test_the_order_within_a_round_changes_nothing(data, chains):
    records = [mmap(1, 1, 0x1000, 0x1000, "/a"), fork(2, 2, parent=1)]
    records += [sample(3, 2, USER, *(0x1000 + frame for frame in chain)) for chain in chains]
    expected = Counter(
        (("/a", leaf), *(("/a", each - 1) for each in rest)) for leaf, *rest in chains
    )
    assert stacks(pipe(*data.draw(st.permutations(records)))) == expected
