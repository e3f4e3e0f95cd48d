"""Which files count, which node each is, and where outputs go."""

import io
import shutil
import zipfile
from pathlib import Path

import pytest

from symbolize_app.dump import paths
from symbolize_app.dump.discover import _uses_of, discover
from symbolize_app.dump.manifest import ListedProfile
from symbolize_app.dump.members import Member, open_zip, part_of
from symbolize_app.profile.formats import HEAD_BYTES
from symbolize_app.util import limits
from symbolize_app.util.problems import describe
from tests.support import apps, dumps, profiles
from tests.support.apps import execute
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import binary

NAMED = profiles.named_profile({"main;work": 3})
HEAP = ("--engine", "builtin", "--symbols", binary("heap").path)


def make(folder, *names):
    return [profiles.write(folder / name, NAMED) for name in names]


def found(*targets):
    with discover(targets, pytest.fail) as inputs:
        return inputs


@pytest.mark.parametrize(
    ("inputs", "stems"),
    [
        (["x.memprof.pprof.gz", "cpu.pprof", "stacks.txt"], ["x.memprof", "cpu", "stacks"]),
        (["a.heap", "a.cpu", "b/a.cpu"], ["a.heap", "a.cpu", "b/a"]),
        (["Heap.pprof", "heap.pprof"], ["Heap.pprof", "heap.pprof.2"]),
        (["heap.0001", "heap", ".pprof"], ["heap.0001", "heap", ".pprof"]),
    ],
)
def test_output_names(inputs, stems):
    assert paths.output_paths(inputs) == [f"{stem}.symbolized.pprof.gz" for stem in stems]


def test_a_named_file_leaves_its_namesakes_output_alone(tmp_path):
    heap, _ = make(tmp_path, "a.heap", "a.cpu")
    assert [entry.output for entry in found(heap).entries] == ["a.heap.symbolized.pprof.gz"]


def test_nodes(tmp_path):
    nodes = {
        "a/cpu.pprof": "a",
        "a/heapprof/memprof.1.pprof": "a",
        "debug/nodes/2/heapprof/memprof.2026-01-02T03_04_05.000.99.pprof": "2",
        "debug/nodes/10/heap.pprof": "10",
        "heap.pprof": "dump",
        "profiles/canary.pb.gz": "canary",
        "profiles/pod-0.cpuprof.pprof.gz": "pod-0",
    }
    make(tmp_path / "dump", *nodes)
    assert [(e.path, e.node) for e in found(tmp_path / "dump").entries] == list(nodes.items())
    assert found(tmp_path / "dump/debug/nodes/10").entries[0].node == "10"


def test_a_quote_that_is_cut_inside_a_character_is_valid_text(tmp_path):
    make(tmp_path, "nodes/1/heap.pprof")
    (tmp_path / "nodes/1/cpu.pprof.err.txt").write_bytes(("x" + "é" * 200).encode())
    assert found(tmp_path).problems[0].quote.endswith("é\ufffd")


def test_a_profile_named_like_a_log_is_no_log(tmp_path):
    make(tmp_path, "mem.out")
    (tmp_path / "nohup.out").write_text("started")
    inputs = found(tmp_path)
    assert [file.path for file in (*inputs.entries, *inputs.logs)] == ["mem.out", "nohup.out"]


def test_a_part_of_a_file_can_be_read_whole():
    file = io.BytesIO(bytes(3 * limits.MIB))
    assert len(part_of(file, 1, 2 * limits.MIB).read()) == 2 * limits.MIB


def test_what_cockroachdb_could_not_collect_is_an_error(tmp_path):
    make(tmp_path, "debug/nodes/1/heap.pprof")
    nodes = tmp_path / "debug" / "nodes"
    (nodes / "1" / "cpu.pprof.err.txt").write_text("context deadline exceeded\nstack...")
    (nodes / "1" / "ranges.json.err.txt").write_text("no profile of ours")
    (nodes / "2.skipped").touch()
    (nodes / "3").mkdir()
    (nodes / "3" / "status.json").write_text("{}")
    inputs = found(tmp_path)
    assert [(problem.node, describe(problem)) for problem in inputs.problems] == [
        ("1", "cpu.pprof was not collected: context deadline exceeded"),
        ("2", "skipped when the dump was taken"),
        ("3", "its folder holds no profile"),
    ]
    assert inputs.report_file == tmp_path / "debug/profiles/symbolize-report.html"


def test_a_log_costs_one_look():
    log = io.BytesIO(b"2026-01-02 INFO started\n" * 100_000)
    log.close = lambda: None
    assert _uses_of(Member("logs/a.log", lambda: log)) == ["log"]
    assert log.tell() <= HEAD_BYTES


def test_an_output_beside_its_input_is_not_read(tmp_path):
    (file,) = make(tmp_path, "heap.pprof")
    first = record_of(tmp_path)
    shutil.copy(tmp_path / "heap.symbolized.pprof.gz", tmp_path / "renamed.pb.gz")
    assert record_of(tmp_path) == first

    record = record_of(file, tmp_path / "heap.symbolized.pprof.gz", tmp_path / "renamed.pb.gz")
    assert [row["status"] for row in record["profiles"]] == ["OK", "SKIPPED"]


def test_a_file_with_an_outputs_name_is_never_overwritten(tmp_path):
    (file,) = make(tmp_path, "saved-by-pprof.symbolized.pprof.gz")
    before = file.read_bytes()
    assert record_of(file)["profiles"][0]["output"] is None
    assert file.read_bytes() == before


