"""Each input again, with its frames: as a message, as bytes, and as a file beside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from symbolize_app.dump.members import file_member
from symbolize_app.pipeline.earlier import output_of
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.model import Profile, to_gzip
from symbolize_app.profile.writer import Writer
from symbolize_app.util import files
from symbolize_app.util.problems import Problem, Status

_T = TypeVar("_T")
_THREADS = 2


def named_message(record: ProfileRecord, writer: Writer) -> Profile:
    """The input with everything that it holds, and the frames of the locations that had none."""
    assert record.message is not None, "the run was made without `for_outputs`"
    profile, indexes = record.message.load()
    positions = dict(enumerate(indexes))
    if profile.function:
        for position in _already_named(profile):
            del positions[position]
    writer.name_locations(profile, positions)
    return profile


def in_threads(steps: Iterable[Callable[[], _T]]) -> Iterator[_T]:
    """The results in order. Deflating and syncing let the next step be prepared meanwhile."""
    with ThreadPoolExecutor(_THREADS) as threads:
        running: deque[Future[_T]] = deque()
        for step in steps:
            running.append(threads.submit(step))
            if len(running) > _THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def write_outputs(run: Run) -> None:
    """Sets each record's output, or its failure. A lesser result leaves a fuller one in place."""
    writer = Writer(run.table)

    def step(record: ProfileRecord) -> Callable[[], None]:
        profile = named_message(record, writer)
        return lambda: _write(record, profile)

    records = [each for each in run.profiles if each.is_usable and not each.is_output]
    list(in_threads(map(step, records)))


def cannot_write(what: str, error: OSError) -> Problem:
    code = ProfileProblem.DISK_FULL if files.is_disk_full(error) else ProfileProblem.CANNOT_WRITE
    return Problem(code, details={"what": what, "cause": files.cause(error)})


def _write(record: ProfileRecord, profile: Profile) -> None:
    assert record.entry is not None
    file = record.entry.output_file
    try:
        data = to_gzip(profile)
        if _holds_more(file, profile, len(data)):
            record.problems.append(Problem(ProfileProblem.KEPT_EARLIER_OUTPUT))
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(file, data)
        record.output = record.entry.output
    except OSError as error:
        record.status, record.problems = Status.FAILED, [cannot_write("its output", error)]


def _already_named(profile: Profile) -> Iterator[int]:
    """Positions in `profile.location`. No `has_functions` flag is believed."""
    strings = profile.string_table[:]
    blank = {index for index, raw in enumerate(strings) if raw in (b"", b"??")}
    nameless = {f.id for f in profile.function if f.name in blank and f.system_name in blank}
    for position, location in enumerate(profile.location):
        lines = location.line
        if lines and (not nameless or any(line.function_id not in nameless for line in lines)):
            yield position


def _holds_more(file: Path, profile: Profile, size: int) -> bool:
    """Whether the file is this profile with the same names and more. If so, it is larger."""
    if file.is_symlink() or not file.is_file() or file.stat().st_size <= size:
        return False
    earlier = output_of(profile, file_member(file, file.name))
    if earlier is None:
        return False
    old, new = _outermost_frames(earlier), _outermost_frames(profile)
    agrees = all(key in old and old[key][0] == name for key, (name, _) in new.items())
    return agrees and old != new and all(old[key] >= new[key] for key in new)


def _outermost_frames(profile: Profile) -> dict[int, tuple[bytes, bool]]:
    """By location ID: the linkage name, and whether there is a line number."""
    names = {each.id: profile.string_table[each.system_name] for each in profile.function}
    return {
        each.id: (names[each.line[-1].function_id], each.line[-1].line > 0)
        for each in profile.location
        if each.line
    }
