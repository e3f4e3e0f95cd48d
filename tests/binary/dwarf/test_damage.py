"""Damage costs as little as it can, is named, and never gives a traceback."""

import re
import struct
import subprocess
import sys
import zlib

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from symbolize_app.binary.compression import Codec
from symbolize_app.binary.frames import Detail
from symbolize_app.util import limits
from symbolize_app.util.units import format_size
from tests.support import dwarf
from tests.support.dwarf import debug_file, expected, names_only, resolve
from tests.support.tools import ROOT
from tools.fuzz_targets import engine as fuzz_target

SOUND = debug_file("gcc-5")
CHAINS = expected("gcc-5")
NAMES = names_only(CHAINS)
IN_SECOND_UNIT = {at for at, chain in CHAINS.items() if chain[-1].file == "/src/second.cc"}
FIRST_UNIT_LOST = {at: (CHAINS if at in IN_SECOND_UNIT else NAMES)[at] for at in CHAINS}


def entries(tag):
    """Of the first unit, as pyelftools reads them."""
    with SOUND.open("rb") as stream:
        unit = next(ELFFile(stream).get_dwarf_info().iter_CUs())
        return [entry for entry in unit.iter_DIEs() if entry.tag == tag]


def patched(tmp_path, section, changes, source=SOUND):
    data = dwarf.section_bytes(source, section)
    for offset, content in changes.items():
        data[offset : offset + len(content)] = content
    return dwarf.with_sections(source, tmp_path / "damaged", {section: data})


def u32(value):
    return struct.pack("<I", value)


@pytest.mark.parametrize("source", [SOUND, debug_file("no-aranges")], ids=["aranges", "none"])
@pytest.mark.parametrize(
    ("section", "changes"),
    [
        (".debug_info", {0: u32(0)}),
        (".debug_info", {0: u32(100)}),
        (".debug_info", {0: u32(0xFFFFFF00)}),
        (".debug_info", {4: b"\x63"}),
        (".debug_info", {8: u32(1 << 30)}),
        (".debug_info", {12: b"\xff\x7f"}),
        (".debug_info", {50: b"\xff" * 400}),
        (".debug_abbrev", {0: b"\xff" * 40}),
        (".debug_line", {4: b"\x63"}),
        (".debug_line", {16: b"\0"}),
    ],
    ids=[
        *("no length", "short length", "long length", "version", "abbreviations' offset"),
        *("root", "entries", "abbreviations", "line version", "line range"),
    ],
)
def test_damage_in_one_unit_costs_that_unit_only(section, changes, source, tmp_path):
    answer = resolve(patched(tmp_path, section, changes, source), CHAINS)
    assert all(answer.chains[at] in (FIRST_UNIT_LOST[at], CHAINS[at]) for at in CHAINS)
    assert all(answer.chains[at] == CHAINS[at] for at in IN_SECOND_UNIT)
    assert answer.chains != CHAINS
    assert "damaged" in answer.loss


@pytest.mark.parametrize("tag", ["DW_TAG_namespace", "DW_TAG_subprogram"])
def test_a_sibling_pointer_that_leads_back(tag, tmp_path):
    changes = {
        entry.attributes["DW_AT_sibling"].offset: u32(entry.offset)
        for entry in entries(tag)
        if "DW_AT_sibling" in entry.attributes
    }
    answer = resolve(patched(tmp_path, ".debug_info", changes), CHAINS)
    assert answer.chains == FIRST_UNIT_LOST
    assert "damaged" in answer.loss


@pytest.mark.parametrize("target", ["itself", "a type"])
def test_a_bad_origin_costs_the_inlined_frames_only(target, tmp_path):
    a_type = entries("DW_TAG_base_type")[0].offset
    changes = {
        call.attributes["DW_AT_abstract_origin"].offset: u32(
            call.offset if target == "itself" else a_type
        )
        for call in entries("DW_TAG_inlined_subroutine")
    }
    answer = resolve(patched(tmp_path, ".debug_info", changes), CHAINS)
    assert all(answer.chains[at] in (chain, chain[-1:]) for at, chain in CHAINS.items())
    assert answer.chains != CHAINS
    assert "damaged" in answer.loss


def test_an_inlined_call_with_no_origin_is_no_damage(tmp_path):
    """gcc writes a few in a large program. Here the attribute becomes DW_AT_type."""
    abbreviations = dwarf.section_bytes(SOUND, ".debug_abbrev")
    changed = re.sub(rb"(?<=\x1d[\0\1])\x31(?=\x13)", b"\x49", abbreviations)
    answer = resolve(dwarf.with_sections(SOUND, tmp_path / "f", {".debug_abbrev": changed}), CHAINS)
    assert (answer.chains, answer.loss) == ({at: chain[-1:] for at, chain in CHAINS.items()}, "")


