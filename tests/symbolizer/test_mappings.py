"""Mappings and addresses that are not as the linker left them."""

import re

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.symbolizer.module import Module, join_pieces
from tests.support import dumps
from tests.support.fetching import scripted_server
from tests.support.programs import (
    debug_copy,
    functions,
    heap_profile,
    mapped_profile,
    server,
    steps,
    stripped_copy,
    tool,
)

PAGE = 0x1000
SHOW_MAPS = """#include <stdio.h>
__attribute__((destructor)) static void show_maps(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(maps)) != EOF;) putchar(c);
}"""
MOVE_CODE = """#include <string.h>
#include <sys/mman.h>
__attribute__((constructor)) static void move_code(void) {
  void *page = (void *)((unsigned long)%s & -4096ul);
  void *copy = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memcpy(copy, page, 4096), 4096, PROT_READ | PROT_EXEC);
  mremap(copy, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, page);
}"""


def code_mapping(path, bias=0):
    """As the kernel maps it, and the build ID."""
    with open_elf(path) as elf:
        (code,) = elf.layout.code
        start, end = bias + code.elf_address, bias + code.elf_address + code.memory_size
        return (start & -PAGE, end + PAGE - 1 & -PAGE, code.file_offset & -PAGE), elf.build_id


@pytest.mark.parametrize("pages", [None, 2], ids=["whole", "a piece"])
def test_an_executable_that_patchelf_changed(name, tmp_path, pages):
    built = server(tmp_path / "server", "-no-pie", count=400, after=SHOW_MAPS)
    debug = debug_copy(built, tmp_path / "server.debug")
    patched = stripped_copy(built, tmp_path / "bin" / "server")
    tool("patchelf", "--set-rpath", "/opt/server/lib", patched)
    line = re.search(r"(\w+)-(\w+) r-xp (\w+) .*/server", tool(str(patched)))
    start, limit, offset = (int(each, 16) for each in line.groups())
    (_, _, linked_offset), build_id = code_mapping(built)
    assert offset != linked_offset
    limit = start + pages * PAGE if pages else limit
    truth = {at: step for step, (at, _) in functions(built).items() if start < at < limit}
    profile = mapped_profile(tmp_path / "heap.pprof", (start, limit, offset), build_id, truth)

    run = name(profile, "--symbols", debug)
    assert not run.names and "the executable is needed" in run.reason("server")
    run = name(profile, "--symbols", built)
    assert not run.names and "program headers contradict the mapping" in run.reason("server")
    for first in (debug, built):
        assert name(profile, "--symbols", first, "--symbols", patched).outermost == truth


def test_code_that_was_moved_to_anonymous_memory_is_recovered(name, tmp_path):
    built = server(tmp_path / "server", count=400, after=MOVE_CODE % "step200")
    heap = heap_profile(built, tmp_path / "dump")
    assert len(re.findall(r"r-xp .*/server\n", heap.read_text())) == 2
    debug = debug_copy(built, tmp_path / "debug" / "server.debug")
    assert name(heap, "--symbols", debug).names >= steps(400)


def test_a_lone_piece_needs_the_code_to_confirm_it(name, tmp_path):
    main_last = "-fno-reorder-functions"  # so that it stays in the piece, with its calls
    built = server(tmp_path / "server", main_last, count=400, after=MOVE_CODE % "step0")
    heap = heap_profile(built, tmp_path / "dump")
    (start, _, _), _ = code_mapping(built)
    left = {step for step, (at, _) in functions(built).items() if at >= start + PAGE} & steps(400)

    run = name(heap, "--symbols", built)
    assert run.names >= left and len(left) > 250 and "step0" not in run.names
    run = name(heap, "--symbols", debug_copy(built, tmp_path / "debug" / "server.debug"))
    assert "the executable is needed to tell a piece" in run.reason("server")


def test_like_functions_stay_bare_where_their_caller_is_outside_the_piece(name, tmp_path):
    built = server(tmp_path / "server", count=400, after=MOVE_CODE % "main")
    run = name(heap_profile(built, tmp_path / "dump"), "--symbols", built)
    assert "step300" not in run.names and "do not confirm some" in run.reason("server")


@pytest.mark.parametrize("last", [("/b", 0x3000), ("/a", 0x9000)], ids=["file", "offset"])
def test_only_pieces_of_one_mapping_are_joined(last):
    modules = [
        Module("/a", "", 0x11000, 0x12000, 0x1000),
        Module("", "", 0x12000, 0x13000),
        Module(last[0], "", 0x13000, 0x14000, last[1]),
    ]
    assert join_pieces(modules) == modules


