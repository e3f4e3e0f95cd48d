import gzip
import io
import tarfile
import zipfile

import pytest

from symbolize_app.profile.formats import (
    HEAD_BYTES,
    DamagedProfile,
    NotAProfile,
    could_be_profile,
    read,
)
from symbolize_app.profile.model import Strings
from tests.support.fixtures import binary
from tests.support.profiles import bare_profile, named_profile
from tests.support.readings import SAMPLES, rows, totals

GO = (SAMPLES / "go.pb").read_bytes()
LOG = b"2026-01-02T03:04:05Z \x1b[32mINFO\x1b[0m server: listening\n" * 200


def archive(kind):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as opened:
            opened.writestr("heap.pprof", GO)
    else:
        with tarfile.open(fileobj=buffer, mode="w") as opened:
            opened.addfile(tarfile.TarInfo("heap.pprof"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        GO,
        gzip.compress(GO),
        gzip.compress(gzip.compress(GO)),
        gzip.compress(GO[:10]) + gzip.compress(GO[10:]),
        gzip.compress(GO) + bytes(512),
    ],
    ids=["bare", "gzipped", "twice", "two members", "padded"],
)
def test_gzip_makes_no_difference(data):
    assert could_be_profile(data[:HEAD_BYTES])
    reading = read(data)
    assert (reading.format, reading.kind, totals(reading.profile)) == ("pprof", "goroutine", [8])


def test_invalid_utf8_survives():
    profile = named_profile({"main;\udcff": 1}, labels={"k\udcfe": "v\udcfd"})
    assert read(profile.SerializeToString()).profile == profile
    assert rows(profile) == [(["\udcff", "main"], [1], {"k\udcfe": "v\udcfd"})]


@pytest.mark.parametrize(
    ("sample_type", "period_type", "kind"),
    [
        ("inuse_space", "space", "heap"),
        ("alloc_objects", "", "heap"),
        ("samples", "", "cpu"),
        ("samples", "cpu", "cpu"),
        ("samples", "wallclock", "other"),
        ("delay", "contentions", "contention"),
        ("threadcreate", "", "threadcreate"),
        ("open_files", "", "other"),
    ],
)
def test_kind(sample_type, period_type, kind):
    profile = named_profile({"main": 1}, (sample_type, "count"))
    profile.period_type.type = Strings(profile).index(period_type)
    assert read(profile.SerializeToString()).kind == kind


@pytest.mark.parametrize(
    ("data", "looks"),
    [
        (b"", "empty"),
        (b" \r\n", "blank"),
        (LOG, "a log"),
        (b"HiPs`a", "a log"),  # these three are valid protobuf
        (b"\n\n a b c d e", "a log"),
        (b"2" + b"0" * 49, "a log"),
        (b"goroutine leak found\n", "a log"),
        (b"panic: boom\n\ngoroutine 1 [running]:\n", "a log"),
        (b"id,name\n1,a\n", "CSV"),
        (b'\xef\xbb\xbf{"error": "forbidden"}', "JSON"),
        (b"\n<!DOCTYPE html>\n<html>", "an HTML page"),
        (b"# HELP up Whether it is.\n", "Prometheus"),
        (b"--- threadz 1 ---\n", "pprof -proto"),
        (b"--- contentionz 1 ---\nformat = java\n", "pprof -proto"),
        (binary("cpp-lld").path.read_bytes(), "ELF"),
        (archive("zip"), "zip"),
        (archive("tar"), "tar"),
        (bytes(100), "binary data"),
        (b"\x12\x00", "binary data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(data, looks):
    for form in (data, gzip.compress(data)):
        assert not could_be_profile(form[:HEAD_BYTES])
        with pytest.raises(NotAProfile, match=looks):
            read(form)


def test_a_log_that_is_still_being_compressed_is_no_damaged_profile():
    with pytest.raises(NotAProfile, match="a log"):
        read(gzip.compress(LOG)[:-20])


def test_every_cut_of_a_gzipped_profile_says_where_it_ends():
    whole = gzip.compress(GO)
    for size in range(2, len(whole), 7):
        assert could_be_profile(whole[:size])
        with pytest.raises(DamagedProfile, match=f"truncated.* byte {size:,}$"):
            read(whole[:size])


def test_every_cut_of_a_bare_profile_is_damage():
    whole = bare_profile(binary("cpp-lld"), addresses=[0x1000, 0x2000]).SerializeToString()
    for size in range(6, len(whole)):
        with pytest.raises(DamagedProfile, match="truncated"):
            read(whole[:size])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(GO)[:-8] + bytes(8), "incorrect data check"),
        (gzip.compress(GO) + b"curl: (18) closed", "other data follows"),
        (GO + b"\x07", f"no record starts at byte {len(GO):,}"),
        (GO + b"\x12\x02\x0a\x05", f"a sample record at byte {len(GO):,}"),
        (GO + GO, "joined with `cat`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corruption_says_what_and_where(data, message):
    with pytest.raises(DamagedProfile, match=message):
        read(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: p.sample[0].location_id.append(99), "location 99"),
        (lambda p: p.sample[0].location_id.append(0), "location 0"),
        (lambda p: p.sample[0].value.append(1), "2 values"),
        (lambda p: p.sample[0].label.add(key=1, str=99), "string 99"),
        (lambda p: p.sample[0].label.add(key=1, num_unit=-1), "string -1"),
        (lambda p: p.location[0].line.add(function_id=99), "function 99"),
        (lambda p: p.location[0].line.add(line=3), "line without a function"),
        (lambda p: p.location.add(id=9, mapping_id=7), "mapping 7"),
        (lambda p: p.location.add(id=1), "two locations"),
        (lambda p: p.location.add(address=1), "location has no ID"),
        (lambda p: p.function.add(id=9, filename=99), "string 99"),
        (lambda p: p.mapping.add(id=1, build_id=99), "string 99"),
        (lambda p: p.comment.append(99), "string 99"),
        (lambda p: setattr(p, "default_sample_type", 99), "string 99"),
        (lambda p: setattr(p.period_type, "unit", 99), "string 99"),
        (lambda p: p.string_table.insert(0, b"x"), "empty string"),
    ],
)
def test_nothing_may_dangle(damage, message):
    profile = named_profile({"main;f": 1})
    damage(profile)
    with pytest.raises(DamagedProfile, match=message):
        read(profile.SerializeToString())


def test_an_id_that_is_written_twice_counts_as_its_last():
    profile = named_profile({"main;f": 1})
    profile.sample.add(location_id=[8], value=[1])
    location_8_then_9, location_without_id = b"\x22\x04\x08\x08\x08\x09", b"\x22\x00"
    with pytest.raises(DamagedProfile):
        read(profile.SerializeToString() + location_8_then_9 + location_without_id)


def test_a_named_location_needs_no_mapping():
    profile = named_profile({"main;f": 1})
    profile.location[0].mapping_id = 1
    assert read(profile.SerializeToString()).profile == named_profile({"main;f": 1})
