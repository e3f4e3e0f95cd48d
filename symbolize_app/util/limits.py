"""Sets the limits on untrusted input. Each is well above what real dumps hold."""

from collections.abc import Iterable, Iterator

from symbolize_app.util.problems import Code, Problem, ProblemError

MIB = 1 << 20
GIB = 1 << 30

PROFILE_BYTES = 256 * MIB  # inflated, of a profile that is parsed whole
STREAM_BYTES = 8 * GIB  # inflated, of one that is read as a stream: goroutines and perf.data
MANIFEST_BYTES = 64 * MIB
MANIFEST_VALUES = 3_000_000  # each takes up to 100 bytes once parsed, however short its JSON
STATE_BYTES = 128 * MIB  # a file of pod objects, metrics or a node's status
STATE_VALUES = 10_000_000  # in its JSON or YAML
YAML_BYTES = MIB  # one object's fields that we read; all of a file that has anchors
YAML_VALUES = 200_000  # in those fields, once aliases are expanded
COMPRESSION_LAYERS = 4
ARCHIVE_ENTRIES = 500_000
ARCHIVE_BYTES = 32 * GIB  # the temporary copy of a compressed tar, an inner archive or stdin
DIRECTORY_BYTES = 256 * MIB  # a zip's directory, or a tar's headers together
ARCHIVE_DEPTH = 3
INNER_ARCHIVES = 1_000
STACK_DEPTH = 100_000
LINKAGE_NAME_CHARACTERS = 65_536  # a longer name is shown as it is
GZIP_MEMBERS = 100_000
PROFILE_RECORDS = 2_000_000  # samples, locations, functions, mappings and strings together
PROFILE_FRAMES = 30_000_000  # over all stacks, inlined calls included
PROFILE_PARTS = 10_000_000  # the labels, values and source lines inside the records
RECORD_BYTES = 4 * MIB  # one sample or location, or one line of a text profile
TEXT_LINES = 30_000_000
PERF_EVENTS = 10_000
PERF_MAPPINGS = 65_536  # of one process, as Linux allows by default
PERF_FRAMES = 10_000_000  # over its distinct stacks
LOG_BYTES = 64 * GIB  # inflated, of one log
LOG_TRACES = 20_000  # the distinct backtraces of one log
LOG_FRAMES = 400_000  # over those backtraces, or over one goroutine dump's distinct stacks
LOG_STREAMS = 1_000  # that are followed at once
TRACE_FRAMES = 1_000
FRAME_CHARACTERS = 8_192  # a longer line is no frame
MESSAGE_CHARACTERS = 300  # of the line that says what happened
CODE_BYTES = 2 * GIB  # an executable's, when all of it is fetched to place a backtrace
SECTION_BYTES = 16 * GIB  # one inflated ELF section
DOWNLOAD_BYTES = 32 * GIB  # one file from a server, unless $DEBUGINFOD_MAXSIZE says otherwise
UNIT_BYTES = 512 * MIB  # what is inflated whole: a DWARF unit or line table, .gnu_debugdata
INDEX_BYTES = GIB  # the section .symbolize_index, which is held whole
INDEX_BLOCK_BYTES = 64 * MIB  # inflated: one of its blocks, its directory, or its symbols
INDEX_INFLATED_BYTES = 8 * GIB  # all of its blocks


class LimitProblem(Code):
    OVER_LIMIT = (
        "over-limit",
        "{what} is over the limit of {limit}; it is probably damaged, so get it again",
    )


class OverLimit(ProblemError):
    """An input exceeds one of this module's limits. Only that input is refused."""

    def __init__(self, what: str, limit: str) -> None:
        super().__init__(Problem.of(LimitProblem.OVER_LIMIT, what=what, limit=limit))


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise OverLimit(f"the number of {things}", f"{limit:,}")


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise OverLimit(what, f"{limit // MIB:,} MiB")


def bounded(chunks: Iterable[bytes], limit: int, what: str) -> Iterator[bytes]:
    """Yields the chunks, and raises `OverLimit` as soon as they add up to more than `limit`."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        check_size(size, limit, what)
        yield chunk


def check_stack_depth(depth: int) -> None:
    if depth > STACK_DEPTH:
        raise OverLimit("a stack's depth", f"{STACK_DEPTH:,} frames")