@pytest.mark.parametrize("style", ["fast", "md5"])
def test_a_build_id_padded_with_zeros(name, tmp_path, style):
    built = server(tmp_path / "built", "-fuse-ld=lld", f"-Wl,--build-id={style}")
    mapping, build_id = code_mapping(built)
    truth = {at + 4: step for step, (at, _) in functions(built).items() if step in steps()}
    profile = mapped_profile(tmp_path / "cpu.pprof", mapping, build_id.ljust(40, "0"), truth)
    url = dumps.server_folder(tmp_path / "www", build_id, debuginfo=built)
    for source in (("--symbols", built), ("--server", url)):
        run = name(profile, *source)
        assert (run.outermost, run.record["binaries"][0]["build_id"]) == (truth, build_id)


def stubs_by_objdump(path, objdump):
    """The name of each stub that has one, by the address of each of its first instructions."""
    found = {}
    for block in tool(objdump, "-d", path).split("\n\n"):
        if stub := re.match(r"\w+ <(\w+@plt)>:", block):
            addresses = re.findall(r"^ +(\w+):\t", block, re.MULTILINE)
            found.update(dict.fromkeys([int(each, 16) for each in addresses[:2]], stub[1]))
    assert "malloc@plt" in found.values()
    return found


@pytest.mark.parametrize(
    ("prefix", "flags"),
    [
        ("", []),
        ("", ["-fcf-protection", "-Wl,-z,ibtplt"]),
        ("", ["-fuse-ld=lld"]),
        ("", ["-fuse-ld=gold"]),
        ("aarch64-linux-gnu-", []),
        ("aarch64-linux-gnu-", ["-no-pie", "-Wl,-z,force-bti,-z,pac-plt"]),
    ],
)
def test_plt_stubs_are_named_as_objdump_names_them(name, tmp_path, prefix, flags):
    built = server(tmp_path / "server", *flags, count=2, compiler=f"{prefix}gcc")
    truth = stubs_by_objdump(built, f"{prefix}objdump")
    profile = mapped_profile(tmp_path / "cpu.pprof", *code_mapping(built), truth)
    run = name(profile, "--symbols", built)
    assert (run.outermost, run.record["exit_code"]) == (truth, 0)


def test_molds_stubs_are_named_as_its_symbols_name_them(name, tmp_path):
    built = server(tmp_path / "server", "-fuse-ld=mold", count=2)
    rows = re.findall(r"^(\w+) t (\w+)\$plt(?:got)?$", tool("nm", built), re.MULTILINE)
    truth = {int(address, 16) + 4: f"{target}@plt" for address, target in rows}
    assert "malloc@plt" in truth.values()
    profile = mapped_profile(tmp_path / "cpu.pprof", *code_mapping(built), truth)
    assert name(profile, "--symbols", built).outermost == truth


def test_stubs_get_their_names_once_there_is_an_executable(name, tmp_path):
    built = server(tmp_path / "server", count=2)
    truth, (mapping, build_id) = stubs_by_objdump(built, "objdump"), code_mapping(built)
    profile = mapped_profile(tmp_path / "cpu.pprof", mapping, build_id, truth)
    options = ("--symbols", debug_copy(built, tmp_path / "debug"), "--cache", tmp_path / "cache")
    run = name(profile, *options)
    assert (run.names, run.record["exit_code"]) == ({"@plt"}, 0)

    with scripted_server() as www:
        www.files[f"/buildid/{build_id}/executable"] = built.read_bytes()
        assert name(profile, *options, "--server", www.url).outermost == truth
    assert name(profile, *options[2:]).outermost == truth


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "gcc"])
def test_authentication_bits_are_removed_on_arm64_only(name, tmp_path, compiler):
    built, bias = server(tmp_path / "server", compiler=compiler), 0xAAAA_D000_0000
    (start, limit, offset), _ = code_mapping(built, bias)
    found = functions(built)
    listing = tool(compiler.replace("gcc", "objdump"), "-d", built)
    callers = {step: int(at, 16) for step, at in re.findall(r"<(step\d+)>\n +(\w+):", listing)}
    stacks = "".join(
        f"@ {bias + found[step][0] + 8:#x} {bias + callers[step] | signature << 48:#x}\n"
        "  t*: 1: 64 [0: 0]\n"
        for signature, step in enumerate(sorted(steps()), 1)
    )
    (heap := tmp_path / "a.heap").write_text(
        f"heap_v2/1\n  t*: 30: 1920 [0: 0]\n{stacks}\nMAPPED_LIBRARIES:\n"
        f"{start:x}-{limit:x} r-xp {offset:08x} 08:01 7 /opt/server\n"
    )
    debug = tmp_path / "server.debug"
    tool(compiler.replace("gcc", "objcopy"), "--only-keep-debug", built, debug)
    run = name(heap, "--symbols", debug)
    assert ("main" in run.names) == (compiler != "gcc")
    assert compiler == "gcc" or run.record["exit_code"] == 0
