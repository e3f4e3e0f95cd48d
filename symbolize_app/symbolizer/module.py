"""Describes a binary as one process mapped it, and classifies it by its path and addresses."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NewType

from symbolize_app.binary.layout import ElfAddress, Layout
from symbolize_app.debuginfo.build_id import gnu_build_id, go_build_id

# An address as a process reported it. Only its `Module` and the build tell which ELF address it is.
RuntimeAddress = NewType("RuntimeAddress", int)

ADDRESS_SPACE_END = (1 << 64) - 1
DELETED = " (deleted)"  # Linux adds it to the path of a file that was removed or replaced

_IN_ANOTHER_BINARY = RuntimeAddress(0)
_KERNEL_START = 1 << 63
_KERNEL_FILE = re.compile(r"vmlinu[xz](-\d.*)?|.*\.ko(\.\w+)?")
_ARM64_ADDRESS_BITS = (48, 47, 42, 39)  # the sizes that Linux can give a process
_ANONYMOUS = re.compile(r"|//anon|\[anon.*|/anon_hugepage.*|.*/libhugetlbfs\.tmp\..*")
_ALLOCATOR = re.compile(r"lib(jemalloc|tcmalloc|mimalloc)([-_][\w-]+)?\.so(\.[\d.]+)?")
_SYSTEM_ANYWHERE = re.compile(
    r"""lib(c|m)\.so\.6 | libpthread\.so\.0 | lib(c|m|pthread)-2\.[\d.]+\.so
      | lib(stdc\+\+|c\+\+|c\+\+abi|gcc_s)([-.][\d.]*\d)?\.so(\.[\d.]+)?
      | (ld-linux|ld-musl|libc\.musl)[\w-]*\.so\.\d | ld-2\.[\d.]+\.so
      | linux-(vdso|gate)\.so.* | \[(vdso|vsyscall|vectors)\]""",
    re.VERBOSE,
)
# Projects have a libutil.so or a librt.so of their own, so these count only in a system folder.
_SYSTEM_IN_FOLDER = re.compile(
    r"""( (/usr)?/lib(32|64)?(/\w+-linux-\w+)? | /nix/store/\w+-glibc-[^/]+/lib ) /
        (lib(c|m|dl|rt|pthread|resolv|util|nss_\w+)|ld) (-[\d.]+)? \.so (\.\d+)?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class ListedBinary:
    """A binary as a dump's manifest describes it."""

    build_id: str | None
    path: str  # as the profiles' mappings spell it
    go_build_id: str | None = None
    layout: Layout | None = None  # where the packer had the binary itself
    matched_by_path: bool = False  # the profiles give no ID, so the packer's binary supplies it


@dataclass(frozen=True)
class Module:
    """Describes one mapping of a process. If it spans all memory, its addresses are ELF ones."""

    path: str  # this and the build ID are as the profile or log spells them, and may be empty
    build_id: str
    start: int = 0
    limit: int = ADDRESS_SPACE_END
    offset: int = 0
    elf_address: ElfAddress | None = None  # of `start`, where pprof_util's comment gives it
    servers: tuple[str, ...] = ()  # that its dump's manifest names
    listed: tuple[ListedBinary, ...] = field(default=(), hash=False)  # the manifest's binaries

    @property
    def name(self) -> str:
        return base_name(self.path)

    @property
    def title(self) -> str:
        """Returns what messages call the module."""
        return self.name or gnu_build_id(self.build_id) or "(no mapping)"

    @property
    def has_range(self) -> bool:
        """Tells whether it is a real mapping. pprof_util 0.8 writes a placeholder instead."""
        return bool(self.start or self.offset) or self.limit not in (0, ADDRESS_SPACE_END)


class Step(NamedTuple):
    """A frame that holds a return address, with the frame that it called."""

    site: RuntimeAddress  # the return address less 1, which is the last byte of the call
    callee: RuntimeAddress  # the address in the next frame inward; 0 if that is in another binary
    may_skip: bool  # the unwinder may have left out a frame between the two
    may_be_no_call: bool  # as where a signal interrupted, or where a coroutine starts


class Query(NamedTuple):
    module: Module
    addresses: Sequence[RuntimeAddress]  # distinct, with 1 already taken off return addresses
    # The heaviest come first. They are costly to collect, so they are made only for a check.
    steps: Callable[[], Sequence[Step]] = tuple
    # perf reads build IDs from disk when the recording ends, and may take any word for a caller.
    is_from_perf: bool = False


