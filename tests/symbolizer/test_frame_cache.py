"""Remembered frames: an engine runs only for what is new, or can be had better."""

import json
import re
import shutil
import zipfile

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.symbolizer import build
from symbolize_app.symbolizer.module import Module, Query
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from tests.support import apps, dumps, profiles
from tests.support.cli import record_of, symbolize
from tests.support.fetching import Recorder, answer, cached, scripted_server
from tests.support.fixtures import FIXTURES, binary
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


@pytest.mark.parametrize("lesser", [("--offline",), (*LOCAL, "--quick")], ids=["failed", "quick"])
def test_a_lesser_run_leaves_the_report(lesser, tmp_path):
    dumps.one_pod(tmp_path / "dump")
    symbolize(tmp_path / "dump", *LOCAL)
    before = dumps.files_under(tmp_path / "dump")
    result = symbolize(tmp_path / "dump", *lesser, "--cache", tmp_path / "another cache")
    assert "kept the fuller report" in result.stderr
    assert dumps.files_under(tmp_path / "dump") == before


def damaged_copy(section):
    """The debug file with one section's bytes overwritten, and its headers and build ID intact."""
    data = bytearray(LLD.debug.read_bytes())
    with open_elf(LLD.debug) as elf:
        found = elf.section(section)
    data[found.file_offset + 20 : found.file_offset + found.size] = b"\xff" * (found.size - 20)
    return bytes(data)


def chains_of(file):
    return profiles.chains(profiles.read(dumps.output_of(file)))


RIGHT = [LLD.expected[each] for each in LLD.call_sites]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("section", [".debug_info", ".strtab"])
def test_a_damaged_download_is_fetched_again(tmp_path, section, ranges):
    file = dumps.one_pod(tmp_path)
    with scripted_server() as server:
        server.ranges, options = ranges, ("--server", server.url, "--engine", "builtin")
        server.offer(LLD, debuginfo=damaged_copy(section))
        first = record_of(tmp_path, *options)["binaries"][0]
        assert re.search("damaged|cannot be read", first["reason"])
        # It came the same twice, so for now it is not asked for again.
        assert record_of(tmp_path, *options)["binaries"][0]["bytes_downloaded"] == 0

        for note in cached("offer-*"):  # as ten minutes later
            note.unlink()
        server.offer(LLD, debuginfo=LLD.debug)
        assert record_of(tmp_path, *options)["binaries"][0]["reason"] is None
    assert chains_of(file) == RIGHT and len(cached()) == 1


def test_damage_in_one_reply_is_repaired_in_the_same_run(tmp_path):
    file = dumps.one_pod(tmp_path)
    with scripted_server() as server:
        server.offer(LLD, debuginfo=LLD.debug)
        server.script[1] = answer(200, damaged_copy(".debug_info"))
        record = record_of(tmp_path, "--server", server.url, "--engine", "builtin")
    assert (chains_of(file), record["binaries"][0]["reason"]) == (RIGHT, None)


def test_a_file_that_the_user_names_wins_over_cached_frames(tmp_path):
    file = dumps.one_pod(tmp_path / "dump")
    with scripted_server() as server:  # damage that nothing can detect
        server.offer(LLD, debuginfo=LLD.debug.read_bytes().replace(b"4shop", b"4chop"))
        record_of(tmp_path / "dump", "--server", server.url, "--engine", "builtin")
    assert chains_of(file) != RIGHT
    assert record_of(tmp_path / "dump", *LOCAL)["binaries"][0]["source"] == "--symbols"
    assert chains_of(file) == RIGHT
    assert record_of(tmp_path / "dump", *LOCAL)["stderr"] == ""
    record_of(tmp_path / "dump", "--offline")
    assert chains_of(file) == RIGHT


@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_older_frames_serve_until_the_debug_file_is_at_hand(tmp_path, format_name, monkeypatch):
    stored = shutil.copytree(FIXTURES / "stored" / format_name, tmp_path / "stored")
    rust = binary("rust-lld")
    for each in (stored / "cache").rglob(f"{rust.build_id}/*.elf"):
        each.rename(tmp_path / "debug")
    monkeypatch.setattr(build, "FRAMES_VERSION", build.FRAMES_VERSION + 1)
    with zipfile.ZipFile(stored / "dump.zip") as archive:
        servers = json.loads(archive.read(f"{dumps.TOP}/profiles/manifest.json"))["servers"]
    module = Module("rust-lld", rust.build_id, servers=tuple(servers))

    def engine_runs():
        progress = Recorder()
        options = Options(engine="builtin", cache=stored / "cache", offline=True)
        with Symbolizer(options, progress) as symbolizer:
            frames = symbolizer.symbolize_all([Query(module, rust.call_sites[:20])])[0].frames
        chains = [
            tuple((line.function.system_name, line.function.filename, line.line) for line in lines)
            for lines, _ in frames
        ]
        assert chains == [rust.expected[each] for each in rust.call_sites[:20]]
        return len(progress.steps)

    assert engine_runs() == 0
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "elfutils"))
    (tmp_path / "elfutils" / rust.build_id).mkdir(parents=True)
    (tmp_path / "debug").rename(tmp_path / "elfutils" / rust.build_id / "debuginfo")
    assert [engine_runs(), engine_runs()] == [1, 0]