def test_names_that_lie_outside_their_section_are_damage(tmp_path):
    answer = resolve(dwarf.with_sections(SOUND, tmp_path / "f", {".debug_str": b"\0"}), CHAINS)
    assert names_only(answer.chains) == NAMES
    assert "damaged" in answer.loss


def test_a_block_longer_than_any_memory(tmp_path):
    located = [each.attributes.get("DW_AT_frame_base") for each in entries("DW_TAG_subprogram")]
    changes = {attribute.offset: b"\xff" * 11 + b"\1" for attribute in filter(None, located)}
    answer = resolve(patched(tmp_path, ".debug_info", changes), CHAINS)
    assert answer.chains == FIRST_UNIT_LOST


def test_damaged_aranges_cost_nothing(tmp_path):
    answer = resolve(patched(tmp_path, ".debug_aranges", {0: b"\xff" * 20}), CHAINS)
    assert (answer.chains, answer.loss) == (CHAINS, "")


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        (dwarf.compression_header(Codec.ZLIB, 5000) + b"junk" * 99, "damaged"),
        (dwarf.compression_header(Codec.ZSTD, 5000) + b"junk" * 99, "damaged"),
        (dwarf.compression_header(Codec.ZLIB, 5000) + zlib.compress(bytes(9)), "damaged"),
        (dwarf.compression_header(Codec.ZLIB, 9) + zlib.compress(bytes(5000)), "damaged"),
        (struct.pack("<IIQQ", 77, 0, 5000, 1), "compressed in an unknown way"),
        (dwarf.compression_header(Codec.ZLIB, limits.SECTION_BYTES + 1), "limit of 17.2 GB"),
    ],
    ids=["zlib", "zstd", "too little", "too much", "codec", "over the limit"],
)
def test_a_section_that_does_not_inflate_leaves_the_symbols(stored, said, tmp_path):
    contents = {".debug_info": stored}
    path = dwarf.with_sections(SOUND, tmp_path / "f", contents, dwarf.SHF_COMPRESSED)
    answer = resolve(path, CHAINS)
    assert (answer.chains, answer.detail) == (NAMES, Detail.NAMES)
    assert said in answer.loss


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("opening", [b"", struct.pack("<IHBBI", 3 * limits.GIB, 5, 1, 8, 0)])
def test_a_bomb_within_the_limit_needs_little_memory(opening, tmp_path):
    """Four gigabytes of zeros, bare or as one unit."""
    # A zstd frame of one raw block and many run-length blocks, with a window of 128 KiB.
    frame = b"\x28\xb5\x2f\xfd\x00\x38" + (len(opening) << 3).to_bytes(3, "little") + opening
    frame += ((1 << 20 | 2).to_bytes(3, "little") + b"\0") * 32768 + b"\x01\0\0"
    stored = dwarf.compression_header(Codec.ZSTD, 4 * limits.GIB + len(opening)) + frame
    path = dwarf.with_sections(SOUND, tmp_path / "f", {".debug_info": stored}, dwarf.SHF_COMPRESSED)
    program = (
        "import resource, sys; from tests.support.dwarf import *;"
        "resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30));"
        "answer = resolve(Path(sys.argv[1]), expected('gcc-5'));"
        "print(len(answer.chains), answer.loss)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], cwd=ROOT, text=True)
    assert printed.startswith(f"{len(CHAINS)} {'a unit' if opening else 'part of its DWARF is'}")


@pytest.mark.parametrize("source", [SOUND, debug_file("no-aranges")], ids=["aranges", "none"])
def test_a_unit_over_the_limit_names_the_limit_and_costs_only_itself(source, monkeypatch):
    first_size = dwarf.unit_offsets(dwarf.section_bytes(SOUND, ".debug_info"))[1]
    monkeypatch.setattr(limits, "UNIT_BYTES", first_size - 1)
    answer = resolve(source, CHAINS)
    assert all(answer.chains[at] == CHAINS[at] for at in IN_SECOND_UNIT)
    assert f"over the builtin engine's limit of {format_size(first_size - 1)}" in answer.loss
    assert "damaged" not in answer.loss


SEEDS = fuzz_target.seeds()


@settings(
    max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.sampled_from(range(len(SEEDS))), st.randoms(use_true_random=True))
def test_mutations_never_raise(which, random):
    data = bytearray(SEEDS[which])
    for _ in range(random.choice([1, 3, 30])):
        at = random.randrange(len(data))
        data[at] = random.choice([0, 1, 0x7F, 0x80, 0xFF, data[at] ^ 1, random.randrange(256)])
    fuzz_target.run(bytes(data))
