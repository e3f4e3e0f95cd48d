"""`symbolize index`, and the other programs that must still read what it writes."""

import os
import re
import resource
import shutil
import stat
import struct
import subprocess
import zlib

import pytest

from symbolize_app.binary.elf import INDEX_SECTION, open_elf
from symbolize_app.util import files
from symbolize_app.util.files import replacing_like
from tests.support import apps, dwarf, programs
from tests.support.cli import PROGRAM, environment, symbolize
from tests.support.fixtures import binary
from tests.support.indexes import index_of, indexed
from tests.support.programs import tool
from tests.support.tools import require

CPP = binary("cpp-lld")


def section_names(path):
    with open_elf(path) as elf:
        return [section.name for section in elf.sections]


def test_indexing_twice_gives_one_index_and_the_same_bytes(tmp_path):
    path = shutil.copy(CPP.debug, tmp_path / "server.debug")
    path.chmod(0o750)
    (link := tmp_path / "link").symlink_to(path)
    result = symbolize("index", link)
    assert result.returncode == 0 and "DWARF entries" in result.stderr
    assert re.fullmatch(rf"{link}: \.symbolize_index is .*B, .*% of the file\n", result.stdout)
    once = path.read_bytes()
    assert symbolize("index", "-q", path).stderr == ""
    assert path.read_bytes() == once
    assert section_names(path) == [*section_names(CPP.debug), INDEX_SECTION]
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o750
    assert sorted(tmp_path.iterdir()) == [link, path]


def test_o_leaves_the_input_alone(tmp_path):
    path = shutil.copy(CPP.debug, tmp_path / "server.debug")
    assert symbolize("index", path, "-o", tmp_path / "out").returncode == 0
    assert path.read_bytes() == CPP.debug.read_bytes()
    assert (tmp_path / "out").read_bytes()[64 : path.stat().st_size] == path.read_bytes()[64:]


def test_an_index_that_objcopy_has_moved_is_replaced(tmp_path):
    moved = programs.debug_copy(indexed(CPP.path, tmp_path / "server"), tmp_path / "moved")
    assert index_of(moved) == index_of(tmp_path / "server")
    again = indexed(moved, tmp_path / "again")
    assert section_names(again) == section_names(moved)
    assert dwarf.resolve(again, CPP.call_sites).chains == CPP.expected


def test_a_count_of_sections_that_is_kept_in_the_first_one(tmp_path):
    """As it is past 65,279 sections."""
    data, names = bytearray(CPP.debug.read_bytes()), section_names(CPP.debug)
    struct.pack_into("<Q", data, struct.unpack_from("<Q", data, 40)[0] + 32, len(names))
    struct.pack_into("<H", data, 60, 0)
    (path := tmp_path / "server").write_bytes(data)
    listing = tool("readelf", "-SW", indexed(path, tmp_path / "indexed"))
    assert f"[{len(names)}] {INDEX_SECTION}" in listing


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (CPP.stripped, "it has no DWARF"),
        (dwarf.BUILT / "gcc-5.json", "not an ELF file"),
        (dwarf.debug_file("clang-5-split"), ".dwp"),
        (dwarf.debug_file("dwz"), "name that with --dwz"),
        (dwarf.debug_file("dwz-supplement"), "no executable or library"),
    ],
)
def test_what_would_give_less_than_the_dwarf_is_refused(tmp_path, path, words):
    copy = shutil.copy(path, tmp_path / "input")
    result = symbolize("index", copy)
    assert result.returncode == 1
    assert f"cannot index {copy}: " in result.stderr and words in result.stderr
    assert copy.read_bytes() == path.read_bytes() and list(tmp_path.iterdir()) == [copy]


def test_damaged_dwarf_is_refused(tmp_path):
    source = dwarf.debug_file("gcc-5")
    info = dwarf.section_bytes(source, ".debug_info")
    path = dwarf.with_sections(source, tmp_path / "cut", {".debug_info": info[:-200]})
    result = symbolize("index", path)
    assert result.returncode == 1 and "damaged" in result.stderr


