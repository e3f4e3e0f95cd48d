"""Profiles without build IDs: the binary that ran names them, and no other does."""

import json
import re
import shutil
import zipapp

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.symbolizer.module import Module, is_allocator, is_system
from tests.support import dumps, programs
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import binary
from tests.support.programs import debug_copy, heap_profile, rebuild, server, steps, stripped_copy

NO_ID = "-Wl,--build-id=none"


@pytest.fixture
def built(tmp_path):
    return server(tmp_path / "build" / "server")


@pytest.fixture
def heap(built, tmp_path):
    """Of a stripped copy of `built`, as in production."""
    return heap_profile(
        stripped_copy(built, tmp_path / "opt" / "bin" / "server"), tmp_path / "dump"
    )


@pytest.mark.parametrize("insert_at", [0, 25], ids=["all moved", "a sixth moved"])
def test_a_rebuild_is_refused(heap, name, tmp_path, insert_at):
    other = rebuild(tmp_path / "new" / "server", insert_at=insert_at)
    run = name(heap, "--symbols", other)
    assert not run.names & {*steps(), "main", "added"}
    assert "another build: it has no call at" in run.reason("server")
    assert f"--symbols {other} was not used: it is not the build of server that ran" in run.said


def test_pack_refuses_a_rebuild(heap, built, tmp_path):
    def pack(file):
        result = symbolize("pack", heap.parent, "--binary", file, "--app", stand_in_app(tmp_path))
        listed = json.loads((heap.parent / "profiles" / "manifest.json").read_text())["binaries"]
        return result.stderr, [each for each in listed if each["matched_by_path"]]

    said, listed = pack(rebuild(tmp_path / "new" / "server"))
    assert "does not list it: it has no call at" in said and not listed
    said, listed = pack(built)
    assert "warning" not in said and len(listed) == 1


def test_pack_checks_a_static_binary_that_has_no_symbols(tmp_path):
    built = server(tmp_path / "built", "-static")
    listing = programs.tool("objdump", "-d", "--disassemble=main", built)
    callers = [f"0x{at}" for at in re.findall(r"<step\d+>\n +(\w+):", listing)]
    with open_elf(built) as elf:
        (code,) = elf.layout.code
    end = code.elf_address + code.memory_size + 0xFFF & -0x1000
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump" / "a.heap").write_text(
        "heap_v2/1\n  t*: 30: 1920 [0: 0]\n"
        + "".join(f"@ 0x10 {at}\n  t*: 1: 64 [0: 0]\n" for at in callers)
        + "\nMAPPED_LIBRARIES:\n"
        + f"{code.elf_address:x}-{end:x} r-xp {code.file_offset:08x} 08:01 7 /opt/server\n"
    )
    other = rebuild(tmp_path / "other", "-static", "-O1")
    for file, is_listed in ((other, False), (built, True)):
        stripped = stripped_copy(file, tmp_path / "opt" / "server")
        symbolize("pack", tmp_path / "dump", "--binary", stripped, "--app", stand_in_app(tmp_path))
        listed = json.loads((tmp_path / "dump/profiles/manifest.json").read_text())["binaries"]
        assert any(row["matched_by_path"] for row in listed) == is_listed


def test_pack_says_when_no_server_could_name_the_dump(heap, tmp_path):
    result = symbolize("pack", heap.parent, "--app", stand_in_app(tmp_path))
    assert result.returncode == 0
    assert "no build ID for server, so no server can name them" in result.stderr


def stand_in_app(folder):
    (folder / "app").mkdir(exist_ok=True)
    zipapp.create_archive(folder / "app", folder / "app.pyz", main="sys:exit")
    return folder / "app.pyz"


def test_a_manifest_that_lists_a_rebuild_is_not_believed(heap, built, name, tmp_path):
    """Released versions packed whatever had the name."""
    other = rebuild(tmp_path / "new" / "server")
    symbolize("pack", heap.parent, "--binary", built, "--app", stand_in_app(tmp_path))
    manifest = heap.parent / "profiles" / "manifest.json"
    with open_elf(built) as right, open_elf(other) as wrong:
        manifest.write_text(manifest.read_text().replace(right.build_id, wrong.build_id))
        url = dumps.server_folder(tmp_path / "www", wrong.build_id, debuginfo=other)

    run = name(heap.parent, "--server", url)
    assert not run.names & steps()
    assert "that the dump was packed with is another build" in run.reason("server")
    assert not name(heap.parent, "--symbols", other).names & steps()
    assert name(heap.parent, "--server", url, "--symbols", built).names >= steps()


