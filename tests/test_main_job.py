"""Pack a zip, unzip it, run the packed file: the whole product, once for each engine."""

import json
import re
import shutil
import sys

import pytest

from tests.support import apps, dumps, profiles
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


@pytest.mark.parametrize("engine", ENGINES)
def test_a_packed_zip_names_its_own_profiles(engine, tmp_path):
    path = path_with(tmp_path / "bin", python3=apps.BASE_PYTHON, **apps.tools_for(engine))
    heap, served, desk = binary("heap"), tmp_path / "served", tmp_path / "my desk, 1"
    served.mkdir()
    shutil.copy(heap.path, served)
    dump_zip = dumps.zip_of(dumps.sample_dump(tmp_path), tmp_path / "dump.zip")
    apps.app()
    with debuginfod(served) as url:
        assert execute(sys.executable, ROOT / "build.py", dump_zip, "--server", url).returncode == 0
        assert execute(require("unzip"), "-q", dump_zip, "-d", desk).returncode == 0
        dump = desk / dumps.TOP
        result = execute("./profiles/symbolize.pyz", "--json", cwd=dump, env={"PATH": path})

    assert result.returncode == 0, result.stdout
    record = json.loads(result.stdout)
    assert [each["status"] for each in record["profiles"]] == ["OK"] * 4
    shop = record["binaries"][0]
    assert (shop["name"], shop["engine"], shop["detail"]) == ("shop", engine, "inlines")
    assert (shop["source"], shop["bytes_downloaded"]) == (url, heap.path.stat().st_size)
    assert (dump / "profiles" / "symbolize-report.html").exists()
    for row in record["profiles"]:
        output = profiles.read(dump / row["output"])
        for location, chain in zip(output.location, profiles.chains(output)):
            assert chain == heap.expected.get(location.address, chain)
        assert str(tmp_path).encode() not in output.SerializeToString()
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
    assert {(each["engine"], each["detail"]) for each in record["binaries"]} == {
        (engine, "inlines")
    }
    assert record["stderr"].count("resolving") == len(SMALL)  # once a binary, not once a profile
    for (name, form), file in files.items():
        expected = [binary(name).expected[each] for each in binary(name).call_sites]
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
