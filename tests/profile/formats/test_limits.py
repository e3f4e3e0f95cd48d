"""Small files that would expand without end, run as a user would under a 2 GB memory cap."""

import gzip
import json
import resource
import subprocess
import sys

import pytest

from symbolize_app.profile.formats import read
from symbolize_app.util import limits
from tests.support.cli import PROGRAM, environment
from tests.support.profiles import named_profile, write
from tests.support.readings import SAMPLES

START = named_profile({"main;f": 1}).SerializeToString()


def repeated(start, piece, megabytes):
    """Gzip members may follow one another, which makes a bomb quick to build."""
    return gzip.compress(start) + gzip.compress(piece * (limits.MIB // len(piece))) * megabytes


def record(number, content):
    size, length = len(content), b""
    while size > 0x7F:
        size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def layered(count):
    data = START
    for _ in range(count):
        data = gzip.compress(data)
    return data


def stack_of(depth, inlined=1, samples=1):
    profile = named_profile({"f": 1})
    for _ in range(inlined - 1):
        profile.location[0].line.add(function_id=1)
    for _ in range(samples):
        profile.sample.add(location_id=[1] * depth, value=[1])
    return profile.SerializeToString()


def bombs():
    """Each file's name, content, and the limit that it must be refused for."""
    too_deep = limits.STACK_DEPTH + 1
    many_frames = record(2, record(1, b"\x01" * 50_000))
    many_labels = record(2, b"\x1a\x00" * 50_000)
    text = b"goroutine profile: total 1\n1 @"
    return [
        ("size", repeated(START, b"\0", 4096), "inflated size is over the limit of 256 MiB"),
        ("zeros", repeated(b"", b"\0", 4096), "inflated size"),
        (
            "layers",
            layered(limits.COMPRESSION_LAYERS + 1),
            "compression layers is over the limit of 4",
        ),
        ("members", gzip.compress(START) + gzip.compress(b"") * limits.GZIP_MEMBERS, "members"),
        ("depth", stack_of(too_deep), "depth is over the limit of 100,000 frames"),
        ("inlined-depth", stack_of(1000, inlined=1000), "depth"),
        ("inlined-frames", stack_of(100, inlined=1000, samples=400), "number of frames"),
        ("samples", repeated(START, b"\x12\x00", 100), "number of records"),
        ("frames", repeated(START, many_frames, 100), "number of frames"),
        ("labels", repeated(START, many_labels, 100), "number of labels"),
        ("one-sample", gzip.compress(START + record(2, b"\x1a\x00" * 3_000_000)), "4 MiB"),
        ("text-depth", text + b" 0x1" * too_deep + b"\n", "depth"),
        ("text-line", repeated(text, b" 0x1", 100), "length of line 2"),
        ("text-lines", repeated(text, b"\n", 100), "number of lines"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_each_bomb_is_refused_for_its_limit_and_the_rest_goes_on(tmp_path):
    expected = {}
    for name, data, limit in bombs():
        (tmp_path / f"{name}.pprof").write_bytes(data)
        expected[f"{name}.pprof"] = limit
    write(tmp_path / "whole.pprof", named_profile({"main;f": 1}))
    result = subprocess.run(
        [*PROGRAM, tmp_path, "--offline", "--json"],
        env=environment(),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * limits.GIB,) * 2),
    )
    assert result.returncode == 1 and b"Traceback" not in result.stderr, result.stderr
    profiles = {row["path"]: row for row in json.loads(result.stdout)["profiles"]}
    assert profiles.pop("whole.pprof")["status"] == "OK"
    for path, limit in expected.items():
        assert profiles[path]["status"] == "FAILED", path
        assert limit in profiles[path]["reason"], path


def test_the_limits_themselves_are_allowed():
    assert len(read(layered(limits.COMPRESSION_LAYERS)).profile.sample) == 1
    assert len(read(stack_of(limits.STACK_DEPTH)).profile.sample) == 2


def test_a_profile_large_enough_to_be_counted_first_is_read_whole():
    padding = record(6, b"x" * 1000) * 5000
    assert len(read(START + padding).profile.string_table) == 5 + 5000


@pytest.mark.parametrize("limit", ["PROFILE_RECORDS", "PROFILE_FRAMES", "PROFILE_PARTS"])
def test_text_is_held_to_the_same_counts(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(limits.OverLimit, match="limit of 10;"):
        read((SAMPLES / "goroutine-debug1.txt").read_bytes())
