"""Go built with -s -w gives the frames that the DWARF of the same build does."""

import os
import subprocess

import pytest

from symbolize_app.binary.elf import ElfFile, open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.binary.pclntab import needed_sections
from symbolize_app.debuginfo.cache import Notes, Offer
from tests.support import dwarf
from tests.support.compiled import frames_of, run
from tests.support.fetching import find, nginx, publish, why_not
from tests.support.fixtures import Binary
from tests.support.tools import missing, require

PURE = (dwarf.SOURCES / "main.go").read_text()
WITH_C = PURE.replace(
    'import "os"',
    '// __attribute__((noinline)) static int in_c(int n) { return 3*n; }\nimport "C"\nimport "os"',
).replace("len(os.Args)", "int(C.in_c(C.int(len(os.Args))))")


def build(folder, version, source=PURE, flags="", link="", **env):
    """The program with its DWARF, and with -s -w."""
    go = require("go")
    if version != "newest":
        variable = f"SYMBOLIZE_GO_{version.replace('.', '_')}"
        go = os.environ.get(variable) or missing(f"Go {version} in ${variable}")
    env = {"CGO_ENABLED": str(int(source == WITH_C)), "CC": "gcc", "GOROOT": "", **env}
    for name, strip in (("full", []), ("server", ["-s", "-w"])):
        ldflags = " ".join(["-ldflags=-B 0x0123456789abcdef", *link.split(), *strip])
        run(
            folder,
            [go, "build", *flags.split(), ldflags, "-o", name, "main.go"],
            env,
            main_go=source,
        )
    return folder / "full", folder / "server"


def text_address(program):
    with open_elf(program) as elf:
        return elf.section(".text").elf_address


def plain(chain):
    """Before Go 1.21 the table has no type arguments. Only symbols have .abi0, and no `·`."""
    return [
        (
            name.removesuffix(".abi0").replace("·", ".").partition("[")[0],
            os.path.normpath(file),
            line,
        )
        for name, file, line in chain
    ]


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("newest", {}),
        ("newest", {"GOARCH": "arm64"}),
        ("newest", {"source": WITH_C}),
        (
            "newest",
            {"source": WITH_C, "flags": "-buildmode=pie", "link": "-extldflags=-fuse-ld=lld"},
        ),
        ("1.18", {}),
        ("1.20", {"flags": "-buildmode=pie"}),
        ("1.20", {"source": WITH_C}),
        ("1.20", {"source": WITH_C, "flags": "-buildmode=pie", "link": "-extldflags=-fuse-ld=lld"}),
    ],
    ids=["newest", "arm64", "cgo", "cgo PIE", "1.18", "1.20 PIE", "1.20 cgo", "1.20 cgo PIE"],
)
def test_frames_equal_those_of_dwarf(version, options, tmp_path):
    full, stripped = build(tmp_path, version, **options)
    with open_elf(full) as elf:
        text = elf.section(".text")
    code = range(text.elf_address, text.elf_address + text.size, 52)
    wanted = dwarf.resolve(full, code).chains
    wanted = {
        at + text_address(stripped) - text.elf_address: chain
        for at, chain in wanted.items()
        if chain[0].line and chain[-1].file.endswith((".go", ".s")) and "." in chain[-1][0]
    }
    assert len(wanted) > 4000
    assert sum(len(chain) > 2 for chain in wanted.values()) > 100

    # Only the sections that a download would fetch are left.
    with open_elf(stripped) as elf:
        assert not (elf.has_dwarf or elf.section(".symtab"))
        names = [each.name for each in elf.sections]
    unneeded = set(names) - needed_sections(names) - {"", ".shstrtab"}
    fetched = dwarf.with_sections(stripped, tmp_path / "fetched", dict.fromkeys(unneeded, b""))
    found = dwarf.resolve(fetched, wanted)
    assert (found.detail, found.loss) == (Detail.INLINES, "")
    differing = [at for at in wanted if plain(found.chains.get(at, ())) != plain(wanted[at])]
    # The DWARF of older versions is off at a few instructions. There Go's own tool must agree.
    assert len(differing) <= (0 if version == "newest" else len(wanted) / 1000)
    asked = "".join(f"{at - text_address(stripped) + text.elf_address:#x}\n" for at in differing)
    said = subprocess.check_output(["go", "tool", "addr2line", full], input=asked, text=True)
    innermost = [found.chains[at][0] for at in differing]
    assert said.splitlines()[1::2] == [f"{each.file}:{each.line}" for each in innermost]


def test_from_the_command_line(tmp_path):
    full, stripped = build(tmp_path, "newest", WITH_C)
    chains = dwarf.resolve(full, dwarf.function_addresses(full)[::3]).chains
    in_go = next(at for at, chain in chains.items() if chain[0].linkage_name == "main.double")
    in_c = next(at for at, chain in chains.items() if chain[-1].linkage_name == "in_c")
    found, row = frames_of(stripped, [in_go], "auto")
    assert found == {in_go: ["main.double", "main.quadruple", "main.main"]}
    assert (row["status"], row["engine"], row["detail"]) == ("OK", "builtin", "inlines")
    assert dwarf.resolve(stripped, [in_go, in_c]).chains.keys() == {in_go}
    assert "--engine builtin" in dwarf.resolve(stripped, [in_go], engine="pprof").loss


def test_under_cgo_a_debug_file_is_preferred_to_the_stripped_program(tmp_path):
    full, stripped = build(tmp_path / "symbols", "newest", WITH_C)
    full.rename(full.with_name("z.debug"))
    (line,) = (n for n in run(full.parent, "nm z.debug").splitlines() if n.endswith(" in_c"))
    found, _ = frames_of(stripped, [int(line.split()[0], 16)], symbols=full.parent)
    assert list(found.values()) == [["in_c"]]


@pytest.fixture
def published(tmp_path):
    """A stripped program in a server's folder, and an address in it with inlined calls."""
    full, stripped = build(tmp_path, "newest")
    chains = dwarf.resolve(full, dwarf.function_addresses(full)[::3]).chains
    address = next(at for at, chain in chains.items() if chain[0].linkage_name == "main.double")
    with open_elf(stripped) as elf:
        program = Binary(stripped, elf.build_id, elf.layout, {address: chains[address]})
    return program, publish(tmp_path / "www", program.build_id, executable=stripped)


def test_a_server_sends_only_the_table(published):
    program, root = published
    with nginx(root) as port:
        found = find(program, f"http://127.0.0.1:{port}")
    assert dwarf.resolve(found.path, program.expected).chains == program.expected
    assert found.path.stat().st_size < 0.6 * program.path.stat().st_size


def test_a_cached_file_from_before_the_table_was_read_is_completed(published, monkeypatch):
    program, root = published
    write = Notes._write

    def write_three_fields(notes, name, value):
        is_offer = isinstance(value, Offer) and value.contents
        write(notes, name, (value.contents[:3], *value[1:]) if is_offer else value)

    with nginx(root) as port:
        with monkeypatch.context() as earlier_version:
            earlier_version.setattr(ElfFile, "has_go_table", False)
            # Its notes of what a server offers had three fields.
            earlier_version.setattr(Notes, "_write", write_three_fields)
            why_not(program, f"http://127.0.0.1:{port}")
        found = find(program, f"http://127.0.0.1:{port}")
    assert dwarf.resolve(found.path, program.expected).chains == program.expected
