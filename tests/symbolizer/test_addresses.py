"""Addresses become the right function or stay bare, with whatever files there are."""

import pytest

from symbolize_app.binary.calls import LONGEST_CALL, ends_in_call
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Frame
from symbolize_app.binary.symbols import read_symbols
from symbolize_app.symbolizer.normalize import possible_code
from tests.support import dumps, profiles
from tests.support.cli import record_of
from tests.support.fixtures import SMALL, binary
from tests.support.tools import path_with, require

BUILTIN = ("--engine", "builtin")


def name(profile, tmp_path, *options):
    """The run record, and the output's chains if there is one."""
    file = profiles.write(tmp_path / "pod.memprof.pprof.gz", profile)
    record = record_of(file, *BUILTIN, *options)
    output = dumps.output_of(file)
    return record, profiles.chains(profiles.read(output)) if output.exists() else None


def expected(fixture, addresses=None):
    return [fixture.expected[each] for each in addresses or fixture.call_sites]


def both_readings_fit(fixture, *, as_calls):
    """Call sites whose file offset, misread as an ELF address or the reverse, is in a function."""
    with open_elf(fixture.path) as elf:
        symbols = read_symbols(elf)
    (code,) = fixture.layout.code
    shift = code.elf_address - code.file_offset
    found = [each for each in fixture.call_sites if symbols.at(each - shift)]
    assert shift == 0x1000
    return [each for each in found if (each - shift in fixture.expected) == as_calls]


@pytest.mark.parametrize("fixture", SMALL)
def test_a_debug_file_alone_proves_every_form(fixture, tmp_path):
    files = [dumps.one_pod(tmp_path, fixture, form, form=form) for form in profiles.FORMS]
    record = record_of(tmp_path, *BUILTIN, "--symbols", binary(fixture).debug)

    assert record["exit_code"] == 0, record
    for file in files:
        assert profiles.chains(profiles.read(dumps.output_of(file))) == expected(binary(fixture))


@pytest.mark.parametrize("fixture", SMALL)
def test_the_true_offset_is_among_those_that_a_debug_file_allows(fixture):
    with open_elf(binary(fixture).debug) as elf:
        offsets = [each.file_offset for each in possible_code(elf.layout)]
    assert binary(fixture).layout.code[0].file_offset in offsets


def test_a_part_of_a_segment_needs_the_executable(tmp_path):
    lld = binary("cpp-lld")
    profile = profiles.bare_profile(lld, "real")
    profile.mapping[1].memory_limit += 0x1000  # no longer the segment's own size
    url = dumps.server_folder(tmp_path / "server", lld.build_id, debuginfo=lld.debug)

    record, chains = name(profile, tmp_path, "--server", url)
    assert (record["profiles"][0]["status"], chains) == ("FAILED", None)
    assert "the executable is needed" in record["profiles"][0]["reason"]

    dumps.server_folder(tmp_path / "server", lld.build_id, executable=lld.stripped)
    assert name(profile, tmp_path, "--server", url)[1] == expected(lld)


def test_comments_that_a_merge_has_shuffled_are_not_believed(tmp_path):
    lld = binary("cpp-lld")
    profile = profiles.bare_profile(lld, "A")
    profile.comment[:] = profile.comment[::-1]
    assert name(profile, tmp_path, "--symbols", lld.path)[1] == expected(lld)


def test_code_bytes_decide_where_symbols_do_not(tmp_path):
    lld = binary("cpp-lld")
    addresses = both_readings_fit(lld, as_calls=False)
    profile = profiles.bare_profile(lld, "B", addresses)

    record, chains = name(profile, tmp_path, "--symbols", lld.debug)
    assert chains is None
    assert "--addresses file-offset" in record["profiles"][0]["reason"]

    both = ("--symbols", lld.debug, "--symbols", lld.stripped)
    assert name(profile, tmp_path, *both)[1] == expected(lld, addresses)


