"""Writes each input again, with the frames that it lacked."""

from __future__ import annotations

from contextlib import closing, suppress
from typing import NamedTuple

from symbolize_app.dump.discover import Inputs
from symbolize_app.dump.members import file_member
from symbolize_app.dump.paths import STALE_SUFFIX
from symbolize_app.pipeline import doubts, stamps
from symbolize_app.pipeline.problems import ProfileProblem
from symbolize_app.pipeline.run import ProfileRecord, Run
from symbolize_app.pipeline.stamps import Fate
from symbolize_app.profile.stamp import Stamp
from symbolize_app.profile.table import Table
from symbolize_app.profile.writer import Draft, FrameAdder
from symbolize_app.util import files
from symbolize_app.util.limits import MIB
from symbolize_app.util.problems import Problem, Status
from symbolize_app.util.progress import Progress, waiting
from symbolize_app.util.units import plural
from symbolize_app.util.workers import map_in_order, worker_count

_BYTES_PER_WORKER = 12 * MIB  # of messages; a worker first has to encode the functions


def frame_adder(run: Run) -> FrameAdder:
    """Returns what finishes the drafts of this run's profiles."""
    locations = run.table.locations
    named = {index: locations[index] for index in run.were_bare if locations[index].lines}
    return FrameAdder(named, shares_functions=True)


def draft_of(record: ProfileRecord, stamp: Stamp) -> Draft:
    assert record.message is not None, "the run was made without `for_outputs`"
    read, _, mappings, locations = record.message
    return Draft(read(), mappings, locations, stamp, doubts.as_comments(record.doubts))


def write_outputs(run: Run, inputs: Inputs, progress: Progress) -> None:
    """Sets each record's output or its failure, and sets aside the outputs that are not current.

    Workers only make the bytes, so one that is killed leaves no half-written file.
    """
    stamped = stamps.output_stamps(run)
    sizes = {r: r.message.size for r in stamped if r.is_usable and r.message}
    workers = worker_count(sum(sizes.values()) - max(sizes.values(), default=0), _BYTES_PER_WORKER)
    drafts = (draft_of(record, stamped[record]) for record in sizes)
    results = []
    with (
        waiting(progress, "writing the named profiles", len(stamped)) as advance,
        closing(map_in_order(frame_adder(run).gzipped, drafts, workers)) as contents,
    ):
        for record, stamp in stamped.items():
            data = next(contents) if record in sizes else None
            results.append(_write(record, data, stamp, run.table))
            advance()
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


def _write(record: ProfileRecord, data: bytes | None, stamp: Stamp, table: Table) -> _Written:
    assert record.entry is not None
    file, written = record.entry.output_file, _Written()
    try:
        if file.is_file() and not file.is_symlink():
            if file.read_bytes() == data:
                return written
            old = stamps.earlier_stamp(record, file_member(file, file.name), table)
            older_run = old.run if old and old.inputs != stamp.inputs else ""
            written = _Written(stamps.fate_of_output(old, stamp, data is not None), older_run)
        if written.fate is Fate.SET_ASIDE:
            stamps.set_aside(file)
        if data and written.fate is not Fate.KEEP:
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(file, data)
    except OSError as error:
        return _Written(failure=cannot_write("its output", error) if data else None)
    return written
