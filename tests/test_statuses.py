"""What is written, what is kept, and what the status says."""

import gzip
import json
import random
from functools import reduce

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.profile.model import Strings
from tests.support import dumps, profiles
from tests.support.cli import record_of, symbolize
from tests.support.clusters import pprof_top
from tests.support.fixtures import HEAP_PROGRAM, binary

LLD = binary("cpp-lld")
LOCAL = ("--engine", "builtin", "--symbols", LLD.debug)


def statuses(record):
    return {row["path"].rpartition("/")[2]: row["status"] for row in record["profiles"]}


def add_library(profile, path, build_id, weight=1 << 20):
    strings = Strings(profile)
    profile.mapping.add(
        id=99,
        memory_limit=2**64 - 1,
        filename=strings.index(path),
        build_id=strings.index(build_id),
    )
    profile.location.add(id=9999, mapping_id=99, address=LLD.call_sites[0])
    profile.sample.add(location_id=[9999], value=[weight])
    return profile


@pytest.mark.parametrize("spelling", [LLD.build_id + "\0", LLD.build_id.upper()])
def test_a_build_id_is_cleaned(spelling, tmp_path):
    dumps.one_pod(tmp_path, build_id=spelling)
    record = record_of(tmp_path, *LOCAL)
    assert (record["exit_code"], record["binaries"][0]["build_id"]) == (0, LLD.build_id)


@pytest.mark.parametrize("junk", ["aa/bb/cc/dd", "unknown", '{"id": "abcd"}', "../x", "0" * 40])
def test_no_other_build_id_reaches_a_path(junk, tmp_path, private_home):
    profile = add_library(profiles.bare_profile(LLD), "/opt/plugin.so", junk)
    profiles.write(tmp_path / "dump" / "heap.pprof", profile)
    url = dumps.server_folder(tmp_path / "server", LLD.build_id, debuginfo=LLD.debug)
    (tmp_path / "server" / "x").mkdir()
    (tmp_path / "server" / "x" / "debuginfo").write_bytes(LLD.debug.read_bytes())

    record = record_of(tmp_path / "dump", "--engine", "builtin", "--server", url, "-v")
    assert statuses(record) == {"heap.pprof": "PARTIAL"}
    assert [(b["build_id"], b["status"]) for b in record["binaries"]] == [
        (LLD.build_id, "OK"),
        (None, "FAILED"),
    ]
    assert junk not in record["stderr"]
    assert {file.name for file in private_home.glob("symbolize-cache/*/*/*")} == {LLD.build_id}


@pytest.mark.parametrize(
    "path", ["/lib/libc.so.6", "/lib64/ld-linux-x86-64.so.2", "[vdso]", "[kernel.kallsyms]_stext"]
)
def test_a_system_library_lowers_no_status(path, tmp_path):
    profiles.write(
        tmp_path / "heap.pprof", add_library(profiles.bare_profile(LLD), path, "ab" * 20)
    )
    result = symbolize(tmp_path, *LOCAL, "--no-report")
    assert result.returncode == 0
    assert result.stdout.partition("No full debug info")[2].count(path.rpartition("/")[2]) == 1
    assert "System libraries" in " ".join(result.stdout.split())


def test_the_share_goes_by_absolute_weight(tmp_path):
    profile = profiles.bare_profile(LLD, addresses=LLD.call_sites[:1])  # one sample, two frames
    add_library(profile, "/opt/plugin.so", "", weight=-3 * 2 * profile.sample[0].value[0])
    profiles.write(tmp_path / "heap.pprof", profile)
    assert record_of(tmp_path, *LOCAL)["profiles"][0]["named_share"] == 0.25


def test_everything_in_the_input_is_kept(tmp_path):
    profile = profiles.bare_profile(LLD, "A")
    strings = Strings(profile)
    for mapping in profile.mapping:
        mapping.has_functions = True
    profile.function.add(id=2, name=strings.index(b"theirs\xff"), system_name=strings.index("old"))
    for location in profile.location[::2]:
        location.line.add(function_id=2, line=7)
    profile.sample[0].label.add(key=strings.index("annotation"), str=strings.index(b"\xfe\x1b[2J"))
    profile.comment.append(strings.index("a comment"))
    profile.time_nanos = 12345
    file = profiles.write(tmp_path / "pod.memprof.pprof.gz", profile)
    before = file.read_bytes()

    assert record_of(file, *LOCAL)["exit_code"] == 0
    output = profiles.read(dumps.output_of(file))
    assert file.read_bytes() == before
    assert (output.sample, output.comment) == (profile.sample, profile.comment)
    assert output.string_table[: len(profile.string_table)] == profile.string_table[:]
    assert output.location[::2] == profile.location[::2]
    assert [location.address for location in output.location] == [
        x.address for x in profile.location
    ]
    assert profiles.chains(output)[1::2] == [LLD.expected[site] for site in LLD.call_sites[1::2]]
    assert sorted(function.id for function in output.function) == list(
        range(1, len(output.function) + 1)
    )


