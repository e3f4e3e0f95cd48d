"""The real programs that are measured: fetched or built once, then kept."""

from __future__ import annotations

import struct
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.tools import BenchmarkError, output, say
from symbolize_app.binary.elf import open_elf
from symbolize_app.util.units import format_size

RUST_CRATE = ("jj-cli", "--version", "0.35.0", "--bin", "jj")
RUST_SETTINGS = {
    "CARGO_PROFILE_RELEASE_LTO": "thin",
    "CARGO_PROFILE_RELEASE_DEBUG": "2",
    "CARGO_PROFILE_RELEASE_STRIP": "none",
    "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
    "RUSTFLAGS": "-C symbol-mangling-version=v0 -C force-frame-pointers=yes"
    " -C link-arg=-Wl,--build-id=sha1 -C link-arg=-Wl,--icf=all"
    " -C link-arg=-Wl,--compress-debug-sections=zstd",
}
LEAST_RUST_DWARF_BYTES = 150_000_000


class Program(NamedTuple):
    name: str
    build_id: str
    executable: Path
    debug: Path


def ceph_osd(folder: Path) -> Program:
    """Debian's: a stripped executable, and a debug file compressed with zlib."""
    root = folder / "root"
    if not root.exists():
        say("fetching ceph-osd and its debug files (530 MB)")
        output("apt-get", "download", "ceph-osd", "ceph-osd-dbg", cwd=folder)
        for package in folder.glob("*.deb"):
            output("dpkg-deb", "-x", package, folder / "unpacking")
            package.unlink()
        (folder / "unpacking").rename(root)
    return _from_debian("ceph-osd", root / "usr/bin/ceph-osd", root)


def rust(folder: Path) -> Program:
    """Built as Materialize is: the executable is not stripped, and its DWARF is in zstd."""
    executable, debug = folder / "bin/jj", folder / "jj.debug"
    if not executable.exists():
        say("building jj, which takes tens of minutes on a small machine")
        output("cargo", "install", *RUST_CRATE, "--locked", "--root", folder, env=RUST_SETTINGS)
    if not debug.exists():
        output("llvm-objcopy-19", "--only-keep-debug", executable, debug)
    size = inflated_dwarf_bytes(debug)
    if size < LEAST_RUST_DWARF_BYTES:
        raise BenchmarkError(f"jj has only {format_size(size)} of DWARF")
    return Program("jj", _build_id(executable), executable, debug)


def libc(folder: Path) -> Program:
    """This machine's, with the debug file from libc6-dbg."""
    library = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "libc.so.6")
    return _from_debian("libc", library, Path("/"))


def go(folder: Path) -> Program:
    """The go command, built anew because Go's releases carry no DWARF."""
    executable = folder / "go"
    if not executable.exists():
        say("building the go command")
        output("go", "build", "-trimpath", "-ldflags=-B gobuildid", "-o", executable, "cmd/go")
    return Program("go", _build_id(executable), executable, executable)


PROGRAMS: dict[str, Callable[[Path], Program]] = {
    "ceph-osd": ceph_osd,
    "jj": rust,
    "libc": libc,
    "go": go,
}


def unstripped(program: Program, folder: Path) -> Program:
    """The same build with its debug info put back into the executable, still compressed."""
    executable, partial = folder / f"{program.build_id[:8]}.unstripped", folder / "unstripping"
    if not executable.exists():
        partial.unlink(missing_ok=True)
        output("eu-unstrip", "-o", partial, program.executable, program.debug)
        partial.rename(executable)
    return program._replace(executable=executable)


def inflated_dwarf_bytes(path: Path) -> int:
    with open_elf(path) as elf:
        return sum(
            # A compressed section opens with Elf64_Chdr: type, padding, inflated size.
            struct.unpack("<8xQ", elf.read(each.file_offset, 16))[0]
            if each.compressed
            else each.size
            for each in elf.sections
            if each.name.startswith(".debug_")
        )


def _from_debian(name: str, executable: Path, root: Path) -> Program:
    build_id = _build_id(executable)
    debug = root / "usr/lib/debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    if not debug.exists():
        raise BenchmarkError(f"the debug package of {name} is not installed")
    return Program(name, build_id, executable, debug)


def _build_id(path: Path) -> str:
    with open_elf(path) as elf:
        if elf.build_id is None:
            raise BenchmarkError(f"{path.name} has no GNU build ID")
        return elf.build_id
