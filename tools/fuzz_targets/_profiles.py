"""What the targets of the profile formats share."""

from __future__ import annotations

import zlib
from pathlib import Path

from symbolize_app.profile import formats, model
from symbolize_app.profile.formats import folded, mzfg, pprof
from symbolize_app.profile.formats.problems import FormatError
from symbolize_app.util.limits import OverLimit

SAMPLES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "formats"
_INPUTS_PER_WRITE = 16


def samples(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(SAMPLES.glob(pattern))]


def read_and_sometimes_write(data: bytes) -> None:
    """The writers take most of the time, and meet little that is new in most inputs."""
    if zlib.crc32(data) % _INPUTS_PER_WRITE:
        _read(data)
    else:
        read_and_write(data)


def read_and_write(data: bytes) -> None:
    """Whatever is read must come back from each writer with its weight."""
    profile = _read(data)
    if profile is None:
        return
    assert formats.could_be_profile(data[: formats.HEAD_BYTES])
    pprof.validate(profile)
    if not profile.sample_type:  # the writers are given merges, which always have one
        return
    column = model.default_column(profile)
    total = sum(sample.value[column] for sample in profile.sample)
    again = formats.read(mzfg.write(profile, column)).profile
    assert sum(sample.value[0] for sample in again.sample) == total
    lines = folded.write(profile, column).splitlines()
    assert sum(int(line.rpartition(b" ")[2]) for line in lines) == total


def _read(data: bytes) -> model.Profile | None:
    try:
        return formats.read(data).profile
    except (FormatError, OverLimit):
        return None
