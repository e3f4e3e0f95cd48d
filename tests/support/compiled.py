"""Programs compiled during a test, and their frames as a user gets them."""

import gzip
import os
import re
import subprocess

from symbolize_app.binary.elf import open_elf
from symbolize_app.profile.profile_pb2 import Profile
from tests.support import apps, dumps, profiles
from tests.support.cli import record_of
from tests.support.fixtures import Binary
from tests.support.tools import path_with, require, require_linker

ENGINES = ("pprof", "docker", "builtin")


def run(folder, command, env=None, **sources):
    """Writes the sources, as `main_c` for main.c, and runs the command there."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in sources.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)
    tool, *arguments = command.split() if isinstance(command, str) else command
    require_linker(arguments)
    environment = {**os.environ, **(env or {})}
    return subprocess.check_output(
        [require(tool), *arguments], cwd=folder, env=environment, text=True
    )


def calls_to(program, callee):
    """The last byte of each call to a library's function."""
    listing = run(program.parent, f"objdump -d --no-show-raw-insn {program.name}")
    return [int(at, 16) - 1 for at in re.findall(rf"call .*<{callee}@plt>\n +(\w+):", listing)]


def frames_of(program, addresses, engine="builtin", symbols=None, env=None):
    """Display names by address, innermost first, and the binary's row of the run record."""
    with open_elf(program) as elf:
        binary = Binary(program, elf.build_id, elf.layout, {})
    dump = program.parent / f"dump-{engine}"
    bare = profiles.bare_profile(binary, addresses=addresses)
    file = profiles.write(dump / "profiles" / "pod.memprof.pprof.gz", bare)
    tools = path_with(dump.with_name(f"bin-{engine}"), **apps.tools_for(engine))
    options = ["--symbols", symbols or program, "--engine", engine]
    record = record_of(dump, *options, env={"PATH": tools, **(env or {})})
    named = Profile.FromString(gzip.decompress(dumps.output_of(file).read_bytes()))
    names = {each.id: named.string_table[each.name].decode() for each in named.function}
    chains = {at.address: [names[n.function_id] for n in at.line] for at in named.location}
    return chains, record["binaries"][0]
