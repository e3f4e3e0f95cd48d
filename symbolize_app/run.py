"""What the pipeline hands to the views."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from symbolize_app.profile.apply import FrameWriter
from symbolize_app.profile.model import Profile
from symbolize_app.profile.places import Place
from symbolize_app.record import ProfileRecord, RunRecord


@dataclass(frozen=True)
class NamedProfile:
    """An OK or PARTIAL profile. Profiles are loaded one at a time so that memory stays flat."""

    record: ProfileRecord
    format: str  # as `Reading.format`
    time_nanos: int  # when it was taken; 0 where it does not say
    read: Callable[[], tuple[Profile, dict[int, Place]]]  # a fresh copy, and its new frames

    def load(self) -> Profile:
        """A fresh copy with the frames written into it, which only a file needs."""
        profile, places = self.read()
        FrameWriter().write(profile, places)
        return profile


@dataclass(frozen=True)
class Run:
    title: str  # the dump's name, with no folder of this machine
    record: RunRecord
    profiles: list[NamedProfile]
    why_bare: Callable[[Profile, int], str]  # the reason for a mapping ID's unnamed frames