@pytest.mark.parametrize(("stated", "shift"), [("file-offset", 0), ("elf", -0x1000)])
def test_where_nothing_decides_the_user_does(stated, shift, tmp_path):
    lld = binary("rust-lld")
    addresses = both_readings_fit(lld, as_calls=False)[:1]  # one call is no proof
    profile = profiles.bare_profile(lld, "B", addresses)

    record, chains = name(profile, tmp_path, "--symbols", lld.path)
    assert (record["exit_code"], chains) == (1, None)
    assert "--addresses" in record["profiles"][0]["reason"]

    _, ((*_, outermost),) = name(profile, tmp_path, "--symbols", lld.path, "--addresses", stated)
    with open_elf(lld.path) as elf:
        assert outermost.linkage_name == read_symbols(elf).at(addresses[0] + shift).name


def test_one_address_in_the_plt_does_not_decide(tmp_path):
    lld = binary("cpp-lld")
    with open_elf(lld.path) as elf:
        in_plt = elf.section(".plt").elf_address + 0x10
    call = both_readings_fit(lld, as_calls=False)[0]
    profile = profiles.bare_profile(lld, "B", [in_plt, call])
    assert name(profile, tmp_path, "--symbols", lld.path)[1] is None
    _, chains = name(profile, tmp_path, "--symbols", lld.path, "--addresses", "file-offset")
    assert chains == [(Frame("__cxa_finalize@plt"),), lld.expected[call]]


def test_the_symbols_outrank_a_wrong_flag(tmp_path):
    lld = binary("cpp-lld")
    profile = profiles.bare_profile(lld, "B")
    assert name(profile, tmp_path, "--symbols", lld.path, "--addresses", "elf")[1] == expected(lld)


def test_an_address_outside_its_mapping_stays_bare(tmp_path):
    fixture = binary("cpp-ld")
    profile = profiles.bare_profile(fixture, "real", fixture.call_sites[:10])
    profile.location[0].address = fixture.call_sites[0]  # as if someone had converted it already
    record, chains = name(profile, tmp_path, "--symbols", fixture.path)
    assert chains == [(), *expected(fixture)[1:10]]
    assert "outside its code" in record["profiles"][0]["reason"]


def test_locations_without_a_mapping_keep_their_weight(tmp_path):
    fixture = binary("cpp-ld")
    profile = profiles.bare_profile(fixture, addresses=fixture.call_sites[:70])
    for location in profile.location:
        location.mapping_id *= location.id % 10 == 0
    record, _ = name(profile, tmp_path, "--symbols", fixture.debug)

    (row,) = record["profiles"]
    assert (row["status"], row["named_share"]) == ("PARTIAL", pytest.approx(0.1))
    assert profiles.read(tmp_path / row["output"]).sample == profile.sample


@pytest.mark.parametrize("symbolizer", ["llvm-symbolizer-19", "addr2line"])
def test_pprof_never_names_the_nearest_symbol(symbolizer, tmp_path):
    fixture = binary("cpp-ld")
    with open_elf(fixture.path) as elf:
        text, symbols = elf.section(".text"), read_symbols(elf)
    code = range(text.elf_address, text.elf_address + text.size)
    padding = [each for each in code if not symbols.at(each)][-2:]
    profile = profiles.bare_profile(fixture, addresses=[*padding, *fixture.call_sites[:5]])
    file = profiles.write(tmp_path / "pod.memprof.pprof.gz", profile)
    tools = {"pprof": require("pprof"), symbolizer: require(symbolizer)}
    path = path_with(tmp_path / "bin", **tools)

    record = record_of(file, "--symbols", fixture.debug, env={"PATH": path})
    assert record["binaries"][0]["engine"] == "pprof"
    chains = profiles.chains(profiles.read(dumps.output_of(file)))
    assert chains == [(), (), *expected(fixture)[:5]]


@pytest.mark.parametrize("fixture", ["cpp-ld", "rust-lld", "cpp-aarch64", "heap"])
def test_calls_are_told_from_other_code(fixture):
    found = binary(fixture)
    (code,), data = found.layout.code, found.path.read_bytes()

    def is_call(address):
        end = address + 1 - code.elf_address + code.file_offset
        return ends_in_call(found.layout.machine, data[end - LONGEST_CALL : end])

    assert all(map(is_call, found.call_sites))
    assert sum(is_call(each - 8) for each in found.call_sites) < len(found.call_sites) / 4
