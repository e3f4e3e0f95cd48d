"""Other projects' real files, against google/pprof and jeprof."""

import re
import subprocess

from symbolize_app.profile.formats import read
from tests.support.fixtures import binary
from tests.support.readings import SAMPLES, pprof_totals, totals
from tests.support.tools import public_profiles, require


def jeprof_total(path, column, folder):
    program = binary("cpp-lld").path  # it wants one, though totals do not depend on it
    unmapped = folder / "unmapped.heap"  # or it spends seconds on this machine's libraries
    unmapped.write_bytes(path.read_bytes().partition(b"MAPPED_LIBRARIES")[0])
    command = [require("jeprof"), "--text", "--show_bytes", f"--{column}", program, unmapped]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(re.match(r"Total: (\d+)", output)[1])


def test_totals_equal_pprofs_wherever_it_reads_the_file():
    unread = set()
    for path in public_profiles().glob("*/*"):
        expected = pprof_totals(path)
        if expected is None:
            unread.add(path.name)
        else:
            assert totals(read(path.read_bytes()).profile) == expected, path.name
    assert unread == {"jemalloc.heap", "haskell-simple.prof"}


def test_heap_v2_totals_equal_jeprofs(tmp_path):
    path = SAMPLES / "jemalloc.txt"
    expected = [jeprof_total(path, each, tmp_path) for each in ("inuse_objects", "inuse_space")]
    assert totals(read(path.read_bytes()).profile) == expected


def test_a_large_heap_v2_total_equals_jeprofs(tmp_path):
    path = public_profiles() / "pprofutils" / "jemalloc.heap"
    assert totals(read(path.read_bytes()).profile)[1] == jeprof_total(path, "inuse_space", tmp_path)
