"""Loading a profile with its frames in place, and writing it out."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from symbolize_app import files
from symbolize_app.dump.members import file_member
from symbolize_app.errors import SymbolizeError
from symbolize_app.naming.resolve import Use
from symbolize_app.naming.survey import TOO_LARGE, Survey
from symbolize_app.profile import formats
from symbolize_app.profile.apply import Place, apply_places
from symbolize_app.profile.model import Profile, to_gzip
from symbolize_app.record import Status


def read(survey: Survey, uses: list[Use]) -> tuple[Profile, dict[int, Place]]:
    """The input again, so that a run holds one at a time, and its places by location position."""
    data = survey.entry.member.read()
    if hashlib.sha256(data).hexdigest() != survey.sha256:
        raise SymbolizeError(f"{survey.record.path} changed during the run; run it again")
    places = {
        position: place
        for use in uses
        for position, place in zip(use.usage.positions, use.places)
        if place
    }
    return formats.read_again(data, survey.format), places


def write_all(resolved: Iterable[tuple[Survey, list[Use]]], may_be_lesser: bool) -> None:
    """Sets each record's output, or its failure. A lesser result leaves a fuller one in place."""
    with ThreadPoolExecutor(1) as writer:  # zlib and fsync let the next profile load meanwhile
        writing: Future[None] | None = None
        for survey, uses in resolved:
            with _failing(survey):
                profile, places = read(survey, uses)
                apply_places(profile, places)
                if writing:
                    writing.result()
                writing = writer.submit(_write, survey, profile, may_be_lesser)
        if writing:
            writing.result()


def _write(survey: Survey, profile: Profile, may_be_lesser: bool) -> None:
    record, file = survey.record, survey.entry.output_file
    with _failing(survey):
        if may_be_lesser and _holds_more(file, profile):
            kept = "kept the output of an earlier run, which has more names or lines"
            record.reason = f"{record.reason}\n{kept}" if record.reason else kept
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(file, to_gzip(profile))
        record.output = survey.entry.output


@contextmanager
def _failing(survey: Survey) -> Iterator[None]:
    """What goes wrong in the block fails this profile and no other."""
    try:
        yield
    except SymbolizeError as error:
        survey.give_up(Status.FAILED, str(error))
    except MemoryError:
        survey.give_up(Status.FAILED, TOO_LARGE)
    except OSError as error:
        survey.give_up(Status.FAILED, cannot_write("its output", error))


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
