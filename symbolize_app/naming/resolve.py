"""Asking the Symbolizer about the unnamed addresses of every profile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from symbolize_app.naming.survey import Survey
from symbolize_app.profile.outline import Region, Usage
from symbolize_app.profile.places import Place, SourceFunction
from symbolize_app.profile.weights import Weights
from symbolize_app.symbolizer.module import Module, join_pieces
from symbolize_app.symbolizer.symbolizer import Query, Resolved, Symbolized, Symbolizer
from symbolize_app.util.problems import Problem


@dataclass
class Use:
    """One profile's use of one binary."""

    survey: Survey
    usage: Usage
    result: Symbolized
    places: list[Place | None]  # as `usage.addresses`

    @property
    def is_named(self) -> bool:
        return all(self.places)

    def weights(self) -> Weights:
        return self.survey.weights[self.usage.mapping_id]


def resolve(surveys: Sequence[Survey], symbolizer: Symbolizer) -> list[list[Use]]:
    """The uses of each survey."""
    queries = [
        Query(module, usage.addresses, partial(_call_sites, survey, usage))
        for survey in surveys
        for usage, module in zip(survey.outline.usages, _modules(survey))
    ]
    results = iter(symbolizer.symbolize_all(queries))
    places: dict[int, Place] = {}

    def place(frame: Resolved | Problem) -> Place | None:
        if isinstance(frame, Resolved) and id(frame) not in places:
            lines = tuple((SourceFunction(*n.function[:3]), n.line) for n in frame.lines)
            places[id(frame)] = Place(lines, frame.is_folded)
        return places.get(id(frame))

    return [
        [
            Use(survey, usage, result, list(map(place, result.frames)))
            for usage, result in zip(survey.outline.usages, results)
        ]
        for survey in surveys
    ]


def _modules(survey: Survey) -> list[Module]:
    servers, listed = survey.entry.manifest.servers, tuple(survey.listed_binaries)
    return join_pieces(
        [
            Module(
                usage.mapped.path,
                usage.mapped.build_id,
                *(usage.region or Region(0, 0, 0)),
                servers,
                listed,
            )
            for usage in survey.outline.usages
        ]
    )


def _call_sites(survey: Survey, usage: Usage) -> list[int]:
    profile = survey.read_again()
    ids = {each for sample in profile.sample for each in sample.location_id[1:]}
    rows = zip(survey.weights[usage.mapping_id].chosen, usage.positions, usage.addresses)
    return [at for _, index, at in sorted(rows, reverse=True) if profile.location[index].id in ids]
