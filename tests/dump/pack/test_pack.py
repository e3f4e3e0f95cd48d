"""Packing adds three files and changes nothing else."""

import hashlib
import json
import os
import shutil
import struct
import sys
import zipfile
from pathlib import Path

import pytest

from symbolize_app.dump import paths
from symbolize_app.dump.manifest import ListedError
from symbolize_app.dump.pack.pack import Packing, pack_dump
from symbolize_app.util.problems import SymbolizeError, UsageError
from symbolize_app.util.progress import Progress
from tests.support import apps, dumps, profiles
from tests.support.apps import execute
from tests.support.cli import record_of, symbolize
from tests.support.fetching import Recorder
from tests.support.fixtures import binary
from tests.support.tools import ROOT, require

ADDED = [paths.MANIFEST, paths.APP, paths.README]
LLD = binary("cpp-lld")


def pack(dump, **options):
    return pack_dump(dump, Packing(app=apps.app(), **options), Progress())


def entries(dump_zip):
    with zipfile.ZipFile(dump_zip) as archive:
        return {
            i.filename: (
                archive.read(i),
                i.external_attr,
                i.date_time,
                i.flag_bits,
                i.compress_size,
            )
            for i in archive.infolist()
        }


def test_a_folder(tmp_path):
    dump = dumps.sample_dump(tmp_path)
    (dump / "profiles/cut.memprof.pprof.gz").write_bytes(dumps.one_pod(dump).read_bytes()[:200])
    before = dumps.files_under(dump)
    apps.app()
    result = execute(sys.executable, ROOT / "build.py", tmp_path, "--server", "https://example.com")

    assert (result.returncode, "cut.memprof.pprof.gz" in result.stderr) == (0, True)
    after = dumps.files_under(dump)
    assert after == {**before, **{path: after[path] for path in ADDED}}
    assert (dump / paths.APP).stat().st_mode & 0o777 == 0o755
    assert hashlib.sha256(after[paths.APP]).hexdigest().encode() in after[paths.README]
    manifest = json.loads(after[paths.MANIFEST])
    assert (manifest["schema"], manifest["servers"]) == (1, ["https://example.com"])
    *_, cut, pod = manifest["profiles"]
    assert cut["error"]
    assert pod == {
        "path": "profiles/pod-0.memprof.pprof.gz",
        "node": "pod-0",
        "kind": "heap",
        "size": len(before[pod["path"]]),
        "sha256": hashlib.sha256(before[pod["path"]]).hexdigest(),
        "build_ids": [LLD.build_id],
        "error": None,
    }


# Debian's zip 3.0-13 refuses to store a link (-y) with data descriptors (-fd).
@pytest.mark.parametrize("zip_options", ["-ry", "-ryD", "-ry -fz", "-r -fd", "-ry -0"])
def test_a_zip_keeps_every_other_entry(zip_options, tmp_path):
    dump = dumps.sample_dump(tmp_path / "in")
    (dump / "run.sh").write_text("#!/bin/sh\n")
    (dump / "run.sh").chmod(0o750)
    (dump / "données.txt").write_text("é")
    (dump / "link").symlink_to("run.sh")
    dump_zip = tmp_path / "dump.zip"
    command = (require("zip"), "-q", *zip_options.split(), dump_zip, dumps.TOP)
    execute(*command, cwd=dump.parent, check=True)
    dump_zip.chmod(0o640)
    before = entries(dump_zip)

    pack(dump_zip)
    once, after = dump_zip.read_bytes(), entries(dump_zip)
    assert list(after) == [*before, *(f"{dumps.TOP}/{path}" for path in ADDED)]
    assert {name: after[name] for name in before} == before
    assert dump_zip.stat().st_mode & 0o777 == 0o640
    assert execute(require("unzip"), "-q", dump_zip, "-d", tmp_path / "out").returncode == 0
    assert os.access(tmp_path / "out" / dumps.TOP / paths.APP, os.X_OK)
    assert (tmp_path / "out" / dumps.TOP / "données.txt").read_text() == "é"

    pack(dump_zip)
    assert dump_zip.read_bytes() == once


def test_zip64_sizes_offsets_and_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)  # as if the files were gigabytes
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 3)
    dump = dumps.sample_dump(tmp_path)
    pack(dump)  # so that ours lie before other entries, whose offsets must move
    dump_zip = dumps.zip_of(dump, tmp_path / "dump.zip")
    before = entries(dump_zip)

    pack(dump_zip)
    assert struct.pack("<4sQ", b"PK\6\6", 44) in dump_zip.read_bytes()[-200:]
    assert {n: e[0] for n, e in entries(dump_zip).items()} == {n: e[0] for n, e in before.items()}
    assert execute(require("unzip"), "-tq", dump_zip).returncode == 0


