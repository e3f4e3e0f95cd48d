"""The builtin engine against llvm-symbolizer 19, over compilers and kinds of debug file."""

import os
import subprocess

import pytest

from symbolize_app.binary import compression
from symbolize_app.binary.dwarf import batches, functions, sections
from symbolize_app.binary.dwarf.package import has_skeleton_units
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.symbolizer.engines import builtin
from symbolize_app.symbolizer.engines.problems import EngineError
from symbolize_app.util import workers
from symbolize_app.util.problems import describe
from tests.support import dwarf
from tests.support.dwarf import BUILT, debug_file, expected, names_only, resolve
from tests.support.tools import require

SPLIT = ["gcc-4-split", "clang-5-split"]
WHOLE = sorted({path.stem for path in BUILT.glob("*.json")} - set(SPLIT))


def assert_complete(answer, chains):
    assert answer.chains == chains
    assert (answer.detail, answer.loss) == (Detail.INLINES, "")


@pytest.mark.parametrize("name", WHOLE)
def test_every_byte_of_code_has_llvms_chain(name):
    chains = expected(name)
    assert max(map(len, chains.values())) >= 3
    assert_complete(resolve(debug_file(name), chains), chains)


@pytest.mark.parametrize("name", ["gcc-5", "clang-5", "rust-4-lto"])
def test_an_answer_does_not_depend_on_what_else_is_asked(name):
    chains = expected(name)
    for address in list(chains)[::17]:
        assert resolve(debug_file(name), [address]).chains == {address: chains[address]}


@pytest.mark.parametrize("name", ["zlib", "zlib-gnu", "zstd", "no-aranges", "dwz-alone"])
def test_the_way_that_dwarf_is_stored_changes_nothing(name):
    chains = expected("gcc-5")
    assert_complete(resolve(debug_file(name), chains), chains)


@pytest.mark.parametrize("name", ["zlib", "zstd"])
def test_reads_that_span_chunks_and_leave_the_window(name, monkeypatch):
    monkeypatch.setattr(compression, "CHUNK_BYTES", 37)
    monkeypatch.setattr(sections, "_FIRST_WINDOW_BYTES", 1)
    chains = expected("gcc-5")
    assert_complete(resolve(debug_file(name), chains), chains)


@pytest.mark.parametrize("name", ["gcc-5-lto", "clang-5-lto", "rust-4-lto", "rust-5-lto"])
def test_references_that_leave_a_batch_are_followed(name, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1)
    monkeypatch.setattr(batches, "_GROUP_BYTES", 1)
    chains = expected(name)
    assert_complete(resolve(debug_file(name), chains), chains)


def test_rust_functions_are_found_without_a_walk(monkeypatch):
    monkeypatch.delattr(functions, "next_function")
    assert resolve(debug_file("rust-4-lto"), expected("rust-4-lto")).chains == expected(
        "rust-4-lto"
    )


@pytest.mark.parametrize("kept", ["the first unit", "one range of the first unit"])
def test_incomplete_aranges(kept, tmp_path):
    aranges = dwarf.section_bytes(debug_file("gcc-5"), ".debug_aranges")
    del aranges[dwarf.unit_offsets(aranges)[1] :]
    if kept != "the first unit":
        aranges[32:] = bytes(len(aranges) - 32)
    path = dwarf.with_sections(debug_file("gcc-5"), tmp_path / "f", {".debug_aranges": aranges})
    assert_complete(resolve(path, expected("gcc-5")), expected("gcc-5"))


@pytest.mark.parametrize("name", ["gcc-4-gc", "gcc-5-gc", "clang-4-gc", "clang-5-gc"])
def test_discarded_code_names_nothing(name):
    with open_elf(debug_file(name)) as elf:
        text = next(section for section in elf.sections if section.name == ".text")
    outside = [*range(0, text.elf_address, 7), *range(text.elf_address + text.size, 0x2100, 7)]
    assert resolve(debug_file(name), [*outside, 2**64 - 2, 2**64 - 1]).chains == {}


def test_dwz_with_its_supplement():
    chains = expected("gcc-5")
    assert_complete(resolve(debug_file("dwz"), chains, debug_file("dwz-supplement")), chains)


