"""Pack a zip, unzip it, run the packed file: the whole product, once for each engine."""

import json
import re
import shutil
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support import apps, dumps, profiles, services
from tests.support.apps import execute
from tests.support.cli import record_of
from tests.support.fixtures import FIXTURES, SMALL, binary
from tests.support.servers import debuginfod
from tests.support.tools import ROOT, path_with, require

ENGINES = ("pprof", "docker", "builtin")


def pprof_total(file):
    top = execute(require("pprof"), "-symbolize=none", "-top", "-unit=B", file)
    assert top.returncode == 0, top.stderr
    return re.search(r"of (\S+) total", top.stdout)[1], top.stdout


def chains_in(profile, build_id):
    """The frames at each address of that binary."""
    own = {m.id for m in profile.mapping if profile.string_table[m.build_id] == build_id.encode()}
    located = zip(sorted(profile.location, key=lambda entry: entry.id), profiles.chains(profile))
    return {location.address: chain for location, chain in located if location.mapping_id in own}


@contextmanager
def at_a_desk(dump_zip, program, engine, tmp_path):
    """Packs and unzips it. Yields its folder, its server, and a function that runs its zipapp."""
    path = path_with(tmp_path / "bin", python3=apps.BASE_PYTHON, **apps.tools_for(engine))
    served, desk = tmp_path / "served", tmp_path / "my desk, 1"
    served.mkdir()
    shutil.copy(program, served)
    apps.app()
    with debuginfod(served) as url:
        assert execute(sys.executable, ROOT / "build.py", dump_zip, "--server", url).returncode == 0
        assert execute(require("unzip"), "-q", dump_zip, "-d", desk).returncode == 0
        dump = desk / dumps.TOP

        def answer(*arguments):
            command = ("./profiles/symbolize.pyz", *arguments, "--json")
            result = execute(*command, cwd=dump, env={"PATH": path})
            assert result.returncode == 0, result.stdout + result.stderr
            return json.loads(result.stdout)

        yield dump, url, answer


@pytest.mark.parametrize("engine", ENGINES)
def test_real_heap_and_cpu_profiles_are_named_and_ranked(engine, tmp_path):
    dump_zip = services.DUMPS["rust-healthy-1"].copy_zip_to(tmp_path)
    with at_a_desk(dump_zip, services.SYMBOLS / "clusterd", engine, tmp_path) as (_, _, answer):
        record, top = answer(), answer("top", "--kind", "cpu")

    statuses = Counter((row["kind"], row["status"]) for row in record["profiles"])
    assert statuses == {("heap", "OK"): 6, ("cpu", "OK"): 6}
    (program,) = (row for row in record["binaries"] if row["name"] == "clusterd-sample")
    assert (program["engine"], program["detail"]) == (engine, "inlines")
    parts = services.CPU_PARTS["rust"]
    rows = top["functions"][: len(parts)]
    assert [row["name"] for row in rows] == [f"clusterd::compute::{name}" for name in parts]
    written = [part / sum(parts.values()) for part in parts.values()]
    # Three standard errors, for some 600 samples.
    assert [row["flat"] / top["total"] for row in rows] == pytest.approx(written, abs=0.06)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_packed_zip_names_its_own_profiles(engine, tmp_path):
    heap = binary("heap")
    dump_zip = dumps.zip_of(dumps.sample_dump(tmp_path), tmp_path / "dump.zip")
    with at_a_desk(dump_zip, heap.path, engine, tmp_path) as (dump, url, answer):
        record = answer()

    assert [row["status"] for row in record["profiles"]] == ["OK"] * 4
    shop = record["binaries"][0]
    assert (shop["name"], shop["engine"], shop["detail"]) == ("shop", engine, "inlines")
    assert (shop["source"], shop["bytes_downloaded"]) == (url, heap.path.stat().st_size)
    assert (dump / "profiles" / "symbolize-report.html").exists()
    named = {}
    for row in record["profiles"]:
        output = profiles.read(dump / row["output"])
        named.update(chains_in(output, heap.build_id))
        assert str(tmp_path).encode() not in output.SerializeToString()
    assert {address: named.pop(address) for address in heap.expected} == heap.expected
    # The table leaves out an address whose outermost frame has no line.
    without_line = {address: chain[-1].linkage_name for address, chain in named.items()}
    assert without_line == {
        0x364B0: "_start",
        0x3C41E: "main",
        0x3EE19: "_RNvNtCsgEmfK2I1SDS_4core3fmt5write",
    }
    total, top = pprof_total(dump / row["output"])
    assert total == pprof_total(dump / row["path"])[0]
    assert "shop::store::SessionCache::remember" in top


@pytest.mark.parametrize("engine", ENGINES)
def test_every_form_and_linker_gives_llvm_symbolizers_frames(engine, tmp_path):
    path = path_with(tmp_path / "bin", **apps.tools_for(engine))
    files = {
        (name, form): dumps.one_pod(tmp_path / "dump", name, f"{name}-{form}", form=form)
        for name in SMALL
        for form in profiles.FORMS
    }
    record = record_of(tmp_path / "dump", "--symbols", FIXTURES / "binaries", env={"PATH": path})

    assert record["exit_code"] == 0, record
    assert {(row["engine"], row["detail"]) for row in record["binaries"]} == {(engine, "inlines")}
    assert record["stderr"].count("resolving") == len(SMALL)  # once a binary, not once a profile
    for (name, form), file in files.items():
        expected = [binary(name).expected[site] for site in binary(name).call_sites]
        assert any(len(chain) > 1 for chain in expected)
        assert profiles.chains(profiles.read(dumps.output_of(file))) == expected, (name, form)


@pytest.mark.parametrize("engine", ENGINES)
def test_folded_functions_get_one_name_and_a_mark(engine, tmp_path):
    path, folded = path_with(tmp_path / "bin", **apps.tools_for(engine)), binary("cpp-lld")
    file = dumps.one_pod(tmp_path)
    record_of(file, "--symbols", folded.debug, env={"PATH": path})

    output = profiles.read(dumps.output_of(file))
    marked = zip(output.location, profiles.chains(output))
    names = {chain[-1].linkage_name for location, chain in marked if location.is_folded}
    assert names == {"_ZN4shop6twin_bEi"}