def test_dwz_names_the_supplementary_file(tmp_path):
    path = shutil.copy(dwarf.debug_file("dwz"), tmp_path / "input")
    assert symbolize("index", path, "--dwz", CPP.debug).returncode == 1
    assert symbolize("index", path, "--dwz", dwarf.debug_file("dwz-supplement")).returncode == 0


def test_a_wrong_path_is_a_usage_error(tmp_path):
    for arguments in ([tmp_path / "absent"], [tmp_path], [CPP.debug, "-o", tmp_path]):
        assert symbolize("index", *arguments).returncode == 2


def test_a_failed_write_leaves_the_file_as_it_was(tmp_path):
    path = shutil.copy(CPP.debug, tmp_path / "server.debug")
    size = path.stat().st_size
    result = apps.execute(
        *PROGRAM,
        *("index", path),
        env=environment({"PYTHONDONTWRITEBYTECODE": 1}),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert result.returncode == 1 and f"cannot write {path}" in result.stderr
    assert path.read_bytes() == CPP.debug.read_bytes() and list(tmp_path.iterdir()) == [path]


def test_an_indexed_program_still_runs(tmp_path):
    path = programs.server(tmp_path / "server")
    assert symbolize("index", path).returncode == 0
    subprocess.run([path], check=True)


@pytest.mark.parametrize("source", [CPP.debug, CPP.path], ids=["debug file", "executable"])
def test_gdb_elfutils_and_llvm_read_it_as_before(tmp_path, source):
    addresses = [f"{site:#x}" for site in CPP.call_sites]
    path = tmp_path / "server"

    def answers():
        lines = [f"--eval-command=info line *{address}" for address in addresses]
        lint = subprocess.run([require("eu-elflint"), "-d", path], capture_output=True).stdout
        return (
            tool("gdb", "--batch", "--nx", *lines, path),
            tool("eu-addr2line", "-fi", "-e", path, *addresses),
            dwarf.llvm_chains(path, CPP.call_sites, require("llvm-symbolizer-19")),
            lint,
        )

    shutil.copy(source, path)
    before = answers()
    assert before[0].count("Line ") >= len(addresses) and before[2] == CPP.expected
    indexed(source, path)
    assert answers() == before


def test_a_released_binarys_debug_link_still_matches(tmp_path):
    debug, stripped = shutil.copy(CPP.debug, tmp_path / "server.debug"), tmp_path / "server"
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", CPP.path, stripped)
    question = ["gdb", "--batch", "--nx", "-iex=set debuginfod enabled off", "-ex=info line main"]
    before = tool(*question, stripped)
    for _ in range(2):
        assert symbolize("index", debug).returncode == 0
        assert tool(*question, stripped) == before and before.startswith("Line ")
        assert zlib.crc32(debug.read_bytes()) == zlib.crc32(CPP.debug.read_bytes())


@pytest.mark.parametrize("out", ["server", "copy"])
def test_the_owner_the_mode_and_the_attributes_are_kept(tmp_path, out):
    path = shutil.copy(CPP.path, tmp_path / "server")
    owner = (65534, 65534) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o6750)
    os.setxattr(path, "user.release", b"7")
    assert symbolize("index", path, "-o", tmp_path / out).returncode == 0
    after = (tmp_path / out).stat()
    assert (after.st_uid, after.st_gid, stat.S_IMODE(after.st_mode)) == (*owner, 0o6750)
    assert os.getxattr(tmp_path / out, "user.release") == b"7"


def test_a_private_files_copy_is_private_from_its_first_byte(tmp_path):
    (path := tmp_path / "server").touch(0o600)
    with replacing_like(path, path) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == 0o600


def test_another_users_file_is_only_copied_and_loses_set_user_id(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    (path := tmp_path / "server").write_text("old")
    path.chmod(0o4755)
    monkeypatch.setattr(files, "_copy_attributes", refuse)
    with pytest.raises(PermissionError, match="with -o"), replacing_like(path, path):
        pass
    with replacing_like(tmp_path / "copy", path):
        pass
    assert (path.read_text(), stat.S_IMODE((tmp_path / "copy").stat().st_mode)) == ("old", 0o700)
