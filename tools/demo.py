"""The whole story: pack a real dump, unzip it, serve its debug file, and run the packed file.

It leaves the dump ready for the commands under the README's "What next".
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

ROOT = Path(__file__).resolve().parents[1]
SERVICES = ROOT / "tests" / "fixtures" / "services"
PROGRAM = SERVICES / "symbols" / "clusterd"
APP = Path("profiles", "symbolize.pyz")
# The profiles are real, but their processes ran outside Kubernetes. So the demo writes the pods.
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: {name}
  namespace: materialize
spec:
  containers:
  - image: materialize/clusterd:v0.130.1
    name: clusterd
    resources:
      limits:
        memory: {limit}
status:
  containerStatuses:
  - name: clusterd
    restartCount: {restarts}
"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


class Demo:
    def __init__(self, work: Path, url: str, *, is_shown: bool) -> None:
        self.work, self.url, self.is_shown = work, url, is_shown

    def run(self, program: Path, *arguments: str, cwd: Path) -> None:
        environment = {**os.environ, "SYMBOLIZE_CACHE": str(self.work / "cache")}
        for name in ("DEBUGINFOD_URLS", "MZ_DEBUGINFO_URL"):  # the demo stays on this machine
            environment.pop(name, None)
        if self.is_shown:
            print(f"\n$ {shlex.join([os.path.relpath(program, cwd), *arguments])}", flush=True)
        command = [sys.executable, str(program), *arguments]
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=not self.is_shown)
        if result.returncode:
            sys.stderr.buffer.write((result.stdout or b"") + (result.stderr or b""))
            sys.exit(result.returncode)

    def pack_and_run(self, fixture: str, folder: Path) -> Path:
        """Returns the dump's top folder, which it unzips into `folder`."""
        folder.mkdir(exist_ok=True)
        dump_zip = shutil.copy(SERVICES / "dumps" / f"{fixture}.zip", folder / "dump.zip")
        add_pods(Path(dump_zip))
        self.run(ROOT / "build.py", os.path.relpath(dump_zip, ROOT), "--server", self.url, cwd=ROOT)
        with zipfile.ZipFile(dump_zip) as archive:
            archive.extractall(folder)
        (dump,) = folder.glob("mz_debug_*")
        (dump / APP).chmod(0o755)  # unzip keeps the mode, but zipfile does not
        self.publish_debug_file(dump)
        self.run(dump / APP, cwd=dump)
        return dump

    def publish_debug_file(self, dump: Path) -> None:
        binaries = json.loads((dump / "profiles" / "manifest.json").read_text())["binaries"]
        (program,) = (each for each in binaries if PROGRAM.name in each["path"])
        folder = self.work / "server" / "buildid" / program["build_id"]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROGRAM, folder / "debuginfo")


def add_pods(dump_zip: Path) -> None:
    """Adds a Pod object for each heap profile, where mz-debug puts it. One pod was restarted."""
    with zipfile.ZipFile(dump_zip, "a") as archive:
        for path in [path for path in archive.namelist() if ".memprof." in path]:
            top, _, file = path.split("/")
            name = file.partition(".")[0]
            limit = "256Mi" if "-cluster-u1-" in name else "512Mi"
            pod = POD.format(name=name, limit=limit, restarts=int(name.endswith("-2")))
            archive.writestr(f"{top}/pods/materialize/{name}.yaml", pod)


def main(work: Path) -> None:
    (work / "server").mkdir(parents=True)
    handler = partial(QuietHandler, directory=work / "server")
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        dump = Demo(work, url, is_shown=True).pack_and_run("rust-leak", work)
        earlier = Demo(work, url, is_shown=False).pack_and_run("rust-healthy-1", work / "earlier")
        server.shutdown()

    # For `diff`. It holds its named profiles, since the server is gone.
    shutil.make_archive(str(work / "old"), "zip", earlier.parent, earlier.name)
    shutil.rmtree(work / "earlier")
    shutil.copy(PROGRAM, dump)
    print('\nTo go on, as under "What next" in the README:\n')
    print(f"    cd {shlex.quote(os.path.relpath(dump))}\n    ./{APP} top")


if __name__ == "__main__":
    if sys.argv[1:]:  # a new folder to work in
        main(Path(sys.argv[1]).resolve())
    else:
        shutil.rmtree(ROOT / ".work" / "demo", ignore_errors=True)
        main(ROOT / ".work" / "demo")
