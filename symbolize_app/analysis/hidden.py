"""The frames at the leaf of a stack that belong to the allocator or the profiler."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from symbolize_app.analysis.model import Cluster
from symbolize_app.analysis.sites import Site, Sites, Stack

_NEVER = re.compile(r"(?!)")


class _Rule(NamedTuple):
    entry: re.Pattern[str]  # hidden with all that it calls, whatever that is named
    wrapper: re.Pattern[str]  # hidden while it is the leaf


_ALLOCATOR = re.compile(
    r"""(__libc_|__GI___libc_|tc_|mi_)?
        (malloc|calloc|realloc|reallocarray|memalign|posix_memalign|aligned_alloc|p?valloc)$
      | [mrx]allocx$ | _rjem_ | je_ | imalloc | prof_(backtrace|tctx_create|alloc_prep)
      | tc_new | tcmalloc:: | MallocHook | \[lib(je|tc)malloc
      | operator\ new
      | (__rustc::)?__(rust|rg|rdl)_(alloc|alloc_zeroed|realloc)$
      | <.*\ as\ core::alloc::(global::)?GlobalAlloc>::
      | runtime\.mallocgc""",
    re.VERBOSE,
)
# Whoever calls a standard container asked for its memory: `Vec::push` explains no heap.
_STANDARD = r"""(std|__gnu_cxx|hashbrown
    | alloc::(alloc|borrow|boxed|collections|ffi|fmt|raw_vec|rc|slice|str|string|sync|vec)
    | core::(array|clone|convert|fmt|iter|ops|option|result|slice|str))::"""
_ALLOCATOR_WRAPPER = re.compile(
    rf"""(<(&|&mut\ |dyn\ )? | [\w:*&]+\ )? {_STANDARD}    # after a C++ return type too
      | <[^:<>]*(>::|\ as\ (<\[|{_STANDARD}))              # a method of a Rust primitive
      | <[^<>]*\ as\ alloc::(vec|slice|string)::
      | runtime\.(newobject|newarray|makeslice|growslice|makemap|makechan|rawstring)""",
    re.VERBOSE,
)
_SIGNAL_HANDLER = re.compile(
    r"(pprof::profiler::)?perf_signal_handler|ProfileHandler::SignalHandler"
    r"|CpuProfiler::prof_handler"
)
_RULES = {
    "heap": _Rule(_ALLOCATOR, _ALLOCATOR_WRAPPER),
    "cpu": _Rule(_SIGNAL_HANDLER, re.compile(r"(__restore_rt|__kernel_rt_sigreturn|_sigtramp)$")),
    # Go's text forms leave these out themselves; its binary form ends every stack in gopark.
    "goroutine": _Rule(_NEVER, re.compile(r"runtime\.[a-z]")),
}


def without_hidden(cluster: Cluster) -> Cluster:
    """The same samples in the same order, each stack cut to the frames that the views show."""
    rule = _RULES.get(cluster.kind)
    if rule is None:
        return cluster
    cut = _Cutter(cluster.sites, rule).cut
    nodes = [replace(node, stacks=list(map(cut, node.stacks))) for node in cluster.nodes]
    return replace(cluster, nodes=nodes)


class _Cutter:
    def __init__(self, sites: Sites, rule: _Rule) -> None:
        self._sites = sites
        names = {frame.name for site in sites.by_id.values() for frame in site.frames}
        self._entries = set(filter(rule.entry.match, names))
        self._wrappers = set(filter(rule.wrapper.match, names))
        self._entry_sites = {
            site_id
            for site_id, site in sites.by_id.items()
            if any(frame.name in self._entries for frame in site.frames)
        }
        self._rests: dict[int, int | None] = {}

    def cut(self, stack: Stack) -> Stack:
        """A stack with nothing else in it stays whole."""
        entries = self._entry_sites.intersection(stack)
        start = len(stack) - 1 - min(map(stack[::-1].index, entries)) if entries else 0
        for depth in range(start, len(stack)):
            site_id = stack[depth]
            if site_id not in self._rests:
                self._rests[site_id] = self._rest(self._sites[site_id])
            rest = self._rests[site_id]
            if rest is not None:
                return stack if rest == stack[0] and not depth else (rest, *stack[depth + 1 :])
        return stack

    def _rest(self, site: Site) -> int | None:
        """What is left of a site at the leaf, since a caller may have the allocator inlined."""
        frames = site.frames
        ends = (depth + 1 for depth, frame in enumerate(frames) if frame.name in self._entries)
        for depth in range(max(ends, default=0), len(frames)):
            if frames[depth].name not in self._wrappers:
                return self._sites.add(site._replace(frames=frames[depth:]))
        return None
