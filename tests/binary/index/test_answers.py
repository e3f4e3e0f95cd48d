"""An index gives what the builtin engine gives, at every byte of the code."""

import shutil

import pytest

from symbolize_app.binary.calls import LONGEST_CALL, ends_in_call
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.index import writer
from symbolize_app.binary.plt import stub_targets
from symbolize_app.debuginfo.debug_file import DebugFile
from symbolize_app.symbolizer import indexing
from symbolize_app.symbolizer.engines.index import look_up, open_index
from symbolize_app.symbolizer.engines.select import EngineOptions, Engines
from symbolize_app.util.progress import Progress
from tests.support import dwarf, programs
from tests.support.compiled import run
from tests.support.fixtures import SMALL, binary
from tests.support.indexes import altered, code_addresses, index_of, indexed, with_index

INCOMPLETE = ("split", "supplement", "dwz.debug")
COMPLETE = sorted(
    path for path in dwarf.BUILT.glob("*.debug") if not any(s in path.name for s in INCOMPLETE)
)
SHARED = "-O2 -g -fPIC -shared -nostdlib -Wl,--build-id first.cc second.cc -o server"


def by_builtin(path, addresses, supplement=None):
    file = DebugFile(path, Detail.INLINES, supplement=supplement)
    engines = Engines(EngineOptions("builtin"), Progress())
    found = engines.resolve(file, addresses, lambda: dwarf.symbols_of(path), "addresses")
    assert not found.losses
    assert max(len(each.lines) for each in found.frames.values()) > 1
    return found.frames


def assert_same_frames(path, tmp_path, supplement=None, step=1):
    addresses = code_addresses(path)[::step]
    index = open_index(indexed(path, tmp_path / "elsewhere" / "indexed", supplement))
    expected = by_builtin(path, addresses, supplement)
    assert look_up(index, addresses) == expected
    return expected


@pytest.mark.parametrize("path", COMPLETE, ids=lambda path: path.stem)
def test_each_compiler_and_dwarf_version(tmp_path, path):
    assert_same_frames(path, tmp_path)


@pytest.mark.parametrize("name", SMALL)
def test_each_linker(tmp_path, name):
    assert_same_frames(binary(name).debug, tmp_path, step=7 if "rust" in name else 1)


def test_a_supplementary_file_is_folded_in(tmp_path):
    assert_same_frames(dwarf.debug_file("dwz"), tmp_path, dwarf.debug_file("dwz-supplement"))


@pytest.mark.parametrize("compiler", ["g++ -gdwarf-4", "clang++-19 -gdwarf-5"])
def test_a_package_is_folded_in(tmp_path, compiler):
    shutil.copytree(dwarf.SOURCES, tmp_path, dirs_exist_ok=True)
    run(tmp_path, f"{compiler} -gsplit-dwarf {SHARED}")
    run(tmp_path, ["llvm-dwp-19", "-o", "server.dwp", *sorted(tmp_path.glob("*.dwo"))])
    assert_same_frames(tmp_path / "server", tmp_path)


@pytest.mark.parametrize("linker", ["gold", "lld"])
def test_folded_and_discarded_functions(tmp_path, linker):
    twins = "".join(programs.ALLOCATING.format(name, 99) for name in ("left", "right"))
    dead = "".join(programs.ALLOCATING.format(f"dead{n}", n) for n in range(200))
    inlined = "static inline void inner(void) { sink = malloc(7); }\n"
    user = "__attribute__((constructor)) void both(void) { left(1); inner(); right(2); }\n"
    flags = f"-fuse-ld={linker} -ffunction-sections -fno-ipa-icf -Wl,--icf=all,--gc-sections"
    path = programs.server(
        tmp_path / "server", *flags.split(), before=twins + dead + inlined + user
    )
    assert any(each.is_folded for each in assert_same_frames(path, tmp_path).values())


@pytest.mark.parametrize("flags", ["-ldflags=-B 0x0123456789abcdef", "-ldflags=-s -w"])
def test_go_with_and_without_dwarf(tmp_path, flags):
    source = "package main\nfunc main() { println(1) }\n"
    command = ["go", "build", flags, "-o", "server", "main.go"]
    run(tmp_path, command, {"CGO_ENABLED": "0", "GOROOT": ""}, main_go=source)
    assert_same_frames(tmp_path / "server", tmp_path, step=23)


def test_tables_of_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_BLOCK_ROWS", 9)
    monkeypatch.setattr(writer, "_STRING_BLOCK_BYTES", 40)
    assert_same_frames(dwarf.debug_file("rust-4-lto"), tmp_path)


def test_workers_give_the_same_bytes(tmp_path, monkeypatch):
    path = binary("heap").path
    monkeypatch.setattr(indexing, "worker_count", lambda *_: 0)
    alone = index_of(indexed(path, tmp_path / "alone"))
    monkeypatch.setattr(indexing, "worker_count", lambda *_: 3)
    monkeypatch.setattr("symbolize_app.binary.dwarf.batches._BATCH_ADDRESSES", 1)
    assert index_of(indexed(path, tmp_path / "shared")) == alone


def test_display_names_of_another_version_are_made_anew(tmp_path, monkeypatch):
    path = binary("cpp-lld").debug
    with monkeypatch.context() as patch:
        patch.setattr(indexing.demangle, "display_names", lambda ns: dict.fromkeys(ns, "old"))
        current = indexed(path, tmp_path / "current")
    addresses = code_addresses(path)
    stored = look_up(open_index(current), addresses).values()
    assert {line.function.name for each in stored for line in each.lines} == {"old"}
    older = with_index(path, tmp_path / "older", altered(index_of(current), spelling="0.0 full"))
    assert look_up(open_index(older), addresses) == by_builtin(path, addresses)


@pytest.mark.parametrize("name", ["cpp-lld", "cpp-ld", "cpp-aarch64"])
def test_calls_and_stubs_are_those_of_the_code(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writer, "_CODE_BLOCK_BYTES", 64)
    path = binary(name).path
    index = open_index(indexed(path, tmp_path / "indexed"))
    with open_elf(path) as elf:
        (segment,) = elf.layout.code
        text = elf.read(segment.file_offset, segment.file_size)
        addresses = range(segment.elf_address, segment.elf_address + len(text))
        calls = {
            addresses[end - 1]
            for end in range(LONGEST_CALL, len(text) + 1)
            if ends_in_call(elf.layout.machine, text[end - LONGEST_CALL : end])
        }
        targets = stub_targets(elf, addresses)
    assert index.calls_among(addresses) == calls >= set(binary(name).call_sites)
    assert index.stub_targets(addresses) == targets
    assert targets or name == "cpp-aarch64"
