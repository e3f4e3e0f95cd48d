"""The whole story: pack a sample dump, unzip it, serve its debug file, run the packed file."""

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
FIXTURES = ROOT / "tests" / "fixtures"
WORK = ROOT / ".work" / "demo"
TOP = "mz_debug_2026-01-02T03:04Z"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def run(program: Path, *arguments: str, cwd: Path) -> None:
    print(f"\n$ {shlex.join([os.path.relpath(program, cwd), *arguments])}", flush=True)
    environment = {**os.environ, "SYMBOLIZE_CACHE": str(WORK / "cache")}
    for name in ("DEBUGINFOD_URLS", "MZ_DEBUGINFO_URL"):  # the demo stays on this machine
        environment.pop(name, None)
    command = [sys.executable, str(program), *arguments]
    if exit_code := subprocess.call(command, cwd=cwd, env=environment):
        sys.exit(exit_code)


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    served, dump_zip, dump = WORK / "server", WORK / "dump.zip", WORK / TOP
    served.mkdir(parents=True)
    with zipfile.ZipFile(dump_zip, "w") as archive:
        for profile in sorted((FIXTURES / "sample-dump" / "profiles").glob("*.memprof.pprof.gz")):
            archive.write(profile, f"{TOP}/profiles/{profile.name}")

    with ThreadingTCPServer(("127.0.0.1", 0), partial(QuietHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        run(ROOT / "build.py", str(dump_zip.relative_to(ROOT)), "--server", url, cwd=ROOT)
        with zipfile.ZipFile(dump_zip) as archive:
            archive.extractall(WORK)
        program = json.loads((dump / "profiles" / "manifest.json").read_text())["binaries"][0]
        folder = served / "buildid" / program["build_id"]
        folder.mkdir(parents=True)
        shutil.copy(FIXTURES / "binaries" / "heap", folder / "debuginfo")
        app = dump / "profiles" / "symbolize.pyz"
        run(app, cwd=dump)
        server.shutdown()
    print(
        f"\nThe results are in {(dump / 'profiles').relative_to(ROOT)}; open symbolize-report.html."
    )


if __name__ == "__main__":
    main()
