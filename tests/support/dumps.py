"""Dumps in the shapes that their tools give them."""

import shutil
import zipfile

from symbolize_app.dump.manifest import Manifest
from tests.support import profiles
from tests.support.fixtures import SAMPLE_DUMP, binary

TOP = "mz_debug_2026-01-02T03:04Z"


def sample_dump(parent, name=TOP):
    """Four real pods of the `heap` program, and what lies beside them."""
    dump = shutil.copytree(SAMPLE_DUMP, parent / name)
    (dump / "logs").mkdir()
    (dump / "logs" / "clusterd.log").write_text("2026-01-02T03:04:05Z INFO started\n")
    (dump / "mz_clusters.csv").write_text("id,name\nu1,quickstart\n")
    return dump


def one_pod(dump, name="cpp-lld", pod="pod-0", **options):
    """Adds a pod with a bare profile of that fixture, and gives the profile's file."""
    profile = profiles.bare_profile(binary(name), **options)
    return profiles.write(dump / "profiles" / f"{pod}.memprof.pprof.gz", profile)


def output_of(file):
    return file.with_name(file.name.replace(".pprof.gz", ".symbolized.pprof.gz"))


def zip_of(folder, target):
    """As mz-debug does: under the top folder, with no directory entries."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(filter(lambda each: each.is_file(), folder.rglob("*"))):
            archive.write(file, file.relative_to(folder.parent))
    return target


def write_manifest(dump, **fields):
    (dump / "profiles" / "manifest.json").write_bytes(Manifest(**fields).to_bytes())


def files_under(folder):
    found = (each for each in folder.rglob("*") if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in found}


def server_folder(folder, build_id, **artifacts):
    """A tree in debuginfod's key layout, and its file:// URL."""
    (folder / "buildid" / build_id).mkdir(parents=True, exist_ok=True)
    for artifact, file in artifacts.items():
        shutil.copy(file, folder / "buildid" / build_id / artifact)
    return folder.as_uri()
