"""Remembered frames: an engine runs only for what is new, or can be had better."""

import shutil

import pytest

from tests.support import apps, dumps, profiles
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import binary
from tests.support.tools import path_with, require

LLD = binary("cpp-lld")
LOCAL = ("--symbols", LLD.debug, "--engine", "builtin")


def how(record):
    return record["binaries"][0]["engine"], record["binaries"][0]["detail"]


def test_only_new_addresses_are_resolved(tmp_path):
    dumps.one_pod(tmp_path / "first", addresses=LLD.call_sites[:20])
    file = dumps.one_pod(tmp_path / "next", addresses=LLD.call_sites[:25], form="real")
    assert "resolving 20 addresses" in record_of(tmp_path / "first", *LOCAL)["stderr"]
    assert "resolving 5 addresses" in record_of(tmp_path / "next", *LOCAL)["stderr"]
    cold = dumps.output_of(file).read_bytes()

    dumps.output_of(file).unlink()
    warm = record_of(tmp_path / "next", "--offline")  # no debug file at all
    assert (warm["exit_code"], warm["stderr"], how(warm)) == (0, "", ("builtin", "inlines"))
    assert dumps.output_of(file).read_bytes() == cold


def test_an_explicit_engine_is_honoured(tmp_path):
    environment = {"PATH": path_with(tmp_path / "bin", **apps.tools_for("pprof"))}
    dumps.one_pod(tmp_path)
    record_of(tmp_path, *LOCAL)
    assert how(record_of(tmp_path, *LOCAL[:2], env=environment))[0] == "builtin"
    assert how(record_of(tmp_path, *LOCAL[:2], "--engine=pprof", env=environment))[0] == "pprof"


def test_a_full_run_upgrades_a_quick_one_and_never_the_reverse(tmp_path):
    file = dumps.one_pod(tmp_path)
    assert how(record_of(tmp_path, *LOCAL, "--quick")) == ("builtin", "names")
    quick = profiles.chains(profiles.read(dumps.output_of(file)))
    assert [chain[0].linkage_name for chain in quick] == [
        LLD.expected[each][-1].linkage_name for each in LLD.call_sites
    ]
    assert how(record_of(tmp_path, *LOCAL)) == ("builtin", "inlines")
    full = dumps.output_of(file).read_bytes()

    record = record_of(tmp_path, *LOCAL, "--quick", "--cache", tmp_path / "another cache")
    assert dumps.output_of(file).read_bytes() == full
    assert "kept the output of an earlier run" in record["profiles"][0]["reason"]


def test_quick_replaces_the_output_of_another_input(tmp_path):
    dumps.one_pod(tmp_path)
    record_of(tmp_path, *LOCAL)
    file = dumps.one_pod(tmp_path, addresses=LLD.call_sites[:3])
    record_of(tmp_path, *LOCAL, "--quick", "--cache", tmp_path / "another cache")
    assert len(profiles.read(dumps.output_of(file)).sample) == 3


def test_a_lesser_answer_serves_until_a_better_file_comes(tmp_path):
    dumps.one_pod(tmp_path)
    record_of(tmp_path, *LOCAL, "--quick")
    record = record_of(tmp_path, "--offline")
    assert (record["exit_code"], how(record)) == (0, ("builtin", "names"))
    assert "--symbols" in record["binaries"][0]["reason"]


def test_a_miss_in_a_stripped_file_is_tried_again_in_a_full_symbol_table(tmp_path):
    dumps.one_pod(tmp_path / "dump")
    exports = tmp_path / "exports"
    keep = ("--strip-all", "--keep-symbol=main")
    apps.execute(require("objcopy"), *keep, LLD.path, exports)
    first = record_of(tmp_path / "dump", "--symbols", exports, "--quick")
    assert first["profiles"][0]["status"] == "PARTIAL"
    assert record_of(tmp_path / "dump", *LOCAL, "--quick")["profiles"][0]["status"] == "OK"


def test_damaged_frames_are_resolved_again(tmp_path, private_home):
    file = dumps.one_pod(tmp_path)
    record_of(tmp_path, *LOCAL)
    right = dumps.output_of(file).read_bytes()
    (note,) = private_home.rglob("frames-*.note")
    note.write_bytes(note.read_bytes().replace(b"shop", b"chop"))

    assert "resolving" in record_of(tmp_path, *LOCAL)["stderr"]
    assert dumps.output_of(file).read_bytes() == right


@pytest.mark.parametrize("form", ["real", "A", "D"])
@pytest.mark.parametrize("other", ["heap", "cpp-ld", "rust-lld"])
def test_a_namesake_of_another_build_is_refused(form, other, tmp_path):
    dumps.one_pod(tmp_path / "dump", form=form, build_id="")
    namesake = shutil.copy(binary(other).path, tmp_path / "cpp-lld")
    record = record_of(tmp_path / "dump", "--symbols", namesake, "--engine", "builtin")
    assert record["profiles"][0]["status"] == "FAILED"
    assert "another build" in record["profiles"][0]["reason"]


def test_an_earlier_output_with_other_names_is_not_kept(tmp_path):
    file = dumps.one_pod(tmp_path)
    record_of(tmp_path, *LOCAL)
    wrong = profiles.read(dumps.output_of(file))
    wrong.string_table[wrong.function[-1].system_name] = b"another_builds_function"
    wrong.function[0].system_name = wrong.function[-1].system_name
    profiles.write(dumps.output_of(file), wrong)
    record_of(tmp_path, *LOCAL, "--quick", "--cache", tmp_path / "another cache")
    assert b"another_builds_function" not in profiles.read(dumps.output_of(file)).string_table


@pytest.mark.parametrize("lesser", [("--offline",), (*LOCAL, "--quick")], ids=["failed", "quick"])
def test_a_lesser_run_leaves_the_report(lesser, tmp_path):
    dumps.one_pod(tmp_path / "dump")
    symbolize(tmp_path / "dump", *LOCAL)
    before = dumps.files_under(tmp_path / "dump")
    result = symbolize(tmp_path / "dump", *lesser, "--cache", tmp_path / "another cache")
    assert "kept the report" in result.stderr
    assert dumps.files_under(tmp_path / "dump") == before
