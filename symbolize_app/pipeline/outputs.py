"""Each input again, with its frames: written beside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.members import file_member
from symbolize_app.dump.paths import STALE_SUFFIX
from symbolize_app.pipeline import doubts, stamps
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.pipeline.stamps import Fate
from symbolize_app.profile.encoding import PprofFile
from symbolize_app.profile.model import Strings
from symbolize_app.profile.stamp import Stamp
from symbolize_app.profile.table import Table
from symbolize_app.profile.writer import Writer
from symbolize_app.util import files
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.progress import Progress
from symbolize_app.util.units import plural

_T = TypeVar("_T")
_THREADS = 2


def named_file(record: ProfileRecord, writer: Writer, stamp: Stamp | None = None) -> PprofFile:
    """The input with everything that it holds, and the frames of the locations that had none."""
    assert record.message is not None, "the run was made without `for_outputs`"
    profile, (_, mappings, locations) = record.message.load(), record.message
    if comments := doubts.as_comments(record.doubts):
        indexes = map(Strings(profile).index, comments)
        profile.comment.extend(e for e in dict.fromkeys(indexes) if e not in profile.comment)
    return writer.with_frames(profile, mappings, locations, stamp or Stamp((record.sha256,)))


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


def write_outputs(run: Run, inputs: Inputs, progress: Progress) -> None:
    """Sets each record's output or its failure, and sets aside the outputs that are not current."""
    writer, stamped = Writer(run.table, shares_functions=True), stamps.output_stamps(run)
    steps = (
        partial(
            _write,
            record,
            named_file(record, writer, stamp) if record.is_usable else None,
            stamp,
            run.table,
        )
        for record, stamp in stamped.items()
    )
    results = list(in_threads(steps))
    for record, (fate, _, failure) in zip(stamped, results):
        if failure:
            record.status, record.problems = Status.FAILED, [failure]
        elif record.is_usable and record.entry:
            record.output = record.entry.output
            if fate is Fate.KEEP:
                record.problems.append(Problem(ProfileProblem.KEPT_EARLIER_OUTPUT))
    renamed = sum(result.fate is Fate.SET_ASIDE for result in results)
    for file in stamps.left_behind(inputs, {result.older_run for result in results} - {""}):
        with suppress(OSError):
            stamps.set_aside(file)
            renamed += 1
    if renamed:
        progress.step(f"renamed {plural(renamed, 'output')} of an earlier run to *{STALE_SUFFIX}")


def cannot_write(what: str, error: OSError) -> Problem:
    code = ProfileProblem.DISK_FULL if files.is_disk_full(error) else ProfileProblem.CANNOT_WRITE
    return Problem(code, details={"what": what, "cause": files.cause(error)})


class _Written(NamedTuple):
    fate: Fate | None = None  # of the earlier output, if there was one
    older_run: str = ""  # the run that wrote it, if that was from another input
    failure: Problem | None = None


def _write(record: ProfileRecord, named: PprofFile | None, stamp: Stamp, table: Table) -> _Written:
    assert record.entry is not None
    file, written = record.entry.output_file, _Written()
    try:
        data = named.gzipped() if named else None
        if file.is_file() and not file.is_symlink():
            if file.read_bytes() == data:
                return written
            output = stamps.read_output(file_member(file, file.name))
            old = stamps.earlier_stamp(record, output, table) if output else None
            older_run = old.run if old and old.inputs != stamp.inputs else ""
            written = _Written(stamps.fate_of_output(old, stamp, data is not None), older_run)
        if written.fate is Fate.SET_ASIDE:
            stamps.set_aside(file)
        if data and written.fate is not Fate.KEEP:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(file, data)
    except OSError as error:
        return _Written(failure=cannot_write("its output", error) if named else None)
    return written
