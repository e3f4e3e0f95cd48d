"""The whole flow. Binaries are symbolized, not profiles: loading debug info is nearly all the cost.

discover -> survey -> addresses per binary -> remembered frames -> debug file -> engine
         -> judge -> apply -> write -> run record
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from symbolize_app.dump.discover import Inputs
from symbolize_app.naming import judge, outputs
from symbolize_app.naming.census import take_census
from symbolize_app.naming.resolve import Use, resolve
from symbolize_app.naming.survey import Survey
from symbolize_app.record import NOT_SELECTED, ProfileRecord, Status
from symbolize_app.run import NamedProfile, Run
from symbolize_app.symbolizer.symbolizer import Options, Symbolizer
from symbolize_app.util.progress import Progress

__all__ = ["Options", "symbolize"]


def symbolize(
    inputs: Inputs,
    options: Options,
    progress: Progress,
    *,
    write: bool,
    keep: Callable[[ProfileRecord], bool] | None = None,
) -> Run:
    """One bad profile or binary never stops the rest: the record says what became of each."""
    surveys, record = take_census(inputs, progress)
    for survey in surveys:
        if keep and survey.is_readable and not keep(survey.record):
            survey.give_up(Status.SKIPPED, NOT_SELECTED)

    resolved = list(_resolve([s for s in surveys if s.is_readable], options, progress))
    all_uses = [use for _, uses in resolved for use in uses]
    record.binaries = judge.judge_binaries(all_uses)
    for survey, uses in resolved:
        judge.judge_profile(survey, uses)
    if write:
        outputs.write_all((s, uses) for s, uses in resolved if s.is_readable and not s.is_output)
    profiles = [
        NamedProfile(
            s.record, s.outline.format, s.outline.time_nanos, partial(outputs.read, s, uses)
        )
        for s, uses in resolved
        if s.is_readable
    ]
    return Run(inputs.title, record, profiles, judge.explainer(all_uses))


def _resolve(
    surveys: list[Survey], options: Options, progress: Progress
) -> Iterator[tuple[Survey, list[Use]]]:
    with Symbolizer(options, progress) as symbolizer:
        uses = resolve(surveys, symbolizer)
        for problem in symbolizer.unused_files():
            progress.warn(problem)
    return zip(surveys, uses)
