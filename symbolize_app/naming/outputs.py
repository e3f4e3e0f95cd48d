"""Loading a profile with its frames in place, and writing it out."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from symbolize_app import files
from symbolize_app.dump.members import file_member
from symbolize_app.errors import SymbolizeError
from symbolize_app.naming.resolve import Use
from symbolize_app.naming.survey import Survey
from symbolize_app.profile import formats
from symbolize_app.profile.apply import apply_places
from symbolize_app.profile.model import Profile, to_gzip
from symbolize_app.record import Status


def load(survey: Survey, uses: list[Use]) -> Profile:
    """Reads the input again, so that a run holds one profile at a time."""
    data = survey.entry.member.read()
    if hashlib.sha256(data).hexdigest() != survey.sha256:
        raise SymbolizeError(f"{survey.record.path} changed during the run; run it again")
    profile = formats.read(data).profile
    places = (pair for use in uses for pair in zip(use.usage.positions, use.places()))
    apply_places(profile, ((position, place) for position, place in places if place))
    return profile


def write(survey: Survey, uses: list[Use], may_be_lesser: bool) -> None:
    """Sets the record's output, or its failure. A lesser result leaves a fuller one in place."""
    record, file = survey.record, survey.entry.output_file
    try:
        profile = load(survey, uses)
        if may_be_lesser and _holds_more(file, profile):
            kept = "kept the output of an earlier run, which has more names or lines"
            record.reason = f"{record.reason}\n{kept}" if record.reason else kept
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(file, to_gzip(profile))
    except SymbolizeError as error:
        survey.give_up(Status.FAILED, str(error))
    except MemoryError:
        survey.give_up(Status.FAILED, "too large for this machine's memory")
    except OSError as error:
        survey.give_up(Status.FAILED, cannot_write("its output", error))
    else:
        record.output = survey.entry.output


def cannot_write(what: str, error: OSError) -> str:
    advice = "free some space, or use" if files.is_disk_full(error) else "use"
    return f"cannot write {what}: {files.cause(error)}; {advice} --out DIR to write elsewhere"


def _holds_more(file: Path, profile: Profile) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with suppress(SymbolizeError):
        earlier = formats.read(file_member(file, file.name).read()).profile
        addresses = [[each.address for each in p.location] for p in (earlier, profile)]
        if addresses[0] == addresses[1] and earlier.sample == profile.sample:
            return any(old > new for old, new in zip(_fullness(earlier), _fullness(profile)))
    return False


def _fullness(profile: Profile) -> tuple[int, int]:
    """The locations with a name, and those with a line number."""
    named = [location.line for location in profile.location if location.line]
    return len(named), sum(any(each.line for each in lines) for lines in named)
