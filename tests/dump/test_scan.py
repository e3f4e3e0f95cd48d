"""Which files get a row, what kind each is, and the doubts that go with it."""

import bz2
import gzip
import json
import lzma
import subprocess
import zipfile

import pytest

from symbolize_app.dump import manifest, paths
from symbolize_app.dump.discover import discover
from symbolize_app.dump.scan import scan
from symbolize_app.util import limits
from symbolize_app.util.progress import Progress
from tests.support import apps, dumps, profiles, readings
from tests.support.cli import record_of, symbolize
from tests.support.questions import answer, counted, errors
from tests.support.services import DUMPS, SYMBOLS
from tests.support.tools import require

PROFILE = profiles.named_profile({"main;work": 3}).SerializeToString()


def zstd(data):
    return subprocess.run([require("zstd")], input=data, capture_output=True, check=True).stdout


COMPRESSORS = {"gz": gzip.compress, "zst": zstd, "bz2": bz2.compress, "xz": lzma.compress}


def kinds_in(*targets):
    with discover(targets, pytest.fail) as inputs:
        return {file.entry.path: file.kind for file in scan(inputs, Progress())}


def test_every_compression_is_read_and_every_profiles_name_gets_a_row(tmp_path):
    for suffix, compress in COMPRESSORS.items():
        (tmp_path / f"x.pprof.{suffix}").write_bytes(compress(PROFILE))
        (tmp_path / f"server.log.{suffix}").write_bytes(compress(b"started\n" * 1000))
    (tmp_path / "unnamed").write_bytes(bz2.compress(zstd(PROFILE)))
    (tmp_path / "x.pprof.lz4").write_bytes(b"\x04\x22\x4d\x18" + bytes(40))
    rows = {row["path"]: row for row in record_of(tmp_path)["profiles"]}
    assert "lz4 data" in rows.pop("x.pprof.lz4")["reason"]
    assert set(rows) == {"unnamed", *(f"x.pprof.{suffix}" for suffix in COMPRESSORS)}
    assert {
        profiles.read(tmp_path / row["output"]).sample[0].value[0] for row in rows.values()
    } == {3}
    assert len({row["output"] for row in rows.values()}) == len(rows)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_cut_shows_under_every_compression(suffix, tmp_path):
    text = (readings.SAMPLES / "legacy-go-mutex.txt").read_bytes()  # which has no end mark
    (tmp_path / f"mutex.prof.{suffix}").write_bytes(COMPRESSORS[suffix](text)[:-2])
    (row,) = record_of(tmp_path)["profiles"]
    assert (row["status"], row["reason"][:10]) == ("FAILED", "truncated:")


def test_gos_mutex_and_block_profiles_are_told_apart_by_content(tmp_path):
    node = DUMPS["go-hot-mutex"].copy_to(tmp_path) / "nodes/1"
    (node / "mutex.pprof").rename(node / "was-mutex-named-block.pprof")
    (node / "block.pprof").rename(node / "was-block-named-mutex.pprof")
    kinds = kinds_in(node)
    assert kinds["was-mutex-named-block.pprof"] == "mutex"
    assert kinds["was-block-named-mutex.pprof"] == "block"


def test_the_name_decides_only_where_the_content_cannot(tmp_path):
    waits = profiles.named_profile({"main;wait": 1}, ("delay", "nanoseconds"))
    for name in ("mutex", "pod-mutex.block", "unblocked", "locks"):
        profiles.write(tmp_path / f"{name}.pprof", waits)
    (tmp_path / "block-cache.pprof").write_bytes(PROFILE)
    assert kinds_in(tmp_path) == {
        "block-cache.pprof": "heap",
        "locks.pprof": "contention",
        "mutex.pprof": "mutex",
        "pod-mutex.block.pprof": "block",
        "unblocked.pprof": "contention",
    }


def test_mutex_and_block_are_never_added(tmp_path):
    dump = DUMPS["go-hot-mutex"].copy_to(tmp_path)
    (dump / "nodes/2/mutex.pprof").unlink()
    for kind in ("mutex", "block"):
        files = sorted(dump.glob(f"nodes/*/{kind}.pprof"))
        found = answer("top", dump, "--kind", kind, "--sample-type", "delay")
        assert list(counted(found).values()) == [
            file.relative_to(dump).as_posix() for file in files
        ]
        assert found["total"] == sum(readings.totals(profiles.read(file))[1] for file in files)
    either = answer("top", dump, "--kind", "contention")
    assert len({path.rpartition("/")[2] for path in counted(either).values()}) == 1
    rows = record_of(dump / "nodes/1", "--symbols", SYMBOLS)["profiles"]
    assert [row["kind"] for row in rows].count("contention") == 2


