"""The services' dumps are in step with their sources, and hold nothing of the machine."""

import gzip
import json
import re
import zipfile

import pytest

from tests.fixtures.services.build import describe
from tests.fixtures.services.plans import PLANS
from tests.support import profiles
from tests.support.apps import execute
from tests.support.cli import record_of
from tests.support.services import DUMPS, HEALTHY, INCIDENTS, SERVICES, SYMBOLS
from tests.support.tools import require

LOCAL_PATH = re.compile(rb"(?<![\w.])/(?:home|root|work|var/tmp|tmp(?!/go-build\0))/[\w/.-]+")


def test_the_index_has_each_plan_with_the_lines_that_are_marked_now():
    index = json.loads((SERVICES / "dumps" / "index.json").read_text())
    assert index == json.loads(json.dumps({name: describe(plan) for name, plan in PLANS.items()}))
    assert {file.stem for file in (SERVICES / "dumps").glob("*.zip")} == set(PLANS)
    assert len(HEALTHY) >= 20


@pytest.mark.parametrize("dump", DUMPS.values(), ids=str)
def test_a_dump_names_only_the_paths_of_a_container(dump):
    with zipfile.ZipFile(dump.zip) as archive:
        files = [archive.read(name) for name in archive.namelist()]
    content = b"\n".join(
        gzip.decompress(file) if file[:2] == b"\x1f\x8b" else file for file in files
    )
    assert b"/usr/local/bin/" in content
    assert LOCAL_PATH.findall(content) == []


@pytest.mark.parametrize("name", ["clusterd", "kvnode", "tabletd", "librowcodec.so"])
def test_a_binary_has_no_local_path_even_in_its_debug_sections(name, tmp_path):
    inflated = tmp_path / name
    execute(require("objcopy"), "--decompress-debug-sections", SYMBOLS / name, inflated, check=True)
    assert inflated.stat().st_size > (SYMBOLS / name).stat().st_size
    assert LOCAL_PATH.findall(inflated.read_bytes()) == []


@pytest.mark.parametrize(
    "dump", [incident for incident in INCIDENTS if incident.incident.places], ids=str
)
def test_the_marked_lines_are_in_the_faulty_nodes_profiles(dump, tmp_path):
    top = dump.copy_to(tmp_path)
    record = record_of(top, "--symbols", SYMBOLS, "--engine", "builtin")
    for node in dump.incident.nodes:
        outputs = [top / row["output"] for row in record["profiles"] if row["node"] == node]
        chains = [chain for output in outputs for chain in profiles.chains(profiles.read(output))]
        frames = {frame for chain in chains for frame in chain}
        for function, file, line in dump.incident.places:
            names = [name for name, path, at in frames if at == line and path.endswith(file)]
            assert any(function in name for name in names), (node, file, line)