def test_a_zip_gets_a_folder_beside_it_and_out_mirrors_it(tmp_path):
    dump_zip = dumps.zip_of(dumps.sample_dump(tmp_path), tmp_path / "my dump: 1.zip")
    before = dump_zip.read_bytes()
    assert symbolize(dump_zip, *HEAP).returncode == 0
    assert symbolize(tmp_path / dumps.TOP, *HEAP, "--out", tmp_path / "out").returncode == 0

    beside = dumps.files_under(tmp_path / "my dump: 1.symbolized")
    assert beside == dumps.files_under(tmp_path / "out")
    assert (len(beside), {Path(file).parent.name for file in beside}) == (5, {"profiles"})
    assert dump_zip.read_bytes() == before
    assert not list((tmp_path / dumps.TOP).rglob("*symbolize*"))


def test_a_bad_path_stops_no_other(tmp_path):
    (good,) = make(tmp_path / "a", "heap.pprof")
    (tmp_path / "cut.zip").write_bytes(
        dumps.zip_of(tmp_path / "a", tmp_path / "z").read_bytes()[:99]
    )
    record = record_of(tmp_path / "cut.zip", tmp_path / "typo.pprof", good)
    assert [row["status"] for row in record["profiles"]] == ["FAILED", "FAILED", "OK"]
    assert "cut short" in record["profiles"][0]["reason"]
    assert "no such file" in record["profiles"][1]["reason"]


def test_too_many_zip_entries(tmp_path, monkeypatch):
    make(tmp_path / "dump", "a.pprof", "b.pprof", "c.pprof")
    monkeypatch.setattr(limits, "ARCHIVE_ENTRIES", 2)
    with pytest.raises(limits.OverLimit, match="entries in the zip is over the limit of 2"):
        open_zip(io.BytesIO(dumps.zip_of(tmp_path / "dump", tmp_path / "dump.zip").read_bytes()))


def test_a_damaged_zip_member_costs_only_itself(tmp_path):
    make(tmp_path / "dump", "a.pprof", "b.pprof")
    dump_zip = dumps.zip_of(tmp_path / "dump", tmp_path / "dump.zip")
    data = bytearray(dump_zip.read_bytes())
    data[60] ^= 0xFF
    dump_zip.write_bytes(data)
    assert [row["status"] for row in record_of(dump_zip)["profiles"]] == ["FAILED", "OK"]


def test_the_profiles_outrank_the_manifest(tmp_path):
    make(tmp_path, "profiles/a.pprof", "profiles/unlisted.pprof")
    listed = [ListedProfile(f"profiles/{n}.pprof", n, "heap", 1, "0" * 64, ()) for n in ("a", "b")]
    dumps.write_manifest(tmp_path, profiles=tuple(listed))
    record = record_of(tmp_path)
    assert [(row["node"], row["status"]) for row in record["profiles"]] == [
        ("a", "OK"),
        ("unlisted", "OK"),
        ("b", "FAILED"),
    ]
    assert "changed since the dump was packed" in record["profiles"][0]["reason"]
    assert record_of(tmp_path / "profiles" / "a.pprof")["exit_code"] == 0


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [(None, "is gone"), ('{"schema": 2}', "schema 2"), ("{", "damaged"), ("[" * 9999, "damaged")],
    ids=["lost", "newer", "cut", "deep"],
)
def test_a_bad_manifest_costs_a_warning(manifest, warning, tmp_path):
    make(tmp_path, "profiles/a.pprof")
    (tmp_path / paths.APP).touch()
    if manifest:
        (tmp_path / paths.MANIFEST).write_text(manifest)
    record = record_of(tmp_path)
    assert record["exit_code"] == 0
    assert warning in record["stderr"]
    assert len(record["errors"]) == bool(manifest)  # it may have named absent nodes


@pytest.mark.parametrize("system", ["macOS", "Windows"])
def test_a_dump_zipped_again_gives_the_same_result(system, tmp_path):
    dump = dumps.sample_dump(tmp_path)
    make(dump, "profiles/at 03:04.pprof")
    assert execute(apps.BASE_PYTHON, apps.app(), "pack", dump).returncode == 0
    original = dumps.zip_of(dump, tmp_path / "original.zip")
    with zipfile.ZipFile(tmp_path / "again.zip", "w") as again:
        for name, data in dumps.files_under(dump).items():
            path = f"{dumps.TOP}/{name}"
            if system == "macOS":
                folder, _, file = path.rpartition("/")
                for litter in (f"__MACOSX/{folder}/._{file}", f"{folder}/._{file}"):
                    again.writestr(litter, b"\0\5\26\7Mac OS X")
            else:
                path = path.replace(":", "_").replace("/", "\\")
            again.writestr(zipfile.ZipInfo(path), data)

    records = [record_of(file, *HEAP) for file in (original, tmp_path / "again.zip")]
    assert [run["exit_code"] for run in records] == [0, 0]
    assert "warning" not in records[1]["stderr"]
    first, second = (dumps.files_under(tmp_path / f"{n}.symbolized") for n in ("original", "again"))
    assert {name.replace(":", "_"): data for name, data in first.items()} == {
        name.replace(":", "_"): data for name, data in second.items()
    }


@pytest.mark.parametrize("is_zipped", [False, True])
def test_customer_data_is_never_opened(is_zipped, tmp_path):
    dump = tmp_path / "dump"
    make(dump, "nodes/secrets/heap.pprof", "secrets/ns/heap.pprof", "a/configmaps/heap.pprof")
    (dump / "system_catalog").mkdir()
    (dump / "system_catalog/rows.log").write_text("panic: a customer's row\n")
    (dump / "system_catalog/rows.zip").write_bytes(b"PK\3\4 cut")
    inputs = found(dumps.zip_of(dump, tmp_path / "dump.zip") if is_zipped else dump)
    assert [entry.path for entry in inputs.entries] == ["nodes/secrets/heap.pprof"]
    assert (inputs.logs, inputs.problems) == ([], [])
