"""The whole flow. Binaries are symbolized, not profiles: loading debug info is nearly all the cost.

discover -> survey -> addresses per binary -> remembered frames -> debug file -> engine
         -> judge -> apply -> write -> run record
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from symbolize_app.binary.frames import Detail
from symbolize_app.debuginfo.cache import Cache
from symbolize_app.debuginfo.locator import Locator
from symbolize_app.debuginfo.settings import Settings
from symbolize_app.dump.discover import Inputs
from symbolize_app.naming import judge, outputs
from symbolize_app.naming.census import take_census
from symbolize_app.naming.resolve import Resolver, Use
from symbolize_app.naming.survey import Survey
from symbolize_app.record import NOT_SELECTED, ProfileRecord, Status
from symbolize_app.run import NamedProfile, Run
from symbolize_app.symbolizer.engines.select import EngineOptions, Engines
from symbolize_app.util.progress import Progress


@dataclass(frozen=True)
class Options(EngineOptions):
    servers: tuple[str, ...] = ()
    symbols: tuple[Path, ...] = ()
    cache: Path | None = None
    addresses: str | None = None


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
    cache = Cache(options.cache)
    engines = Engines(options, progress)
    detail = Detail.NAMES if options.quick else Detail.INLINES
    # Apart for each manifest's servers, so that one dump cannot affect another's names.
    for servers in dict.fromkeys(each.entry.manifest.servers for each in surveys):
        group = [each for each in surveys if each.entry.manifest.servers == servers]
        settings = Settings(options.servers, servers, options.symbols, options.offline)
        with Locator(settings, cache, progress) as locator:
            uses = Resolver(locator, cache, engines, detail, options.addresses).resolve(group)
        yield from zip(group, uses)
