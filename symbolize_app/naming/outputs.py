"""Loading a profile with its frames in place, and writing it out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from symbolize_app.dump.members import file_member
from symbolize_app.naming.resolve import Use
from symbolize_app.naming.survey import Survey
from symbolize_app.profile import formats
from symbolize_app.profile.apply import FrameWriter
from symbolize_app.profile.model import Profile, to_gzip
from symbolize_app.profile.outline import TOO_LARGE
from symbolize_app.profile.places import Place
from symbolize_app.record import Status
from symbolize_app.util import files
from symbolize_app.util.errors import SymbolizeError

KEPT = "kept the output of an earlier run, which has more names or lines"


def read(survey: Survey, uses: list[Use]) -> tuple[Profile, dict[int, Place]]:
    """A fresh copy of the input, and its places by position in `profile.location`."""
    places = {
        position: place
        for use in uses
        for position, place in zip(use.usage.positions, use.places)
        if place
    }
    return survey.read_again(), places


def write_all(resolved: Iterable[tuple[Survey, list[Use]]]) -> None:
    """Sets each record's output, or its failure. A lesser result leaves a fuller one in place."""
    frames = FrameWriter()
    with ThreadPoolExecutor(1) as writer:  # zlib and fsync let the next profile load meanwhile
        writing: Future[None] | None = None
        for survey, uses in resolved:
            with _failing(survey):
                profile, places = read(survey, uses)
                frames.write(profile, places)
                if writing:
                    writing.result()
                writing = writer.submit(_write, survey, profile)
        if writing:
            writing.result()


def _write(survey: Survey, profile: Profile) -> None:
    record, file = survey.record, survey.entry.output_file
    with _failing(survey):
        data = to_gzip(profile)
        if _holds_more(file, profile, len(data)):
            record.reason = f"{record.reason}\n{KEPT}" if record.reason else KEPT
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(file, data)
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


def _holds_more(file: Path, profile: Profile, size: int) -> bool:
    """Whether the file is this profile with the same names and more. If so, it is larger."""
    if file.is_symlink() or not file.is_file() or file.stat().st_size <= size:
        return False
    with suppress(SymbolizeError):
        earlier = formats.read(file_member(file, file.name).read()).profile
        old, new = _outermost_frames(earlier), _outermost_frames(profile)
        if earlier.sample == profile.sample and new.keys() <= old.keys():
            is_agreed = all(old[key][0] == name for key, (name, _) in new.items())
            return is_agreed and old != new and all(old[key] >= new[key] for key in new)
    return False


def _outermost_frames(profile: Profile) -> dict[tuple[int, int], tuple[bytes, bool]]:
    """By location ID and address: the linkage name, and whether there is a line number."""
    names = {each.id: profile.string_table[each.system_name] for each in profile.function}
    return {
        (each.id, each.address): (names[each.line[-1].function_id], each.line[-1].line > 0)
        for each in profile.location
        if each.line
    }