@pytest.mark.parametrize("supplement", [None, BUILT / "gone", BUILT / "gcc-5.json"])
def test_dwz_without_its_supplement_keeps_the_outer_frames(supplement):
    chains = expected("gcc-5")
    answer = resolve(debug_file("dwz"), chains, supplement)
    with open_elf(debug_file("dwz-supplement")) as elf:
        assert elf.build_id in answer.loss
    assert answer.chains != chains
    for address, chain in chains.items():
        kept = answer.chains[address]
        assert kept == chain[-len(kept) :]


@pytest.mark.parametrize("name", SPLIT)
def test_split_dwarf_gives_symbol_names_and_says_what_is_lost(name):
    answer = resolve(debug_file(name), expected(name))
    assert answer.chains == expected(name)
    assert answer.detail is Detail.NAMES
    assert "no .dwp file" in answer.loss


@pytest.mark.parametrize("name", [*SPLIT, "clang-5", "gcc-4"])
def test_skeleton_units_are_noticed(name):
    with open_elf(debug_file(name)) as elf:
        assert has_skeleton_units(elf) == (name in SPLIT)


def test_names_only():
    answer = resolve(debug_file("gcc-5"), expected("gcc-5"), names_only=True)
    assert answer.chains == names_only(expected("gcc-5"))
    assert (answer.detail, answer.loss) == (Detail.NAMES, "")


def test_gnu_debugdata_adds_to_dynsym():
    answer = resolve(BUILT / "gnu-debugdata.so", expected("gcc-5"))
    assert answer.chains == names_only(expected("gcc-5"))


def test_with_dynsym_only_an_address_outside_every_symbol_stays_bare():
    names = names_only(expected("gcc-5"))
    answer = resolve(BUILT / "dynsym.so", range(0x3000))
    exported = {
        "entry",
        "_Z4faili",
        "_Z7observei",
        "_ZN8geometry4areaEi",
        "_ZN8geometry9perimeterEi",
    }
    assert answer.chains == {at: c for at, c in names.items() if c[0].linkage_name in exported}
    assert answer.detail is Detail.NAMES


def test_dwarf_names_functions_where_there_is_no_symbol_table(tmp_path):
    path = dwarf.with_sections(debug_file("clang-5"), tmp_path / "f", {".symtab": b""})
    with_lines = {at: c for at, c in expected("clang-5").items() if any(f.line for f in c)}
    assert_complete(resolve(path, with_lines), with_lines)


@pytest.mark.parametrize("content", [None, b"", b"<html>"])
def test_a_file_that_is_no_elf_file_loses_the_batch(content, tmp_path):
    if content is not None:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(EngineError) as raised:
        resolve(tmp_path / "f", [1])
    assert "cannot be read" in describe(raised.value.problem)
    assert str(tmp_path) not in describe(raised.value.problem)


def test_a_small_file_starts_no_process(monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert resolve(debug_file("gcc-5"), expected("gcc-5")).chains == expected("gcc-5")


@pytest.mark.parametrize(("name", "answers"), [("zstd", "gcc-5"), ("rust-4-lto", "rust-4-lto")])
def test_workers_give_the_same_answer(name, answers, monkeypatch):
    monkeypatch.setattr(builtin, "worker_count", lambda *sizes: 2)
    monkeypatch.setattr(batches, "_BATCH_BYTES", 1)
    monkeypatch.delattr("symbolize_app.binary.dwarf.reader.Batch")  # in this process only
    assert_complete(resolve(debug_file(name), expected(answers)), expected(answers))


def test_where_no_worker_starts_the_answer_is_the_same(monkeypatch):
    monkeypatch.setattr(builtin, "worker_count", lambda *sizes: 2)
    monkeypatch.setattr(workers.sys, "executable", "")
    assert_complete(resolve(debug_file("zstd"), expected("gcc-5")), expected("gcc-5"))


def test_go(tmp_path):
    symbolizer, program = require("llvm-symbolizer-19"), tmp_path / "program"
    build = [require("go"), "build", "-o", program, dwarf.SOURCES / "main.go"]
    subprocess.run(build, check=True, env={**os.environ, "GOOS": "linux", "CGO_ENABLED": "0"})
    with open_elf(program) as elf:
        text, symbols = elf.section(".text"), read_symbols(elf)
    code = range(text.elf_address, text.elf_address + text.size, 211)
    chains = dwarf.llvm_chains(program, filter(symbols.at, code), symbolizer)
    chains = {address: chain for address, chain in chains.items() if chain[0].line}
    assert len(chains) > 1000
    assert_complete(resolve(program, chains), chains)
