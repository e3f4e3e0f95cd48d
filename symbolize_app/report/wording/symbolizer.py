"""Why an address has no name, or its name is in doubt."""

from symbolize_app.report.wording.sentences import Sentences
from symbolize_app.symbolizer.problems import Doubt, Evidence, Reason, Unused

_NO_ID = "the profile has no usable build ID"
_VOUCH = "if you know that it is, say so with --map {name}=FILE"
_LINES = "without a build ID, its line numbers may be those of a close rebuild"
_GO_ID = "the profile has only a Go build ID"


def _unused(why: str) -> tuple[str, str]:
    """The quote is the path as the user gave it."""
    return f"{{option}} {{name}} was not used: {why}", f"{{option}} {{quote}} was not used: {why}"


SENTENCES: Sentences = {
    Reason.NO_MAPPING: "the profile does not say which binary these addresses belong to",
    Reason.ANONYMOUS: "these addresses lie in memory that has no file, as generated code does",
    Reason.KERNEL: "the kernel moves at each boot, and the profile does not say where to",
    Reason.VDSO: "the kernel supplies this code, and the profile has no build ID for it",
    Reason.NO_BUILD_ID: f"{_NO_ID}; name the binary with --symbols, or pack with --binary",
    Reason.NO_NAMESAKE: f"{_NO_ID}, and none of the given files is known to be {{name}}; "
    "say which it is with --map {name}=FILE",
    Reason.DELETED: f"{_NO_ID}, and the file was replaced while it ran; "
    "name the build that ran with --map {name}=FILE",
    Reason.GO_BUILD_ID: f"{_GO_ID}, which servers do not know; "
    "name the binary with --symbols, or pack with --binary",
    Reason.NO_GO_BUILD: f"{_GO_ID}, and none of the given files has it; get the binary that ran",
    Reason.SEVERAL_BUILDS: f"{_NO_ID}, and several builds of that name fit it; "
    "say which ran with --map {name}=FILE",
    Reason.ANOTHER_BUILD: "the file {origin} is another build: {causes}; get the binary that ran",
    Reason.NO_DEBUG_INFO: "{causes}",
    Reason.NEEDS_EXECUTABLE: "the executable is needed {purpose}, and a stripped one will do"
    "{alternative}: {causes}",
    Reason.HEADERS_CONFLICT: "its program headers contradict {other}, as after patchelf or "
    "prelink; get the executable from the machine that ran it, and add it to --symbols",
    Reason.UNMARKED: "its addresses could be ELF addresses (pprof_util 0.8.1) or file offsets "
    "(0.8.0); say which with --addresses elf or --addresses file-offset",
    Reason.OUTSIDE_CODE: "some addresses lie outside its code, "
    "so the stacks were probably unwound wrongly",
    Reason.UNCONFIRMED: f"{_NO_ID}, and the debug file alone does not show that it is the build "
    f"that ran; add the executable to --symbols, and a stripped one will do, or {_VOUCH}",
    Reason.TOO_FEW_CALLS: f"{_NO_ID}, and too few callers to show that the file is the build that "
    f"ran; {_VOUCH}",
    Reason.NOT_A_CALL: "no build ID confirms the file, and its calls do not confirm some of the "
    "addresses; give the executable too, or if you know that this build ran, pass it with --map",
    Reason.OUTSIDE_SYMBOLS: "some addresses lie outside every symbol; "
    "its full debug file may name them",
    Reason.OUTSIDE_FUNCTIONS: "some addresses lie outside every function in its debug info",
    Reason.ENGINE_FAILED: "{causes}",
    Reason.UNREADABLE: "its debug info cannot be used: {why}",
    Reason.TOO_LARGE: "its debug info is too large for this machine's memory; "
    "names alone (--quick) need far less",
    Evidence.CODE_SIZE: "its code has another size than the mapping",
    Evidence.CALLS: "it has no call at {misses} of {count} return addresses",
    Evidence.TARGETS: "{count} of its calls cannot lead to the next frame",
    Evidence.NAMES: "it has another function where the log names one",
    Evidence.NONE: "the profiles have too few callers to check it",
    Evidence.FUNCTIONS: "{misses} of {count} addresses lie outside its functions",
    Doubt.MATCHED_BY_NAME: f"matched by file name and by its calls; {_LINES}",
    Doubt.MATCHED_AT_PACKING: f"matched by its path when the dump was packed; {_LINES}",
    Doubt.MATCHED_BY_CODE: f"matched to {{name}}, whose code fits the stacks; {_LINES}",
    Doubt.MATCHED_BY_MAP: "matched by --map; no build ID confirms it",
    Doubt.EARLIER_LOSS: ("its cached frames lack some detail", "{quote}"),
    Unused.NOT_ELF: _unused("{why}"),
    Unused.EMPTY_FOLDER: _unused("it holds no ELF file"),
    Unused.NO_MATCH_IN_FOLDER: _unused(
        "no file in it has the build ID or the name of a binary with unnamed frames"
    ),
    Unused.NO_SUCH_MAPPING: _unused("no mapping with unnamed frames is called {mapped}"),
    Unused.OTHER_BUILD_ID: _unused("its build ID is {found}, and {mapped} has {wanted}"),
    Unused.LACKS_BUILD_ID: _unused("it has no build ID, and {mapped} has {wanted}"),
    Unused.REFUSED: _unused("it is not the {mapped} that ran: {causes}"),
    Unused.NOT_FOR_BACKTRACE: _unused("{causes}"),
    Unused.OUTRANKED: _unused("another file fits {mapped} better"),
    Unused.TIED: _unused("another build fits {mapped} as well"),
    Unused.UNCONFIRMED: _unused(
        "nothing confirms that it is {mapped}; if it is, say so with --map {mapped}=FILE"
    ),
    Unused.WRONG_CRC: _unused("its checksum is not the one in the .gnu_debuglink of {linked_by}"),
    Unused.NOT_PACKED: "the profiles do not confirm that the {name} at hand is the build that ran, "
    "so the manifest does not list it: {causes}",
    Unused.UNRELATED: _unused("no binary with unnamed frames has its build ID, name or code"),
}