def test_a_namesake_does_not_override_the_build_that_was_packed(heap, built, name, tmp_path):
    renamed = debug_copy(server(tmp_path / "new", "-Dstep0=renamed"), tmp_path / "server.debug")
    symbolize("pack", heap.parent, "--binary", built, "--app", stand_in_app(tmp_path))
    run = name(heap.parent, "--symbols", renamed)
    assert not run.names & {"renamed", "main"} and "was not used: its build ID is" in run.said
    assert name(heap.parent, "--symbols", renamed, "--symbols", built.parent).names >= steps()


LIBRARY = """volatile long total;
%s
__attribute__((noinline)) void inner(long n) { for (long i = 0; i < n; i++) total += i; }
__attribute__((noinline)) void middle(long n) { inner(n); total++; }
void hot(long n) { middle(n); total++; }
"""
ADDED = "void added(long n) { while (n--) { total = total * 31 + n; total ^= total >> 7; } }"


def test_a_rebuilt_library_under_a_cpu_profile(name, tmp_path):
    def library(folder, extra):
        flags = ("-shared", "-fPIC", "-fno-toplevel-reorder", "-fno-semantic-interposition")
        return programs.compile_c(tmp_path / folder / "libhot.so", LIBRARY % extra, *flags)

    ran, other = library("old", ""), library("new", ADDED)
    main = "void hot(long); int main(void) { hot(200000000); return 0; }"
    profile = programs.cpu_profile(
        programs.compile_c(tmp_path / "main", main, ran), tmp_path / "cpu"
    )

    run = name(profile, "--symbols", other)
    assert not run.names & {"added", "inner", "middle", "hot"}
    assert "another build" in run.reason("libhot.so")
    run = name(profile, "--symbols", ran)
    assert run.names >= {"inner", "middle", "hot"}
    assert "matched by file name" in run.reason("libhot.so")
    top = symbolize("top", profile, "--symbols", ran, "--engine=builtin")
    assert "matched by file name" in " ".join(top.stdout.split())


LEAF_LIBRARY = """#include <stdlib.h>
volatile long total; void *volatile kept;
%s
void spin(long n) { for (long i = 0; i < n; i++) { total = total * 31 + i; total ^= total >> 7; } }
%s
void keep(void) { kept = malloc(1 << 20); total++; }
"""


def test_a_heap_profiles_refusal_holds_for_a_cpu_profile_that_has_only_leaves(name, tmp_path):
    def library(folder, *parts):
        flags = ("-shared", "-fPIC", "-fno-toplevel-reorder")
        return programs.compile_c(tmp_path / folder / "libhot.so", LEAF_LIBRARY % parts, *flags)

    larger = ADDED.replace("n--) {", "n--) { total += total % 77; total -= total % 91;")
    ran, other = library("old", "", ""), library("new", larger, "")
    main = "void spin(long), keep(void); int main(void) { keep(); spin(100000000); return 0; }"
    program, dump = programs.compile_c(tmp_path / "main", main, ran), tmp_path / "dump"
    heap_profile(program, dump)
    cpu = programs.cpu_profile(program, dump / "cpu.prof")

    run = name(cpu, "--symbols", ran)
    assert not run.names and "too few callers" in run.reason("libhot.so")
    assert "added" in name(cpu, "--map", f"libhot.so={other}").names  # nothing speaks against it
    assert "added" not in name(dump, "--map", f"libhot.so={other}").names
    assert name(dump, "--map", f"libhot.so={ran}").names >= {"spin", "keep"}


def test_samples_in_fini_show_another_build(name, tmp_path):
    program = programs.compile_c(tmp_path / "server", "int main(void) { return 0; }", "-no-pie")
    with open_elf(program) as elf:
        (code,), fini = elf.layout.code, elf.section(".fini").elf_address
    mapping = (code.elf_address, code.elf_address + 0x1000, code.file_offset)
    profile = programs.mapped_profile(tmp_path / "cpu.pprof", mapping, "", [fini, fini + 4])
    assert "another build" in name(profile, "--symbols", program).reason("server")


