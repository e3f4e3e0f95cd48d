"""--source on `top --by line`: which file a path gets, and what is never read."""

import os

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.profile.model import Strings
from tests.support import compiled
from tests.support.clusters import answer, ask, files, pods
from tests.support.fixtures import Binary
from tests.support.profiles import bare_profile, named_profile

PROGRAM = "#include <stdlib.h>\nvoid *kept;\nint main(void) {\n  kept = malloc(64);\n}\n"


def dump_with(folder, *paths):
    """One function at line 1 of each path."""
    profile = named_profile({f"f{index}": 1 for index in range(len(paths))})
    strings = Strings(profile)
    for function, location, path in zip(profile.function, profile.location, paths):
        function.filename, location.line[0].line = strings.index(path), 1
    return pods(folder / "dump", {"a": profile})


def texts(dump, checkout):
    rows = answer("top", dump, "--by", "line", "--source", checkout)["functions"]
    return {row["file"]: row["source"] and row["source"]["text"] for row in rows}


def test_a_path_gets_the_file_that_ends_most_like_it(tmp_path):
    present = [
        "src/lib.rs",
        "store/src/lib.rs",
        "a/x/twin.cc",
        "b/x/twin.cc",
        "main.go",
        "c/util.h",
        "c/alone.cc",
    ]
    expected = {
        "/build/repo/store/src/lib.rs": "store/src/lib.rs",
        "/build/repo/src/lib.rs": "src/lib.rs",
        "/opt/.cargo/registry/src/index/mio-1.0.0/src/lib.rs": None,
        "/build/x/twin.cc": None,
        "../b/x/twin.cc": "b/x/twin.cc",
        "example.com/kv/main.go": "main.go",
        "/build/other/util.h": None,
        "/build/another/util.h": None,
        "/build/renamed/alone.cc": "c/alone.cc",
    }
    checkout = files(tmp_path / "checkout", {path: path for path in present})
    assert texts(dump_with(tmp_path, *expected), checkout) == expected


def test_only_regular_files_inside_the_checkout_are_read(tmp_path):
    outside = files(tmp_path / "outside", {"a.c": "secret", "b.c": "secret"})
    checkout = files(
        tmp_path / "checkout", {".env": "secret", ".git/c.c": "secret", "real.c": "ok"}
    )
    (checkout / "folder").symlink_to(outside)
    links = {"out.c": outside / "b.c", "hid.c": ".env", "loop.c": "loop.c", "in.c": "real.c"}
    for name, target in links.items():
        (checkout / name).symlink_to(target)
    os.mkfifo(checkout / "pipe.c")
    paths = [f"{outside}/a.c", "../outside/a.c", "folder/a.c", ".env", ".git/c.c", "pipe.c", *links]
    found = texts(dump_with(tmp_path, *paths), checkout)
    assert found == {**dict.fromkeys(paths), "in.c": "ok"}


def test_the_text_stands_under_its_row_and_cannot_drive_the_terminal(tmp_path):
    checkout = files(tmp_path / "checkout", {"a.c": '\tputs("\x1b[2J");\r\n'})
    printed = ask("top", dump_with(tmp_path, "/src/a.c"), "--by", "line", "--source", checkout).out
    row, text, _, note = [line.strip() for line in printed.splitlines()[3:7]]
    assert row.endswith("/src/a.c:1")
    assert text == '| puts("\\x1b[2J");'
    assert note == "a.c: no checksum was found, so the checkout may differ from the build"


def test_clangs_checksum_is_checked_also_once_the_frames_are_cached(tmp_path):
    checkout = tmp_path / "checkout"
    compiled.run(checkout, "clang-19 -gdwarf-5 -Wl,--build-id main.c -o server", main_c=PROGRAM)
    program = checkout / "server"
    with open_elf(program) as elf:
        binary = Binary(program, elf.build_id, elf.layout, {})
    bare = bare_profile(binary, addresses=compiled.calls_to(program, "malloc"))
    dump = pods(tmp_path / "dump", {"a": bare})

    def source():
        options = "--symbols", program, "--engine", "builtin", "--source", checkout
        return answer("top", dump, "--by", "line", *options)["functions"][0]["source"]

    assert source() == {"path": "main.c", "text": "  kept = malloc(64);", "checksum": "matches"}
    (checkout / "main.c").write_text(f"// edited\n{PROGRAM}")
    assert source() == {"path": "main.c", "text": None, "checksum": "differs"}


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--by", "line", "--source", "no-such-folder"], 2, "no-such-folder is not a folder"),
        (["--source", "."], 2, "--source goes with --by line"),
        (["--by", "line", "--source", "."], 0, "no file under . fits a source path"),
    ],
)
def test_a_source_that_cannot_help_is_explained(tmp_path, monkeypatch, options, code, message):
    monkeypatch.chdir(tmp_path)
    result = ask("top", dump_with(tmp_path, "/src/a.c"), *options)
    assert result.code == code
    assert message in result.err