def steps_in(
    stacks: Iterable[tuple[Sequence[int], float]],
    place_of: Callable[[int], tuple[int, RuntimeAddress]],
    modules: Mapping[int, Module],
    exact: Container[int] = (),
) -> dict[int, list[Step]]:
    """Returns each mapping's caller-callee pairs from weighted stacks, the heaviest pair first.

    `place_of` gives a location's mapping and address. The locations in `exact` hold an interrupted
    instruction, as do a stack's first and the one above the kernel's frames.
    """
    pairs: defaultdict[tuple[int, int, bool, bool], float] = defaultdict(float)
    for stack, weight in stacks:
        for depth in range(1, len(stack)):
            pairs[stack[depth], stack[depth - 1], depth == 1, depth == len(stack) - 1] += weight
    kernel = {key for key, module in modules.items() if is_kernel(module)}
    system = {key for key, module in modules.items() if is_system(module)}
    steps: defaultdict[int, dict[Step, None]] = defaultdict(dict)
    for caller, callee, is_first, is_root in sorted(pairs, key=pairs.__getitem__, reverse=True):
        (mapping, site), (inner, address) = place_of(caller), place_of(callee)
        if caller not in exact and inner not in kernel:
            # libc holds the trampoline of signal handlers, and gcc lists no call of __tls_get_addr.
            may_be_no_call = is_root or (inner in system and inner != mapping)
            may_skip = is_first or callee in exact
            next_frame = address if inner == mapping else _IN_ANOTHER_BINARY
            steps[mapping][Step(site, next_frame, may_skip, may_be_no_call)] = None
    return defaultdict(list, {mapping: list(its) for mapping, its in steps.items()})


def base_name(path: str) -> str:
    """Returns a path's last part. " (deleted)" stays, so that a newer file cannot match it."""
    return path.replace("\\", "/").rpartition("/")[2]


def listing_key(path: str, build_id: str) -> str:
    """Returns a mapping's key in a manifest, which is its build ID or else its path."""
    return gnu_build_id(build_id) or go_build_id(build_id) or f"path:{path}"


def listing_keys(listed: ListedBinary) -> list[str]:
    """Returns the build IDs and the path by which a mapping can find this manifest entry."""
    keys = [
        gnu_build_id(listed.build_id or "") if listed.layout else None,
        listed.go_build_id,
        f"path:{listed.path}" if listed.matched_by_path else None,
    ]
    return [key for key in keys if key]


def is_kernel(module: Module) -> bool:
    if module.name.startswith("[kernel"):
        return True
    if module.start:
        return module.start >= _KERNEL_START
    return bool(_KERNEL_FILE.fullmatch(module.name))


def is_system(module: Module) -> bool:
    """Tells whether it is the C or C++ runtime, the dynamic loader, the vDSO or the kernel."""
    path = module.path.removesuffix(DELETED)
    is_library = _SYSTEM_ANYWHERE.fullmatch(base_name(path)) or _SYSTEM_IN_FOLDER.fullmatch(path)
    return bool(is_library) or is_kernel(module)


def is_allocator(module: Module) -> bool:
    """Tells whether it is a shared jemalloc, tcmalloc or mimalloc."""
    return bool(_ALLOCATOR.fullmatch(module.name.removesuffix(DELETED)))


def is_anonymous(module: Module) -> bool:
    return not module.build_id and bool(_ANONYMOUS.fullmatch(module.path))


def join_pieces(modules: Sequence[Module]) -> list[Module]:
    """Returns a process's mappings in their order, with code that moved to huge pages rejoined.

    Such a move leaves anonymous memory between two pieces of a file. Each of the three is replaced
    by the one mapping that they were before, so the list keeps its length.
    """
    joined = list(modules)
    run: list[int] = []  # the indexes of adjacent mappings, of which the first maps a file
    runs = [run]
    for index in sorted(range(len(modules)), key=lambda index: modules[index].start):
        module = modules[index]
        if run and modules[run[-1]].limit == module.start:
            follows_gap = is_anonymous(modules[run[-1]])
            if is_anonymous(module) or (follows_gap and _continues(modules[run[0]], module)):
                run.append(index)
                continue
        run = [index] if module.has_range and not is_anonymous(module) else []
        runs.append(run)
    for run in runs:
        while run and is_anonymous(modules[run[-1]]):
            run.pop()
        if len(run) > 1:
            whole = replace(modules[run[0]], limit=modules[run[-1]].limit)
            for index in run:
                joined[index] = whole
    return joined


def _continues(first: Module, piece: Module) -> bool:
    is_same_file = (first.path, first.build_id) == (piece.path, piece.build_id)
    return is_same_file and first.start - first.offset == piece.start - piece.offset


def without_signature(address: int, module: Module) -> RuntimeAddress | None:
    """Strips arm64's pointer authentication bits. Returns None if the result is not in `module`."""
    for bits in _ARM64_ADDRESS_BITS:
        if module.start <= (plain := address & (1 << bits) - 1) < module.limit:
            return RuntimeAddress(plain)
    return None


def find_signed(address: int, modules: Sequence[Module]) -> int | None:
    """Returns the index of the module that an arm64 authenticated pointer points into, or None."""
    if address >> min(_ARM64_ADDRESS_BITS) and not address >> 55 & 1:  # that bit is the kernel's
        for index, module in enumerate(modules):
            if module.has_range and without_signature(address, module) is not None:
                return index
    return None