@pytest.mark.parametrize(
    ("files", "top"),
    [
        (["debug/nodes/1/heap.pprof"], "debug/"),
        (["nodes/1/heap.pprof"], ""),
        (["profiles/a.pprof"], ""),
        (["a.pprof", "logs/b.pprof"], ""),
        (["top/profiles/a.pprof", "beside.pprof"], "top/"),
    ],
)
def test_where_the_profiles_folder_goes(files, top, tmp_path):
    with zipfile.ZipFile(tmp_path / "dump.zip", "w") as archive:
        for name in files:
            archive.writestr(name, profiles.named_profile({"main": 1}).SerializeToString())
    packed = pack(tmp_path / "dump.zip")
    assert (packed.app, len(packed.manifest.profiles)) == (top + paths.APP, len(files))
    assert record_of(tmp_path / "dump.zip")["exit_code"] == 0


@pytest.mark.parametrize("source", ["folder", "zip"])
@pytest.mark.parametrize("out", ["packed.zip", "packed"])
def test_out_leaves_the_dump_alone(source, out, tmp_path):
    dump = dumps.sample_dump(tmp_path / "in")
    if source == "zip":
        dump = dumps.zip_of(dump, tmp_path / "in" / "dump.zip")
    before = dumps.files_under(tmp_path / "in")
    packed = pack(dump, out=tmp_path / out)
    assert dumps.files_under(tmp_path / "in") == before
    written = tmp_path / out
    inside = entries(written) if written.is_file() else dumps.files_under(written)
    assert (packed.app in inside, len(inside)) == (True, 9)


def test_packing_again_loses_no_fact(tmp_path):
    dumps.one_pod(tmp_path, form="real", build_id="")
    errors = [ListedError("pod-1", "connection refused")]
    first = pack(tmp_path, servers=["https://example.com"], binaries=[LLD.path], errors=errors)
    assert pack(tmp_path).manifest == first.manifest


def test_files_of_those_names_that_are_not_ours_survive(tmp_path):
    dumps.one_pod(tmp_path)
    (tmp_path / paths.README).write_text("ours alone")
    (tmp_path / paths.MANIFEST).write_text('{"taken": "today"}')
    with pytest.raises(SymbolizeError, match="would overwrite"):
        pack(tmp_path)
    (tmp_path / paths.MANIFEST).unlink()
    pack(tmp_path)
    assert (tmp_path / paths.README).read_text() == "ours alone"


def test_a_password_never_goes_into_a_dump(tmp_path):
    with pytest.raises(UsageError, match="without credentials") as refusal:
        pack(tmp_path, servers=["https://user:secret@example.com"])
    assert "secret" not in str(refusal.value)


def test_a_zip_that_cannot_be_read_is_not_called_something_else(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "dump.zip").touch()
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(UsageError, match="cannot be read: permission denied"):
        pack_dump(tmp_path / "dump.zip", Packing(), Progress())


def test_a_missing_build_id_is_reported_although_another_profile_has_one(tmp_path):
    dumps.one_pod(tmp_path, pod="with")
    dumps.one_pod(tmp_path, pod="without", build_id="")
    for binaries, count in (([], 1), ([LLD.path], 0), ([], 0)):  # the manifest keeps the match
        progress = Recorder()
        pack_dump(tmp_path, Packing(app=apps.app(), binaries=binaries), progress)
        assert sum("no build ID for cpp-lld" in str(text) for text in progress.warnings) == count


def test_a_sysroot_supplies_the_build_id_and_the_headers(tmp_path):
    file = dumps.one_pod(tmp_path / "dump", form="real", build_id="")
    (tmp_path / "root/usr/local/bin").mkdir(parents=True)
    shutil.copy(LLD.stripped, tmp_path / "root/usr/local/bin/cpp-lld")
    listed, _ = pack(tmp_path / "dump", sysroot=tmp_path / "root").manifest.binaries
    assert (listed.build_id, listed.layout) == (LLD.build_id, LLD.layout)

    url = dumps.server_folder(tmp_path / "server", LLD.build_id, debuginfo=LLD.debug)
    record = record_of(tmp_path / "dump", "--server", url, "--engine", "builtin")
    assert "when the dump was packed" in record["binaries"][0]["reason"]
    chains = profiles.chains(profiles.read(dumps.output_of(file)))
    assert chains[:-1] == [LLD.expected[address] for address in LLD.call_sites]