@pytest.mark.parametrize("how", ["server.unstripped", "release-1.2", "link", "linked to"])
def test_a_renamed_binary_is_used(heap, built, name, tmp_path, how):
    given = tmp_path / how
    if how == "link":
        given.symlink_to(built)
    elif how == "linked to":
        given.mkdir()
        (given / "server").symlink_to(built.rename(tmp_path / "server-1.2"))
    else:
        built.rename(given)
    run = name(heap, "--symbols", given)
    assert run.names >= steps() and "was not used" not in run.said
    assert ("whose code fits" in run.reason("server")) == (how == "release-1.2")


def test_a_debug_file_without_call_sites_needs_map_and_that_advice_works(name, tmp_path):
    built = server(tmp_path / "server", "-O0")
    heap, debug = (
        heap_profile(built, tmp_path / "dump"),
        debug_copy(built, tmp_path / "release.sym"),
    )
    run = name(heap, "--symbols", debug_copy(built, tmp_path / "server.debug"))
    assert not run.names & steps()
    assert "add the executable" in run.reason("server") and "--map server=" in run.reason("server")

    run = name(heap, "--symbols", debug)
    assert not run.names & steps()
    assert "--map server=FILE" in run.reason("server") and "--symbols" not in run.reason("server")
    assert "release.sym was not used: nothing confirms that it is server" in run.said

    run = name(heap, "--map", f"server={debug}")
    assert run.names >= steps() and "matched by --map" in run.reason("server")


def test_map_is_still_checked(heap, name, tmp_path):
    run = name(heap, "--map", f"server={rebuild(tmp_path / 'other')}")
    assert not run.names & steps()
    assert "the file that --map names is another build" in run.reason("server")


def test_map_names_a_file_that_was_replaced_while_it_ran(heap, built, name):
    heap.write_text(heap.read_text().replace("/bin/server\n", "/bin/server (deleted)\n"))
    assert "--map server=FILE" in name(heap).reason("server (deleted)")
    assert name(heap, "--map", f"server={built}").names >= steps()


def test_the_mapped_path_decides_among_namesakes_that_fit(heap, built, name, tmp_path):
    other = server(tmp_path / "other", "-Dstep0=renamed")
    debug_copy(other, tmp_path / "root" / "sbin" / "server.debug")
    ran = debug_copy(built, tmp_path / "root" / "lib" / "server.debug")
    run = name(heap, "--symbols", tmp_path / "root")
    assert not run.names & steps() and "several builds" in run.reason("server")

    ran.parent.rename(tmp_path / "root" / "bin")
    run = name(heap, "--symbols", tmp_path / "root")
    assert run.names >= steps() and "was not used" not in run.said


def test_the_code_decides_among_namesakes(heap, built, name, tmp_path):
    rebuild(tmp_path / "builds" / "1" / "server")
    shutil.copytree(built.parent, tmp_path / "builds" / "2")
    assert name(heap, "--symbols", tmp_path / "builds").names >= steps()


