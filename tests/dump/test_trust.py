"""A dump is data: it chooses no command, no file to read and no place to write."""

import json
import os
import shutil
import stat
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.dump import manifest
from symbolize_app.dump.manifest import (
    BadManifest,
    ListedBinary,
    ListedError,
    ListedProfile,
    Manifest,
)
from symbolize_app.profile.model import Strings
from symbolize_app.util.urls import is_shareable_server
from tests.support import apps, dumps, profiles
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import binary
from tests.support.servers import debuginfod

LLD = binary("cpp-lld")
NAMED = profiles.named_profile({"main;work": 3})
FULL = Manifest(
    ("https://debuginfo.example.com",),
    (ListedProfile("profiles/a.pprof", "a", "heap", 1, "0" * 64, (LLD.build_id,), "cut"),),
    (ListedBinary(LLD.build_id, "/bin/a", "a/b/c/d", LLD.layout, matched_by_path=True),),
    (ListedError("b", "connection refused"),),
)


def test_zip_entries_cannot_lead_outside(tmp_path):
    data = profiles.write(tmp_path / "outside.pprof", NAMED).read_bytes()
    (tmp_path / "a" / "b").mkdir(parents=True)
    link = zipfile.ZipInfo("link.pprof")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(tmp_path / "a/b/dump.zip", "w") as archive:
        for name in ("../up.pprof", "x\\..\\..\\up.pprof", f"{tmp_path}/root.pprof", "ok.pprof"):
            archive.writestr(zipfile.ZipInfo(name), data)
        archive.writestr(link, str(tmp_path / "outside.pprof"))

    result = symbolize(tmp_path / "a/b/dump.zip", "--json")
    statuses = sorted(row["status"] for row in json.loads(result.stdout)["profiles"])
    assert statuses == ["OK", *["SKIPPED"] * 4]
    assert set(dumps.files_under(tmp_path)) == {
        "outside.pprof",
        "a/b/dump.zip",
        "a/b/dump.symbolized/ok.symbolized.pprof.gz",
        "a/b/dump.symbolized/symbolize-report.html",
    }


def test_a_doubled_slash_under_the_top_folder_is_not_absolute(tmp_path):
    with zipfile.ZipFile(tmp_path / "dump.zip", "w") as archive:
        for name in ("top/profiles/a.pprof", f"top/{tmp_path}/outside/x.pprof"):
            archive.writestr(zipfile.ZipInfo(name), NAMED.SerializeToString())
    assert record_of(tmp_path / "dump.zip")["exit_code"] == 0
    assert sorted(file.name for file in tmp_path.iterdir()) == ["dump.symbolized", "dump.zip"]


def test_a_dump_unzipped_inside_another_takes_nothing_from_it(tmp_path):
    dumps.one_pod(tmp_path / "acme")
    (tmp_path / "profiles").mkdir()
    dumps.write_manifest(tmp_path, servers=("http://127.0.0.1:1",))
    record = record_of(tmp_path / "acme")
    assert (record["profiles"][0]["path"], record["stderr"]) == (
        "profiles/pod-0.memprof.pprof.gz",
        "",
    )


def test_links_in_a_folder_are_neither_read_nor_written_through(tmp_path):
    outside, dump = tmp_path / "outside", tmp_path / "dump"
    secret = profiles.write(outside / "secret.pprof", NAMED)
    profiles.write(dump / "nodes/1/heap.pprof", NAMED)
    (dump / "nodes/1/heap.symbolized.pprof.gz").symlink_to(secret)
    (dump / "nodes/1/cpu.pprof").symlink_to(secret)
    os.mkfifo(dump / "nodes/1/block.pprof")
    (dump / "profiles").symlink_to(outside)
    before = dumps.files_under(outside)

    rows = json.loads(symbolize(dump, "--json").stdout)["profiles"]
    assert [row["status"] for row in rows] == ["SKIPPED", "SKIPPED", "OK"]
    packing = apps.execute(apps.BASE_PYTHON, apps.app(), "pack", dump)
    assert (packing.returncode, "symbolic link" in packing.stderr) == (1, True)
    assert dumps.files_under(outside) == before


def test_no_path_in_a_profile_or_manifest_is_opened(tmp_path):
    profile = profiles.bare_profile(LLD)
    for mapping in profile.mapping:
        mapping.filename = Strings(profile).index(str(LLD.path))
    profiles.write(tmp_path / "dump/profiles/heap.pprof", profile)
    outside = profiles.write(tmp_path / "outside.pprof", NAMED)
    dumps.write_manifest(
        tmp_path / "dump",
        servers=(dumps.server_folder(tmp_path / "server", LLD.build_id, debuginfo=LLD.debug),),
        profiles=(ListedProfile("../outside.pprof", "x", "heap", 1, "0", ()),),
        binaries=(ListedBinary(LLD.build_id, str(LLD.path)),),
    )
    record = record_of(tmp_path / "dump")
    assert [row["status"] for row in record["profiles"]] == ["FAILED", "FAILED"]
    assert "not plain http or https" in record["stderr"]
    assert not outside.with_name("outside.symbolized.pprof.gz").exists()


def test_one_dumps_server_names_nothing_for_another(tmp_path):
    (tmp_path / "served").mkdir()
    shutil.copy(LLD.debug, tmp_path / "served")
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    for dump in (theirs, ours):
        dumps.one_pod(dump)
    with debuginfod(tmp_path / "served") as url:
        dumps.write_manifest(theirs, servers=(url,))
        together = record_of(theirs, ours, "--engine", "builtin")
    assert [row["status"] for row in together["profiles"]] == ["OK", "FAILED"]
    assert together["stderr"].index(f"{url}, which the dump names") < together["stderr"].index(
        "fetch"
    )
    assert record_of(ours)["profiles"][0]["status"] == "FAILED"
    assert record_of(theirs, "--offline")["profiles"][0]["status"] == "OK"


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc",
        "s3://bucket",
        "https://user:secret@example.com",
        "http://a/?token=x",
        "http://[",
    ],
)
def test_servers_that_a_dump_may_not_name(url):
    assert not is_shareable_server(url)


def test_a_manifest_reads_back():
    assert manifest.parse(FULL.to_bytes()) == FULL


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data())
def test_any_field_of_a_manifest_may_hold_anything(data):
    document = holder = json.loads(FULL.to_bytes())
    while True:
        key = data.draw(
            st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
        )
        if not (holder[key] and isinstance(holder[key], (dict, list)) and data.draw(st.booleans())):
            break
        holder = holder[key]
    holder[key] = data.draw(VALUES)
    try:
        parsed = manifest.parse(json.dumps(document).encode())
    except BadManifest as error:
        assert str(error).startswith("it ")
    else:
        assert manifest.parse(parsed.to_bytes()).profiles == parsed.profiles