def test_a_match_by_path_does_not_hold_for_a_replaced_profile(tmp_path):
    file = dumps.one_pod(tmp_path, build_id="")
    pack(tmp_path, binaries=[LLD.path])
    dumps.one_pod(tmp_path, build_id="", addresses=binary("cpp-ld").call_sites)
    url = dumps.server_folder(tmp_path / "server", LLD.build_id, debuginfo=LLD.debug)
    assert record_of(file, "--server", url)["profiles"][0]["status"] == "FAILED"


def test_a_link_out_of_the_sysroot_is_not_this_machines_file(tmp_path):
    dumps.one_pod(tmp_path / "dump", form="real", build_id="")
    (tmp_path / "root/usr/local/bin").mkdir(parents=True)
    (tmp_path / "root/usr/local/bin/cpp-lld").symlink_to(LLD.path)
    assert pack(tmp_path / "dump", sysroot=tmp_path / "root").manifest.binaries[0].build_id is None


def test_a_name_never_outranks_a_build_id(tmp_path):
    dumps.one_pod(tmp_path / "dump", form="real")
    other = shutil.copy(binary("cpp-ld").path, tmp_path / "cpp-lld")
    (listed,) = pack(tmp_path / "dump", binaries=[other]).manifest.binaries
    assert (listed.build_id, listed.layout) == (LLD.build_id, None)


def test_a_go_id_is_matched_against_the_binarys_note(tmp_path):
    (tmp_path / "main.go").write_text("package main\n\nfunc main() {}\n")
    program = tmp_path / "renamed"
    assert execute(require("go"), "build", "-o", program, "main.go", cwd=tmp_path).returncode == 0
    go_id = execute("go", "tool", "buildid", program).stdout.strip()
    symbols = execute("go", "tool", "nm", program).stdout.splitlines()
    address = int(next(row for row in symbols if row.endswith(" main.main")).split()[0], 16)
    for pod, spelling in {"a": go_id, "b": go_id.encode().hex(), "other": "a/b/c/d"}.items():
        dumps.one_pod(tmp_path / "dump", pod=pod, addresses=[address], build_id=spelling)

    def assert_named(*options):
        record = record_of(tmp_path / "dump", "--engine", "builtin", *options)
        assert [row["status"] for row in record["profiles"]] == ["OK", "OK", "FAILED"]
        output = profiles.read(tmp_path / "dump" / record["profiles"][1]["output"])
        assert profiles.chains(output)[0][0].linkage_name == "main.main"

    assert_named("--symbols", program)
    build_id = pack(tmp_path / "dump", binaries=[program]).manifest.binaries[0].build_id
    url = dumps.server_folder(tmp_path / "server", build_id, debuginfo=program)
    assert_named("--server", url, "--cache", tmp_path / "new cache")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse names that are not UTF-8")
def test_names_in_latin_1_keep_their_bytes(tmp_path):
    top, name = os.fsdecode(b"d\xe9p\xf4t"), os.fsdecode(b"caf\xe9.pprof")
    profiles.write(tmp_path / top / name, profiles.named_profile({"main": 1}))
    (tmp_path / top / "link").symlink_to(name)
    result = symbolize("pack", tmp_path / top, "-o", tmp_path / "x.zip", "--app", apps.app())
    assert result.returncode == 0
    stored = [path.encode("cp437") for path in entries(tmp_path / "x.zip")]
    assert stored == [os.fsencode(f"{top}/{path}") for path in (name, "link", *ADDED)]
    (row,) = record_of(tmp_path / "x.zip")["profiles"]
    assert (row["status"], row["reason"]) == ("OK", None)


def test_a_japanese_member_in_a_locale_that_cannot_spell_it(tmp_path):
    profiles.write(tmp_path / "障害/ヒープ.pprof", profiles.named_profile({"main": 1}))
    dump_zip = dumps.zip_of(tmp_path / "障害", tmp_path / "x.zip")
    narrow = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in (["pack", dump_zip, "--app", apps.app()], [dump_zip], ["ticket", dump_zip]):
        assert symbolize(*command, cwd=tmp_path, env=narrow).returncode == 0
    assert (tmp_path / "x.symbolized/ヒープ.symbolized.pprof.gz").exists()


@pytest.mark.parametrize("out", ["x.zip", "copy"])
def test_the_next_pack_removes_what_a_killed_one_left(out, tmp_path):
    dump = dumps.sample_dump(tmp_path / "in")
    arguments = ("pack", dump, "-o", tmp_path / out, "--app", apps.app())
    killed_at_sync = (
        "import os, runpy; os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "runpy.run_module('symbolize_app', run_name='__main__')"
    )
    assert execute(sys.executable, "-c", killed_at_sync, *arguments, cwd=ROOT).returncode == -9
    assert any(file.is_dir() for file in tmp_path.glob(".*"))
    assert symbolize(*arguments).returncode == 0
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(["in", out])
