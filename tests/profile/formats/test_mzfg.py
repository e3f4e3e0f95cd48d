import pytest

from symbolize_app.profile import model
from symbolize_app.profile.formats import NotAProfile, folded, mzfg, read
from symbolize_app.util.problems import describe
from tests.support.profiles import named_profile
from tests.support.readings import SAMPLES, rows, totals

HEAP = (SAMPLES / "heap.mzfg").read_bytes()


def comments(profile):
    return [model.text(profile, index) for index in profile.comment]


def test_annotations_inline_order_and_escapes():
    reading = read(HEAP)
    assert (reading.format, reading.kind) == ("mzfg", "heap")
    assert rows(reading.profile) == [
        (["inlined\\", "outer<[u8; 4]>", "main"], [12], {"annotation": "worker 1"}),
        ([0x30, "main"], [8], {}),
        ([], [4], {}),
    ]
    assert comments(reading.profile) == ["!!! COMMENT !!!: Open with bin/fgviz /path/to/mzfg"]
    assert not model.is_output(reading.profile)


@pytest.mark.parametrize(
    ("header", "kind"), [(b"Allocated: 4.1 MiB", "heap"), (b"Sampling time (s): 10", "cpu")]
)
def test_kind_without_display_bytes(header, kind):
    assert read(HEAP.replace(b"display_bytes: 1", header)).kind == kind


def test_one_without_symbols_says_why_it_has_no_names():
    reading = read(b"mz_fg_version: 1\n\n" + b"0x10;0x20; 0.25\n" * 100)
    assert "no mappings or build IDs" in describe(*reading.problems)
    assert totals(reading.profile) == [25]


def test_a_newer_version_is_not_guessed_at():
    with pytest.raises(NotAProfile, match="version"):
        read(HEAP.replace(b"version: 1", b"version: 2"))


def test_what_we_write():
    profile = read(HEAP).profile
    written = mzfg.write(profile, 0)
    assert written.decode().split("\n") == [
        "mz_fg_version: 1",
        "written_by: symbolize",
        "sample_type: inuse_space/bytes",
        "display_bytes: 1",
        "comment 1: !!! COMMENT !!!: Open with bin/fgviz /path/to/mzfg",
        "",
        *("0x10;0x20; 12 worker 1", "0x10;0x30; 8", " 4"),
        "",
        *("0x10 main;", r"0x20 outer<[u8\; 4]>;inlined\\;"),
        "",
    ]
    again = read(written).profile
    assert (rows(again), comments(again)) == (rows(profile), comments(profile))
    assert model.is_output(again)


def test_binaries_that_share_an_address_do_not_share_a_name():
    profile = named_profile({"a;b": 1}, ("goroutine", "count"))
    profile.location.add(id=3)
    profile.sample.add(location_id=[3], value=[2])
    for location in profile.location:
        location.address = 1
    reading = read(mzfg.write(profile, 0))
    assert rows(reading.profile) == [(["b", "a"], [1], {}), ([1], [2], {})]
    assert reading.kind == "goroutine"


def test_an_awkward_name_stays_one_frame():
    profile = named_profile({("main", "a;b\nc\x1b[31m\udcff"): 3})
    assert rows(read(mzfg.write(profile, 0)).profile)[0][0] == ["a;b\\nc\\x1b[31m\udcff", "main"]
    assert folded.write(profile, 0) == b"main;a:b\\nc\\x1b[31m\xff 3\n"


def test_folded_stacks_are_root_first_summed_and_sorted():
    profile = read(HEAP.replace(b" 4\n", b" 4\n0x10;0x30; 100\n0x10; 0\n")).profile
    assert folded.write(profile, 0).decode().splitlines() == [
        "[no stack] 4",
        "main;0x30 108",
        "main;outer<[u8: 4]>;inlined\\ 12",
    ]