def test_leaked_goroutines_are_read_and_never_added_to_the_full_list(tmp_path):
    dump = DUMPS["go-goroutineleak-profile"].copy_to(tmp_path)
    leaked = sum(readings.totals(profiles.read(f))[0] for f in dump.glob("*/*/goroutineleak.pprof"))
    everything = answer("goroutines", dump)
    assert answer("goroutines", dump, "--kind", "goroutineleak")["total"] == leaked > 0
    for file in list(dump.glob("*/*/goroutineleak.pprof")):
        file.rename(tmp_path / f"{file.parent.name}.pprof")
    assert answer("goroutines", dump)["total"] == everything["total"]
    assert answer("goroutines", *tmp_path.glob("*.pprof"))["total"] == leaked


def test_a_profile_that_differs_from_the_manifest_says_so_everywhere(tmp_path):
    text = (readings.SAMPLES / "goroutine-debug2.txt").read_bytes()
    for node in "12":
        (tmp_path / f"dump/nodes/{node}").mkdir(parents=True)
        (tmp_path / f"dump/nodes/{node}/stacks.txt").write_bytes(text)
    dump, words = tmp_path / "dump", "changed since the dump was packed"
    assert symbolize("pack", dump, "--app", apps.app()).returncode == 0
    (dump / "nodes/2/stacks.txt").write_bytes(text[: text.rindex(b"\ngoroutine ")])

    rows = json.loads(symbolize(dump, "--json").stdout)["profiles"]
    assert [words in (row["reason"] or "") for row in rows] == [False, True]
    assert words in (dump / paths.PROFILES / paths.REPORT_NAME).read_text()
    assert [node for node, message in errors(answer("top", dump)) if words in message] == ["2"]
    symbolize("ticket", dump, "-o", tmp_path / "ticket.zip")
    assert words in zipfile.ZipFile(tmp_path / "ticket.zip").read("SUMMARY.md").decode()


def test_only_the_quote_of_a_problem_holds_the_inputs_text(tmp_path):
    (tmp_path / "stacks.txt").write_text(
        "goroutine profile: total 1\n1 @ 0x2\n# labels: {secret\n\n"
    )
    with discover([tmp_path], pytest.fail) as inputs:
        (file,) = scan(inputs, Progress())
    assert "secret" in file.problems[0].quote
    assert "secret" not in str(file.problems[0].details)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("cpu.pprof was not collected: heap profiling is off", "cpu"),
        ("its heap profile was left out of the ticket", "heap"),
        ("no goroutines collected", "goroutine"),
        ("cannot reach it: cpu-1 is not known", None),
    ],
)
def test_the_kind_of_an_old_manifests_error_is_inferred(message, kind):
    row = {"node": "1", "message": message}
    for given, expected in (
        (row, kind),
        ({**row, "kind": "block"}, "block"),
        ({**row, "kind": None}, None),
    ):
        parsed = manifest.parse(json.dumps({"schema": 1, "errors": [given]}).encode())
        assert parsed.errors[0].kind == expected


@pytest.mark.parametrize("is_old", [True, False])
def test_an_error_that_packing_copied_is_reported_once(is_old, tmp_path):
    profiles.write(tmp_path / "nodes/1/heap.pprof", profiles.named_profile({"f": 1}))
    (tmp_path / "nodes/1/cpu.pprof.err.txt").write_text("timed out")
    assert symbolize("pack", tmp_path, "--app", apps.app()).returncode == 0
    error = {"node": "1", "message": "cpu.pprof was not collected: timed out"}
    (packed,) = json.loads((tmp_path / paths.MANIFEST).read_text())["errors"]
    assert packed == {**error, "kind": "cpu", "code": "not-collected"}
    if is_old:
        (tmp_path / paths.MANIFEST).write_text(json.dumps({"schema": 1, "errors": [error]}))
    assert errors(record_of(tmp_path)) == [tuple(error.values())]


def test_a_manifest_of_countless_empty_values_is_not_parsed(tmp_path):
    profiles.write(tmp_path / "profiles/a.pprof", profiles.named_profile({"f": 1}))
    dumps.write_manifest(tmp_path)
    (tmp_path / paths.MANIFEST).write_text(
        '{"schema":1,"x":[' + "{}," * limits.MANIFEST_VALUES + "0]}"
    )
    record = record_of(tmp_path)
    assert (record["exit_code"], "3,000,000 values" in record["stderr"]) == (0, True)
