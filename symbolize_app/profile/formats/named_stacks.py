"""What the text writers share: a name for every frame, safe to put on one line."""

from __future__ import annotations

import re

from symbolize_app.profile.model import Profile, Sample, text

_CONTROL = re.compile("[\0-\x1f\x7f-\xa0\u2028\u2029]")


def one_line(name: str) -> str:
    """Spells out control characters, which neither format can escape."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], name)


def names_by_location(profile: Profile) -> dict[int, list[str]]:
    """Each location's function names, outermost first. Empty where it has none."""
    names = {
        function.id: one_line(text(profile, function.name) or text(profile, function.system_name))
        for function in profile.function
    }
    return {
        location.id: [name for line in location.line[::-1] if (name := names[line.function_id])]
        for location in profile.location
    }


def weight(sample: Sample, column: int | None) -> int:
    """Each sample counts once in a profile that has no columns."""
    return 1 if column is None else sample.value[column]
