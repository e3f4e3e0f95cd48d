import hashlib
import shutil

import pytest

from symbolize_app.binary.dwarf.lines import source_md5s
from symbolize_app.binary.elf import open_elf
from tests.support import dwarf
from tests.support.compiled import run

CXX = "-O2 -g -fPIC -shared -nostdlib first.cc second.cc -o server"
RUSTC = "rustc library.rs --crate-type cdylib -g -O -C panic=abort -C link-arg=-nostartfiles"


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (f"clang++-19 -gdwarf-5 {CXX}", {"first.cc", "second.cc", "shared.h"}),
        (f"{RUSTC} -C dwarf-version=5 -o server", set()),
        (f"clang++-19 -gdwarf-4 {CXX}", set()),
    ],
    ids=["clang", "rustc", "DWARF 4"],
)
def test_the_files_of_frames_have_the_md5_of_their_source(command, names, tmp_path):
    shutil.copytree(dwarf.SOURCES, tmp_path, dirs_exist_ok=True)
    run(tmp_path, command)
    program = tmp_path / "server"
    chains = dwarf.resolve(program, dwarf.function_addresses(program)).chains
    paths = {f.file for chain in chains.values() for f in chain if str(tmp_path) in f.file}
    with open_elf(program) as elf:
        found = {path: digests for path, digests in source_md5s(elf).items() if path in paths}
    assert {path.rpartition("/")[2]: digests for path, digests in found.items()} == {
        name: {hashlib.md5((tmp_path / name).read_bytes()).digest()} for name in names
    }
