"""Real dumps of our three services, healthy and with planted faults. See fixtures/services."""

import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SERVICES = Path(__file__).resolve().parents[1] / "fixtures" / "services"
SYMBOLS = SERVICES / "symbols"  # for --symbols: clusterd, kvnode, tabletd and librowcodec.so
# The functions that take each service's CPU time, and the parts of it that they were written to.
CPU_PARTS = {
    "rust": {"decode_batch": 8, "join_batch": 4, "checksum": 2, "encode_batch": 1},
    "go": {"parseRequest": 4, "evaluate": 2, "compress_block": 1},
    "cpp": {"decode_block": 4, "filter_rows": 2, "aggregate": 1},
}


class Place(NamedTuple):
    function: str  # without its package or type
    file: str  # the end of its path
    line: int


class Incident(NamedTuple):
    type: str  # outlier, growth, blocked or missing
    kinds: list  # of the profiles that show it
    nodes: list  # that have the fault
    places: list  # any of them is the cause. A missing node has none


@dataclass(frozen=True)
class Dump:
    name: str
    zip: Path  # the fixture itself, so never run on it: outputs would be written beside it
    service: str  # rust, go or cpp
    role: str  # healthy, incident or special
    nodes: list
    snapshots: bool
    incident: Incident = None

    def __str__(self):
        return self.name

    def copy_to(self, folder):
        """Unzips it into the folder, and returns its top folder."""
        with zipfile.ZipFile(self.zip) as archive:
            archive.extractall(folder)
            return Path(folder, archive.namelist()[0].partition("/")[0])

    def copy_zip_to(self, folder):
        return Path(shutil.copy(self.zip, folder))


def dumps_in(folder):
    """By name, from a folder that fixtures/services/build.py wrote."""
    found = {}
    for name, entry in json.loads(Path(folder, "index.json").read_text()).items():
        if incident := entry.get("incident"):
            places = [Place(**each) for each in incident["places"]]
            entry["incident"] = Incident(**{**incident, "places": places})
        found[name] = Dump(name, Path(folder, f"{name}.zip"), **entry)
    return found


DUMPS = dumps_in(SERVICES / "dumps")
INCIDENTS = [each for each in DUMPS.values() if each.role == "incident"]
HEALTHY = [each for each in DUMPS.values() if each.role == "healthy"]
