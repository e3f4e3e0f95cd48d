"""Our readers against real demanglers, on the names that real compilers write."""

import subprocess
from contextlib import suppress

import pytest

from symbolize_app.symbolizer.demangle import cpp, display_names
from tests.support import demangled
from tests.support.tools import require

CPP = """
#include <functional>
#include <map>
#include <string>
namespace { enum class Color { red, green }; template <Color C, int N> struct Pen { ~Pen() {} }; }
int count(const std::string& text) {
    Pen<Color::green, -3> pen;
    std::map<std::string, std::function<int(int)>> table{{text, [](auto n) { return n + 1; }}};
    return table.erase(text + "a") + table[text](1);
}
"""
RUST = """
use std::collections::{BTreeMap, HashMap};
pub fn count(words: &[&str], scale: fn(usize) -> usize) -> Box<dyn Iterator<Item = String> + Send> {
    let mut table: HashMap<String, [u8; 4]> = HashMap::new();
    for word in words { table.entry(word.to_string()).or_default()[scale(1)] += 1; }
    let sorted: BTreeMap<_, _> = std::thread::spawn(|| table.into_iter().collect()).join().unwrap();
    Box::new(sorted.into_iter().map(|pair| format!("{pair:?}")))
}
"""


def run(*argv, text=None):
    return subprocess.run(argv, input=text, capture_output=True, text=True, check=True).stdout


def functions_of(path):
    rows = map(str.split, run(require("nm"), "--defined-only", path).splitlines())
    names = sorted({name for _, kind, name in rows if kind in "tTW" and name[:2] in ("_Z", "_R")})
    assert len(names) > 100
    return names


@pytest.fixture(scope="module", params=["g++", "clang++-19"])
def cpp_names(request, tmp_path_factory):
    built = tmp_path_factory.mktemp("names") / "names.o"
    run(require(request.param), "-std=c++17", "-c", "-xc++", "-", "-o", built, text=CPP)
    return functions_of(built)


def test_cpp_names_agree_with_llvm(cpp_names):
    pytest.importorskip("demangle")
    printed = run(require("llvm-cxxfilt-19"), "--no-params", text="\n".join(cpp_names))
    ours = display_names(cpp_names)
    for name, full in zip(cpp_names, printed.splitlines()):
        if full != name and "operator " not in full:  # a conversion keeps its type's arguments
            # LLVM shows the return type of a template that holds a lambda.
            assert f" {demangled.from_cpp(full)}".endswith(f" {demangled.masked(ours[name])}"), name


def test_the_quick_cpp_reader_agrees_with_the_general_one(cpp_names):
    pytest.importorskip("demangle")

    quick = {}
    for name in cpp_names:
        with suppress(ValueError, LookupError):
            quick[name] = cpp.read(name)
    assert len(quick) > 0.9 * len(cpp_names)
    assert quick == {name: cpp.read_any(name) for name in quick}


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names_agree_with_the_demangle_package(flags, tmp_path):
    demangle = pytest.importorskip("demangle")
    options = ["--edition=2021", "--crate-type=lib", "--emit=obj", *flags]
    run(require("rustc"), *options, "-", "-o", tmp_path / "names.o", text=RUST)
    names = functions_of(tmp_path / "names.o")
    assert display_names(names) == {
        name: demangled.from_rust(demangle.demangle_strict(name, language="rust")) for name in names
    }


PATTERN_TYPES = """
#![feature(pattern_types, pattern_type_macro)]
#![allow(internal_features, incomplete_features)]
use std::pat::pattern_type;
pub trait Size { fn size() -> usize; }
impl<T> Size for T { fn size() -> usize { 1 } }
pub fn total() -> usize {
    <pattern_type!(u32 is 1..=9) as Size>::size()
        + <pattern_type!(i8 is -5..=-1 | 1..=5) as Size>::size()
        + <pattern_type!(*const u8 is !null) as Size>::size()
}
"""


def test_rusts_pattern_types(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")  # only the standard library may use them so far
    options = [
        "--edition=2021",
        "--crate-name=a",
        "--crate-type=lib",
        "--emit=obj",
        "-Csymbol-mangling-version=v0",
    ]
    run(require("rustc"), *options, "-", "-o", tmp_path / "names.o", text=PATTERN_TYPES)
    names = run(require("nm"), "-j", "--defined-only", tmp_path / "names.o").split()
    wanted = {f"<{base} as a::Size>::size" for base in ("u32", "i8", "*const u8")}
    assert wanted <= set(display_names(names).values())
