"""Profiles with a `--- symbol` table in front, which need no binary."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.profile.formats import DamagedProfile, read
from tests.support.questions import answer
from tests.support.readings import rows
from tests.support.tools import require

MAP = "MAPPED_LIBRARIES:\n1000-2000 r-xp 00000000 00:00 0 /bin/a\n"
PROGRAM = """
#include <stdlib.h>
void *volatile sink;
static inline __attribute__((always_inline)) void grab(int n) { sink = malloc(n); }
__attribute__((noinline)) void load_rows(void) { grab(1 << 20); sink = 0; }
int main(void) { load_rows(); load_rows(); return 0; }
"""


def with_table(table, stack="0x1010 0x1020"):
    heap = f"heap_v2/0\n  t*: 1: 8 [0: 0]\n@ {stack}\n  t*: 1: 8 [0: 0]\n{MAP}"
    return f"--- symbol\nbinary=/bin/a\n{table}---\n--- heap\n{heap}".encode()


def frames(data):
    return rows(read(data).profile)[0][0]


def test_the_real_jeprofs_raw_output_gives_its_totals_without_the_binary(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, **options).stdout

    jeprof = require("jeprof")  # its package brings libjemalloc
    run(require("gcc"), "-O1", "-g", "-no-pie", "-xc", "-", "-o", "server", input=PROGRAM.encode())
    options = "prof:true,lg_prof_sample:0,prof_final:true"
    run("./server", env={"MALLOC_CONF": options, "LD_PRELOAD": "libjemalloc.so.2"})
    (heap,) = tmp_path.glob("jeprof.*.heap")
    # It appends the profile itself only where it has fetched it from a server.
    raw = run(jeprof, "--raw", "server", heap) + heap.read_bytes()
    (tmp_path / "raw.heap").write_bytes(raw)

    found = answer("top", tmp_path / "raw.heap")
    cumulative = {row["name"]: row["cumulative"] for row in found["functions"]}
    assert (found["exit_code"], cumulative["load_rows"]) == (0, 2 << 20)
    assert found["total"] == answer("top", heap, "--symbols", tmp_path / "server")["total"]
    stacks = [";".join(names) for names, *_ in rows(read(raw).profile)]
    assert sum(";grab;load_rows;main;" in stack for stack in stacks) == 2


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("0x1010 leaf\n0x101f outer--inner\n0x1020 next\n", ["leaf", "inner", "outer"]),
        ("0x1010 leaf\n0x1020 caller\n", ["leaf", "caller"]),
        (
            "0x1010 f--It::operator--(int)\n0x101f It::operator----g\n",
            ["It::operator--(int)", "f", "g", "It::operator--"],
        ),
        ("0x1010 ??\n0x101f 000000000000101f\n", [0x100F, 0x101F]),
    ],
    ids=["jeprof", "return addresses", "operators", "no names"],
)
def test_tables(table, expected):
    assert frames(with_table(table)) == expected


def test_a_cut_table():
    with pytest.raises(DamagedProfile, match="truncated"):
        read(with_table("0x1010 leaf\n")[:30])


CHAINS = st.lists(st.sampled_from(["f", "a::b<c-d>(int)", "g h"]), min_size=1, max_size=3)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.dictionaries(st.integers(1, 2**60).map(lambda n: 4 * n), CHAINS, min_size=1))
def test_every_name_reaches_its_call(chains):
    table = "".join(f"{address - 1:#x} {'--'.join(chain)}\n" for address, chain in chains.items())
    expected = [name for chain in chains.values() for name in reversed(chain)]
    assert frames(with_table(table, " ".join(map(hex, chains)))) == expected
