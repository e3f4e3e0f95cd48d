"""What the targets of the profile formats share."""

from __future__ import annotations

from pathlib import Path

from symbolize_app.profile import formats, model
from symbolize_app.profile.formats import folded, mzfg, validate
from symbolize_app.util.limits import OverLimit

SAMPLES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "formats"


def samples(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(SAMPLES.glob(pattern))]


def read_and_write(data: bytes) -> None:
    """Whatever is read must be valid, and must come back from each writer with its weight."""
    worth_reading = formats.could_be_profile(data[: formats.HEAD_BYTES])
    try:
        profile = formats.read(data).profile
    except (formats.NotAProfile, formats.DamagedProfile, OverLimit):
        return
    assert worth_reading
    validate.validate(profile)
    column = model.default_column(profile)
    total = sum(1 if column is None else sample.value[column] for sample in profile.sample)
    again = formats.read(mzfg.write(profile, column)).profile
    assert sum(sample.value[0] for sample in again.sample) == total
    lines = folded.write(profile, column).splitlines()
    assert sum(int(line.rpartition(b" ")[2]) for line in lines) == total