def test_bad_files_get_their_statuses_and_the_rest_go_on(tmp_path):
    good = dumps.one_pod(tmp_path).read_bytes()
    contents = {
        "twice.pprof.gz": gzip.compress(good),
        "plain.pprof.gz": gzip.decompress(good),
        "zipped.pprof": good,
        "no-extension": good,
        "cut.memprof.pprof.gz": good[: len(good) // 2],
        "empty.cpuprof.pprof.gz": b"",
        "page.pprof": b"<html>502 Bad Gateway</html>",
        "notes.log": b"started\n",
        "table.csv.gz": gzip.compress(b"a,b\n1,2\n"),
    }
    for name, data in contents.items():
        (tmp_path / "profiles" / name).write_bytes(data)

    record = record_of(tmp_path, *LOCAL)
    assert record["exit_code"] == 1
    assert statuses(record) == {
        **dict.fromkeys(["pod-0.memprof.pprof.gz", *list(contents)[:4]], "OK"),
        "cut.memprof.pprof.gz": "FAILED",
        "empty.cpuprof.pprof.gz": "SKIPPED",
        "page.pprof": "SKIPPED",
    }
    outputs = [profiles.read(tmp_path / r["output"]) for r in record["profiles"] if r["output"]]
    assert len({tuple(profiles.chains(output)) for output in outputs}) == 1
    by_node = {row["node"]: row for row in record["profiles"]}
    assert (by_node["cut"]["kind"], by_node["empty"]["kind"]) == ("heap", "cpu")
    assert "HTML" in by_node["page"]["reason"]


def test_a_dump_large_enough_for_workers_gives_the_same_statuses(tmp_path):
    profile = profiles.bare_profile(LLD)
    profile.comment.append(Strings(profile).index(random.Random(1).randbytes(1_100_000)))
    for pod in "abc":
        good = profiles.write(tmp_path / f"{pod}.pprof", profile).read_bytes()
    (tmp_path / "cut.pprof").write_bytes(good[:-100])
    (tmp_path / "layers.pprof").write_bytes(
        reduce(lambda data, _: gzip.compress(data), "1234", good)
    )
    (tmp_path / "page.pprof").write_bytes(b"<html>")
    rows = record_of(tmp_path, *LOCAL)["profiles"]
    assert [row["status"] for row in rows] == ["OK"] * 3 + ["FAILED", "FAILED", "SKIPPED"]
    for row, words in zip(rows[3:], ("truncated", "over the limit", "HTML")):
        assert words in row["reason"]


def test_one_missing_binary_stops_no_other(tmp_path):
    dumps.one_pod(tmp_path, "cpp-lld", "here")
    lost = dumps.one_pod(tmp_path, "rust-lld", "lost")
    record = record_of(tmp_path, *LOCAL)
    assert statuses(record) == {"here.memprof.pprof.gz": "OK", "lost.memprof.pprof.gz": "FAILED"}
    assert "--symbols" in record["profiles"][1]["reason"]
    assert not dumps.output_of(lost).exists()


def test_a_named_profile_is_written_and_needs_no_binary(tmp_path):
    profile = add_library(profiles.named_profile({"main;f": 1}), "/opt/unused.so", "ab" * 20)
    del profile.sample[-1]
    profiles.write(tmp_path / "cpu.pprof", profile)
    record = record_of(tmp_path)
    assert (record["profiles"][0]["output"], record["binaries"]) == ("cpu.symbolized.pprof.gz", [])


def test_the_record_has_the_promised_fields(tmp_path):
    dumps.one_pod(tmp_path)
    record = json.loads(symbolize(tmp_path, *LOCAL, "--json").stdout)
    (node,), (summary,) = record.pop("nodes"), record.pop("summary")
    unknown = dict.fromkeys(("role", "version", "started", "restarts", "memory_limit", "rss"))
    total = {"kind": "heap", "weight": summary["weight"], "unit": "bytes", "unusual": False}
    assert node == {"name": "pod-0", "program": "cpp-lld", **unknown, "totals": [total]}
    assert summary.keys() == {"kind", "nodes", "weight", "unit", "breakdown", "caveats"}
    assert summary["breakdown"][0].keys() == {
        "function",
        "file",
        "line",
        "weight",
        "share",
        "depth",
    }
    assert record == {
        "schema": 1,
        "profiles": [
            {
                "path": "profiles/pod-0.memprof.pprof.gz",
                "node": "pod-0",
                "kind": "heap",
                "status": "OK",
                "output": "profiles/pod-0.memprof.symbolized.pprof.gz",
                "named_share": 1.0,
                "reason": None,
            }
        ],
        "binaries": [
            {
                "build_id": LLD.build_id,
                "name": "cpp-lld",
                "status": "OK",
                "engine": "builtin",
                "detail": "inlines",
                "source": "--symbols",
                "bytes_downloaded": 0,
                "reason": None,
                "system": False,
            }
        ],
        "errors": [],
        "findings": [],
    }


def test_text_from_a_dump_cannot_drive_the_terminal(tmp_path):
    profile = add_library(profiles.bare_profile(LLD), b"/opt/\x1b[2J\xff.so", "ab" * 20)
    profiles.write(tmp_path / "\x1b]0;title\x07.pprof", profile)
    result = symbolize(tmp_path, *LOCAL, "-v")
    assert r"\x1b[2J\xff.so" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_unnamed_leaves_are_not_ok_however_many_callers_have_names(tmp_path):
    profile = profiles.named_profile(
        {tuple(f"f{n}" for n in range(200)): 5}, ("cpu", "nanoseconds")
    )
    add_library(profile, "/opt/app/libhot.so", "ab" * 20, weight=0)
    profile.sample[0].location_id.insert(0, 9999)
    profiles.write(tmp_path / "cpu.pprof", profile)
    (row,) = record_of(tmp_path, "--offline")["profiles"]
    assert (row["status"], row["named_share"] > 0.99) == ("PARTIAL", True)
    assert row["reason"].startswith("libhot.so: ")


def test_a_profile_in_which_nothing_is_named_is_not_ok(tmp_path):
    profile = add_library(profiles.empty_profile()[0], "/lib/libc.so.6", "ab" * 20)
    profiles.write(tmp_path / "heap.pprof", profile)
    (row,) = record_of(tmp_path, "--offline")["profiles"]
    assert (row["status"], row["named_share"]) == ("FAILED", 0)
    assert row["reason"].startswith("libc.so.6: ")


def test_a_profile_with_no_samples_is_ok(tmp_path):
    profiles.write(tmp_path / "heap.pprof", profiles.empty_profile()[0])
    record = record_of(tmp_path)
    assert (record["exit_code"], record["profiles"][0]["output"]) == (0, "heap.symbolized.pprof.gz")


def test_large_outputs_that_share_their_functions_are_each_whole(tmp_path):
    """With labels of different lengths, so that the strings start at other indexes."""
    with open_elf(HEAP_PROGRAM) as elf:
        addresses = sorted({symbol.start for symbol in read_symbols(elf)})[:1500]
    assert len(addresses) > 1200
    files = []
    for pod in range(3):
        profile = profiles.bare_profile(binary("heap"), addresses=addresses[pod * 50 :])
        profile.comment.extend(map(Strings(profile).index, "abc"[:pod]))
        files.append(profiles.write(tmp_path / "all" / f"{pod}.memprof.pprof.gz", profile))
    local = ("--engine", "builtin", "--symbols", HEAP_PROGRAM)
    assert record_of(tmp_path / "all", *local)["exit_code"] == 0
    for file in files:
        record_of(file, *local, "--out", tmp_path / "alone")
        shared, alone = dumps.output_of(file), tmp_path / "alone" / dumps.output_of(file).name
        assert profiles.chains(profiles.read(shared)) == profiles.chains(profiles.read(alone))
        assert pprof_top(shared) == pprof_top(alone)
    assert len(profiles.read(shared).function) > len(profiles.read(alone).function)
