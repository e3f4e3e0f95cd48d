"""Each input again, with its frames: written beside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from symbolize_app.dump.members import file_member
from symbolize_app.pipeline import doubts
from symbolize_app.pipeline.earlier import output_of
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.profile.encoding import PprofFile
from symbolize_app.profile.model import Profile, Strings
from symbolize_app.profile.writer import Writer
from symbolize_app.util import files
from symbolize_app.util.fork import in_child
from symbolize_app.util.problems import Problem, Status

_T = TypeVar("_T")
_THREADS = 2


def named_file(record: ProfileRecord, writer: Writer) -> PprofFile:
    """The input with everything that it holds, and the frames of the locations that had none."""
    assert record.message is not None, "the run was made without `for_outputs`"
    profile, locations = record.message.load()
    if comments := doubts.as_comments(record.doubts):
        indexes = map(Strings(profile).index, comments)
        profile.comment.extend(e for e in dict.fromkeys(indexes) if e not in profile.comment)
    return writer.with_frames(profile, record.message.mappings, locations)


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


@contextmanager
def writing_outputs(run: Run) -> Iterator[Callable[[], bool]]:
    """Writes on another core. The function that it gives waits, and says whether all went well.

    That sets each record's output, or its failure. A lesser result leaves a fuller one in place.
    """
    # A profile that was made from a log has no entry.
    records = [e for e in run.profiles if e.is_usable and e.entry and not e.is_output]

    def write_all() -> list[Problem | None]:
        writer = Writer(run.table, shares_functions=True)
        return list(in_threads(partial(_write, e, named_file(e, writer)) for e in records))

    def finish() -> bool:
        problems = written()
        for record, problem in zip(records, problems):
            assert record.entry is not None
            if problem and problem.code is not ProfileProblem.KEPT_EARLIER_OUTPUT:
                record.status, record.problems = Status.FAILED, [problem]
            else:
                record.output = record.entry.output
                record.problems += [problem] if problem else []
        return not any(problems)

    with in_child(write_all, run.is_large) as written:
        yield finish


def cannot_write(what: str, error: OSError) -> Problem:
    code = ProfileProblem.DISK_FULL if files.is_disk_full(error) else ProfileProblem.CANNOT_WRITE
    return Problem(code, details={"what": what, "cause": files.cause(error)})


def _write(record: ProfileRecord, named: PprofFile) -> Problem | None:
    assert record.entry is not None
    file = record.entry.output_file
    try:
        data = named.gzipped()
        if _holds_more(file, named, len(data)):
            return Problem(ProfileProblem.KEPT_EARLIER_OUTPUT)
        file.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(file, data)
    except OSError as error:
        return cannot_write("its output", error)
    return None


def _holds_more(file: Path, named: PprofFile, size: int) -> bool:
    """Whether the file is this profile with the same names and more. If so, it is larger."""
    if file.is_symlink() or not file.is_file() or file.stat().st_size <= size:
        return False
    profile = named.message()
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
