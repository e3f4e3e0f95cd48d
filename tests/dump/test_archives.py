"""Tars, archives inside others and standard input, under the rules of a zip."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.dump.discover import discover
from symbolize_app.util import limits
from symbolize_app.util.problems import describe
from tests.support import dumps, profiles
from tests.support.cli import PROGRAM, environment, record_of, symbolize
from tests.support.fixtures import binary
from tests.support.questions import answer, errors, totals
from tests.support.tools import require
from tools.fuzz_targets import archives as fuzz_target

HEAP = ("--engine", "builtin", "--symbols", binary("heap").path)


def profile(weight=1):
    return profiles.named_profile({"main;f": weight}).SerializeToString()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files, *others):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        for entry in others:
            archive.addfile(entry)
    return data.getvalue()


def piped(data, *args, cwd):
    command = [*PROGRAM, *map(str, args), "--json"]
    result = subprocess.run(command, input=data, capture_output=True, cwd=cwd, env=environment())
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz"])
def test_a_real_tar_gives_the_result_of_the_zip(suffix, tmp_path):
    require("zstd")
    dump = dumps.sample_dump(tmp_path / "in")
    create = [require("tar"), "-caf", tmp_path / f"a{suffix}", f"./{dumps.TOP}"]
    subprocess.run(create, cwd=dump.parent, check=True)
    from_tar = record_of(tmp_path / f"a{suffix}", *HEAP)
    from_zip = record_of(dumps.zip_of(dump, tmp_path / "b.zip"), *HEAP)
    assert (from_tar["exit_code"], from_tar["profiles"]) == (0, from_zip["profiles"])
    outputs = [dumps.files_under(tmp_path / f"{name}.symbolized") for name in "ab"]
    assert (len(outputs[0]), outputs[0]) == (4, outputs[1])


def test_tar_entries_cannot_lead_outside(tmp_path):
    (tmp_path / "outside.pprof").write_bytes(profile())
    others = []
    for name, kind in (
        ("soft", tarfile.SYMTYPE),
        ("hard", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ):
        others.append(tarfile.TarInfo(f"{name}.pprof"))
        others[-1].type, others[-1].linkname = kind, str(tmp_path / "outside.pprof")
    names = ("../up.pprof", f"{tmp_path}/root.pprof", "C:/drive.pprof", "ok.pprof")
    (tmp_path / "a").mkdir()
    (tmp_path / "a/dump.tar").write_bytes(tarred(dict.fromkeys(names, profile()), *others))
    record = record_of(tmp_path / "a/dump.tar")
    assert sorted(row["status"] for row in record["profiles"]) == ["OK", *["SKIPPED"] * 6]
    written = {"a/dump.symbolized/ok.symbolized.pprof.gz"}
    assert set(dumps.files_under(tmp_path)) == {"outside.pprof", "a/dump.tar", *written}


@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 0)])
@pytest.mark.parametrize("size", [1050, 1600])
def test_a_cut_tar_gives_its_whole_files_and_says_that_it_is_cut(compress, size, tmp_path):
    whole = compress(
        tarred({"a.pprof": profile(1), "b.pprof": profile(2) * 9, "c.pprof": profile(4)})
    )
    (tmp_path / "dump.tar").write_bytes(whole[:size])
    found = answer("top", tmp_path / "dump.tar")
    assert totals(found) == {"a": 1}
    assert any("dump.tar is cut short" in message for _, message in errors(found))


def test_a_tar_whose_checksum_fails_is_not_read(tmp_path):
    whole = gzip.compress(tarred({"a.pprof": profile()}), 0)
    (tmp_path / "dump.tgz").write_bytes(whole[:-8] + bytes(8))
    (row,) = record_of(tmp_path / "dump.tgz")["profiles"]
    assert (row["status"], "damaged" in row["reason"]) == ("FAILED", True)


@pytest.mark.parametrize("outer", ["folder", "zip", "tar"])
def test_an_archive_for_each_node(outer, tmp_path):
    files = {
        "web-1.zip": zipped({"heap.pprof": profile(1)}),
        "web-2.tar.gz": gzip.compress(tarred({"top/heap.pprof": profile(2)})),
        "cut.zip": zipped({"heap.pprof": profile(4)})[:-30],
    }
    dump = tmp_path / ("dump" if outer == "folder" else f"dump.{outer}")
    if outer == "folder":
        dump.mkdir()
        for name, data in files.items():
            (dump / name).write_bytes(data)
    else:
        dump.write_bytes((zipped if outer == "zip" else tarred)(files))
    assert [row["output"] for row in record_of(dump)["profiles"]] == [
        f"web-{number}.symbolized/heap.symbolized.pprof.gz" for number in (1, 2)
    ]
    found = answer("top", dump)
    assert totals(found) == {"web-1": 1, "web-2": 2}
    assert errors(found)[0][1].startswith("cut.zip was not opened: the archive is cut short")


@pytest.mark.parametrize("into", ["", "dump"])
def test_a_zip_beside_its_unzipped_copy_counts_once(into, tmp_path):
    (tmp_path / "dump.zip").write_bytes(
        zipped({"top/a.pprof": profile(1), "top/b.pprof": profile(2)})
    )
    zipfile.ZipFile(tmp_path / "dump.zip").extractall(tmp_path / into)
    assert answer("top", tmp_path)["total"] == 3


def test_a_ticket_left_in_its_dump_adds_nothing(tmp_path):
    (tmp_path / "a.pprof").write_bytes(profile())
    (tmp_path / "cut.pprof").write_bytes(profile()[:-3])
    before = answer("top", tmp_path)
    symbolize("ticket", tmp_path, "-o", tmp_path / "ticket.zip")
    assert (tmp_path / "ticket.zip").exists()
    assert answer("top", tmp_path) == before


def test_an_inner_dumps_manifest_holds_for_its_own_files_only(tmp_path):
    manifest = json.dumps({"schema": 1, "servers": ["http://127.0.0.1:1"]})
    inner = {"profiles/a.pprof": profile(), "profiles/manifest.json": manifest}
    (tmp_path / "theirs.zip").write_bytes(zipped(inner))
    (tmp_path / "b.pprof").write_bytes(profile())
    with discover([tmp_path], pytest.fail) as inputs:
        assert [len(entry.manifest.servers) for entry in inputs.entries] == [0, 1]
        assert inputs.input_files == {tmp_path / "theirs.zip", tmp_path / "b.pprof"}


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("ARCHIVE_DEPTH", 2, "archives inside one another"),
        ("INNER_ARCHIVES", 2, "archives in the dump"),
        ("ARCHIVE_ENTRIES", 3, "entries in"),
        ("ARCHIVE_BYTES", 15_000, "the size of the inner archives"),
        ("DIRECTORY_BYTES", 1000, "the size of the"),
    ],
)
def test_inner_archives_share_the_limits(limit, value, words, tmp_path, monkeypatch):
    leaf = tarred({"a.pprof": profile(), "b.pprof": profile()})
    (tmp_path / "dump.zip").write_bytes(zipped({"x.zip": zipped({"1.tar": leaf, "2.tar": leaf})}))
    monkeypatch.setattr(limits, limit, value)
    with discover([tmp_path / "dump.zip"], pytest.fail) as inputs:
        assert words in describe(inputs.problems[-1])
        assert len(inputs.entries) < 4


def test_a_tar_header_is_not_read_whatever_its_size(tmp_path):
    (tmp_path / "dump.tgz").write_bytes(gzip.compress(tarred({"a" * 2 * limits.MIB: b""})))
    (row,) = record_of(tmp_path / "dump.tgz")["profiles"]
    assert "a tar entry's header is over the limit of 1 MiB" in row["reason"]


def test_a_profile_on_stdin(tmp_path):
    assert piped(gzip.compress(profile(7)), "top", "-", cwd=tmp_path)["total"] == 7
    assert not list(tmp_path.iterdir())
    (row,) = piped(profile(), "-", cwd=tmp_path)["profiles"]
    assert (row["node"], row["output"]) == ("stdin", "stdin.symbolized.pprof.gz")
    assert piped(profile(5), "diff", row["output"], "-", cwd=tmp_path)["change"] == 4


@pytest.mark.parametrize("pack", [zipped, lambda files: bz2.compress(tarred(files))])
def test_a_dump_on_stdin(pack, tmp_path):
    data = pack({"debug/nodes/1/heap.pprof": profile(1), "debug/nodes/2/heap.pprof": profile(2)})
    assert totals(piped(data, "top", "-", cwd=tmp_path)) == {"1": 1, "2": 2}


NAMES = st.text("ab./\\-\u00e9\u65e5", min_size=1, max_size=8).map(lambda name: f"x{name}x.pprof")
PACKERS = [zipped, tarred, *(lambda f, c=c: c.compress(tarred(f)) for c in (gzip, bz2, lzma))]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.dictionaries(NAMES, st.binary(max_size=2000), min_size=1, max_size=4),
    st.sampled_from(PACKERS),
)
def test_every_member_has_its_bytes_or_a_refusal(files, pack):
    members = fuzz_target.members_of(pack(files))
    assert len(members) == len(files)
    for member, content in zip(members, files.values()):
        assert ".." in member.path.split("/") if member.refusal else member.read() == content


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(fuzz_target.seeds()), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=8)
)
def test_a_damaged_archive_gives_members_or_a_message(data, where, removed, inserted):
    at = int(where * len(data))
    fuzz_target.run(data[:at] + inserted + data[at + removed :])
