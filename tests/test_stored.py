"""What a released version stored opens, whole, in this one. See fixtures/store.py."""

import json
import shutil
import zipfile

import pytest

from symbolize_app.dump import manifest, paths
from tests.support import dumps, profiles
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import FIXTURES


@pytest.fixture(params=["format-1", "format-2"])
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / "stored" / request.param, tmp_path / "stored")


def assert_holds(new, old):
    """Fields may be added, never removed or changed."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value)
    elif isinstance(old, list):
        assert len(new) == len(old)
        for item, value in zip(new, old):
            assert_holds(item, value)
    else:
        assert new == old


def test_the_manifest_loses_nothing(stored):
    with zipfile.ZipFile(stored / "dump.zip") as archive:
        data = archive.read(f"{dumps.TOP}/{paths.MANIFEST}")
    old = json.loads(data)
    del old["version"], old["schema"]
    assert_holds(json.loads(manifest.parse(data).to_bytes()), old)


def test_the_dump_and_the_cache_give_the_same_record_and_frames(stored):
    record = record_of(
        stored / "dump.zip", "--offline", "--cache", stored / "cache", "--engine=builtin"
    )
    old = json.loads((stored / "run.json").read_text())
    for row in old["profiles"] + old["binaries"]:
        del row["reason"]  # its wording is not promised
    for row in old["binaries"]:
        row["bytes_downloaded"] = 0
    assert_holds(record, old)
    for row in filter(lambda row: row["output"], old["profiles"]):
        folders = (stored / "dump.symbolized", stored / "outputs")
        now, then = (profiles.chains(profiles.read(folder / row["output"])) for folder in folders)
        assert now == then


def test_outputs_are_still_known_as_ours_and_read(stored):
    before = dumps.files_under(stored / "outputs")
    assert record_of(stored / "outputs")["exit_code"] == 0
    assert dumps.files_under(stored / "outputs") == before
    assert "shop::step" in symbolize("top", stored / "outputs").stdout


@pytest.mark.parametrize("version", ["format-1", "format-2", "stamp-1"])
def test_outputs_still_name_their_inputs_without_debug_info(version, tmp_path):
    stored = shutil.copytree(FIXTURES / "stored" / version, tmp_path / "stored")
    dump = dump_with_outputs(stored)
    assert "<program::Cart as program::Priced>::total" in symbolize("top", dump, "--offline").stdout
    symbolize(dump, "--offline")
    assert (dump / "profiles/rust-lld.memprof.symbolized.pprof.gz").exists()


def dump_with_outputs(stored):
    shutil.unpack_archive(stored / "dump.zip", stored)
    return shutil.copytree(stored / "outputs", stored / dumps.TOP, dirs_exist_ok=True)


def test_stamps_say_which_outputs_and_report_are_current(tmp_path):
    dump = dump_with_outputs(shutil.copytree(FIXTURES / "stored/stamp-1", tmp_path / "stored"))
    before = dumps.files_under(dump)
    assert "kept the fuller report" in symbolize(dump, "--offline").stderr
    assert dumps.files_under(dump) == before

    dumps.one_pod(dump, "rust-lld", "rust-lld")
    symbolize(dump, "--offline")
    assert sorted(file.name for file in dump.rglob("*.stale")) == [
        "rust-lld.memprof.symbolized.pprof.gz.stale",
        "symbolize-report.html.stale",
    ]


def test_the_cache_can_be_listed_and_cleared(stored):
    build_ids = [
        row["build_id"] for row in json.loads((stored / "run.json").read_text())["binaries"]
    ]
    listing = symbolize("cache", "list", "--json", "--cache", stored / "cache").stdout
    assert [build_id in listing for build_id in build_ids] == [True, True]
    assert symbolize("cache", "clear", "--cache", stored / "cache").returncode == 0
    assert not any(path.stat().st_size for path in (stored / "cache").rglob("*") if path.is_file())