@pytest.fixture
def release(tmp_path):
    """A binary without a build ID, tied to its debug file by .gnu_debuglink."""
    built = server(tmp_path / "unstripped", NO_ID)
    debug = debug_copy(built, tmp_path / "release" / "server.debug")
    stripped = stripped_copy(built, debug.with_name("server"))
    programs.tool("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    return stripped


@pytest.mark.parametrize("given", ["folder", "binary"])
def test_a_debuglink_is_followed(release, name, tmp_path, given):
    heap = heap_profile(release, tmp_path / "dump")
    run = name(heap, "--symbols", release.parent if given == "folder" else release)
    assert run.names >= steps() and "was not used" not in run.said


def test_a_debuglink_with_another_checksum_is_not(release, name, tmp_path):
    debug_copy(rebuild(tmp_path / "new", NO_ID), release.with_name("server.debug"))
    run = name(heap_profile(release, tmp_path / "dump"), "--symbols", release.parent)
    assert not run.names & steps()
    assert "server.debug was not used: its checksum is not the one" in run.said


def test_a_stripped_binary_without_an_id_pairs_with_its_twin(name, tmp_path):
    twin = server(tmp_path / "bin" / "server.unstripped", NO_ID)
    heap = heap_profile(stripped_copy(twin, twin.with_name("server")), tmp_path / "dump")
    assert name(heap, "--symbols", twin.parent).names >= steps()


def test_each_unused_file_gets_its_reason(name, tmp_path):
    rust = binary("rust-lld")
    profile = dumps.one_pod(tmp_path / "dump")
    (tmp_path / "notes.txt").write_text("not ELF")
    for folder in ("empty", "old", "others"):
        (tmp_path / folder).mkdir()
    shutil.copy(rust.path, tmp_path / "old" / "cpp-lld")
    shutil.copy(binary("cpp-ld").path, tmp_path / "others")
    reasons = {
        "notes.txt": "notes.txt was not used: not an ELF file",
        "empty": "empty was not used: it holds no ELF file",
        "old": f"old/cpp-lld was not used: its build ID is {rust.build_id}, and cpp-lld has",
        "others": "others was not used: no file in it has the build ID or the name",
    }
    options = [word for each in reasons for word in ("--symbols", tmp_path / each)]
    run = name(profile, *options, "--symbols", rust.debug, "--map", f"typo={rust.stripped}")
    assert [each for each in reasons.values() if each not in run.said] == []
    assert "rust-lld.debug was not used: no binary with unnamed frames has its" in run.said
    assert "no mapping with unnamed frames is called typo" in run.said
    assert "pass it with --symbols" not in run.said


@pytest.mark.parametrize(
    ("options", "variables", "words"),
    [
        (["--map", "server"], {}, "write it as NAME=FILE"),
        (["--map", "server=absent"], {}, "--map server=absent: no such file"),
        ([], {"SYMBOLIZE_ENGINE": "llvm"}, "$SYMBOLIZE_ENGINE is 'llvm'"),
    ],
)
def test_bad_options_are_usage_errors(tmp_path, options, variables, words):
    result = symbolize(dumps.one_pod(tmp_path), *options, env=variables, cwd=tmp_path)
    assert result.returncode == 2 and words in result.stderr


def test_the_engine_variable_is_the_default_and_the_flag_wins(tmp_path):
    arguments = (dumps.one_pod(tmp_path), "--symbols", binary("cpp-lld").debug)
    variables = {"SYMBOLIZE_ENGINE": "pprof", "PATH": tmp_path}
    assert "pprof: not installed" in record_of(*arguments, env=variables)["binaries"][0]["reason"]
    assert record_of(*arguments, "--engine=builtin", env=variables)["exit_code"] == 0


@pytest.mark.parametrize(
    ("path", "start", "expected"),
    [
        ("/usr/lib/x86_64-linux-gnu/libutil.so.1", 0x7F00 << 32, True),
        ("/lib64/librt-2.17.so", 0x7F00 << 32, True),
        ("/opt/conda/lib/libstdc++.so.6.0.33", 0x7F00 << 32, True),
        ("/srv/bundle/libc.so.6 (deleted)", 0x7F00 << 32, True),
        ("/lib/ld-musl-aarch64.so.1", 0x7F00 << 32, True),
        ("/lib/modules/6.1.0/xfs.ko", 0xFFFFFFFFC0000000, True),
        ("/opt/app/lib/libutil.so", 0x7F00 << 32, False),
        ("/home/me/build/librt.so.1", 0x7F00 << 32, False),
        ("/opt/app/libm.so", 0x7F00 << 32, False),
        ("/opt/app/libnss_ours.so.2", 0x7F00 << 32, False),
        ("/opt/app/server.ko", 0x5600 << 32, False),
    ],
)
def test_system_libraries_are_told_from_a_projects_own(path, start, expected):
    assert is_system(Module(path, "", start, start + 0x1000)) == expected


def test_shared_allocators():
    names = ["libjemalloc.so.2", "libtcmalloc_and_profiler.so.4.5.10", "libmimalloc-secure.so"]
    assert all(is_allocator(Module(f"/usr/lib/{each}", "")) for each in names)
    assert not is_allocator(Module("/opt/jemalloc-bench", ""))
