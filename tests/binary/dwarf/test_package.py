"""Split DWARF with a .dwp file beside the binary, against llvm-symbolizer."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.binary.frames import Detail
from symbolize_app.symbolizer.engines import builtin
from tests.support import dwarf
from tests.support.compiled import frames_of, run
from tests.support.tools import require
from tools.fuzz_targets import dwp

CXX = "-O2 -g -gsplit-dwarf -fPIC -shared -nostdlib -Wl,--build-id first.cc second.cc -o server"
RUSTC = (
    "rustc library.rs --crate-type cdylib -g -O -C panic=abort -C codegen-units=4"
    " -C split-debuginfo=packed -C link-arg=-nostartfiles -o server"
)


def build(folder, compiler, packer="llvm-dwp-19"):
    shutil.copytree(dwarf.SOURCES, folder, dirs_exist_ok=True)
    if compiler.startswith("rustc"):
        run(folder, compiler)
    else:
        run(folder, f"{compiler} {CXX}")
        run(folder, [packer, "-o", "server.dwp", *sorted(folder.glob("*.dwo"))])
    for path in folder.glob("*.dwo"):
        path.unlink()
    program = folder / "server"
    addresses = dwarf.function_addresses(program)
    chains = dwarf.llvm_chains(program, addresses, require("llvm-symbolizer-19"))
    assert max(map(len, chains.values())) >= 3
    return program, {at: chain for at, chain in chains.items() if chain[0].line}


@pytest.mark.parametrize(
    ("compiler", "packer"),
    [
        ("g++ -gdwarf-4", "dwp"),
        ("g++ -gdwarf-4 -ffunction-sections", "llvm-dwp-19"),
        ("g++ -gdwarf-5", "llvm-dwp-19"),
        ("clang++-19 -gdwarf-4", "llvm-dwp-19"),
        ("clang++-19 -gdwarf-5 -ffunction-sections", "llvm-dwp-19"),
        ("clang++-19 -gdwarf-5 -fsplit-dwarf-inlining", "llvm-dwp-19"),
        (RUSTC, None),
        (f"{RUSTC} -C dwarf-version=5 -C lto=thin", None),
    ],
    ids=[
        "gcc 4",
        "gcc 4, LLVM's dwp",
        "gcc 5",
        "clang 4",
        "clang 5",
        "inlining",
        "rustc 4",
        "rustc 5",
    ],
)
def test_every_byte_of_code_has_llvms_chain(compiler, packer, tmp_path):
    program, chains = build(tmp_path, compiler, packer)
    assert dwarf.resolve(program, chains) == (chains, Detail.INLINES, "")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("package"), "clang++-19 -gdwarf-5")


def test_from_the_command_line_beside_a_debug_file(built, tmp_path):
    program, chains = built
    run(tmp_path, f"objcopy --only-keep-debug {program} server.debug")
    run(tmp_path, f"objcopy --compress-debug-sections {program}.dwp server.dwp")
    deepest = max(chains, key=lambda at: len(chains[at]))
    found, row = frames_of(program, [deepest], "auto", symbols=tmp_path)
    assert len(found[deepest]) == len(chains[deepest])
    assert (row["detail"], row["reason"]) == ("inlines", None)


def test_workers_give_the_same_answer(built, monkeypatch):
    monkeypatch.setattr(builtin, "worker_count", lambda *sizes: 2)
    monkeypatch.delattr("symbolize_app.binary.dwarf.reader.Batch")
    assert dwarf.resolve(*built).chains == built[1]


def test_the_package_of_another_build_gives_no_frame(built, tmp_path):
    build(tmp_path, "clang++-19 -gdwarf-5 -fno-omit-frame-pointer")
    answer = dwarf.resolve(shutil.copy(built[0], tmp_path / "server"), built[1])
    assert {len(chain) for chain in answer.chains.values()} == {1}
    assert "this very build" in answer.loss


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["cu_index", "info.dwo", "str_offsets.dwo"]), st.randoms(use_true_random=True)
)
def test_a_damaged_package_never_costs_the_outermost_frame(built, tmp_path_factory, name, random):
    (program, chains), folder = built, tmp_path_factory.mktemp("damaged")
    package = program.with_suffix(".dwp")
    data = dwarf.section_bytes(package, f".debug_{name}")
    data[random.randrange(len(data))] = random.choice([0, 1, 0x80, 0xFF])
    dwarf.with_sections(package, folder / "server.dwp", {f".debug_{name}": data})
    found = dwarf.resolve(shutil.copy(program, folder / "server"), chains).chains
    assert dwarf.names_only(found) == dwarf.names_only(chains)


def test_each_seed_of_the_fuzz_target_completes_its_own_skeletons():
    results = map(dwp.search, dwp.seeds())
    assert [[bool(faults.split) for faults in result] for result in results] == [
        [False, True],
        [True, False],
    ]
