import importlib.util

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.symbolizer.demangle import display_name, display_names, limitation
from symbolize_app.util import limits

HASH = "17h0123456789abcdefE"
THUNK = "_ZThn8_N1AIiE1fB5cxx11IiEEvi"

NAMES = {
    # Rust, v0
    "_RNvCs1234_1a3new": "a::new",
    "_RNvCs5678_1b3new.llvm.123": "b::new",
    "_RNvXCs1_1aNtB2_1TNtB2_5Trait1f": "<a::T as a::Trait>::f",
    "_RNvMC1aINtB2_3VechE4pushB2_": "a::Vec::push",
    "_RNvMC1aSh3len": "<[u8]>::len",
    "_RNvYAhj10_NtC1a5Trait1f": "<[u8; 16] as a::Trait>::f",
    "_RNvYFUKChEtNtC1a5Trait1f": '<unsafe extern "C" fn(u8) -> u16 as a::Trait>::f',
    "_RNvMC1aDNtB2_4Iterp4ItemhNtB2_4SendEL_1f": "<dyn a::Iter + a::Send>::f",
    "_RNCINvC1a1fKVNtB4_1PS1xh1_1yRe61_EEs_0": "a::f::{closure#1}",
    "_RNSNvC1a1f6vtable": "a::f::{shim:vtable#0}",
    "_RINvNtC4core3ptr13drop_in_placeINtC1a3VechEE": "core::ptr::drop_in_place<a::Vec>",
    "_RNvC1au8gdel_5qa": "a::gödel",
    "_RNvYFwThmEEuNtC1a5Trait1f": "<fn((u8, u32)) as a::Trait>::f",
    "_RNvYWPhNNtC1a5Trait1f": "<*const u8 as a::Trait>::f",
    # Rust, legacy
    f"_ZN1a3new{HASH}": "a::new",
    f"_ZN1b3new{HASH}.llvm.123": "b::new",
    f"_ZN33_$LT$a..T$u20$as$u20$a..Trait$GT$1f{HASH}": "<a::T as a::Trait>::f",
    f"_ZN1a16Vec$LT$T$C$A$GT$4push{HASH}": "a::Vec::push",
    f"_ZN1a30F$LT$fn$LP$$RP$$u20$.$GT$T$GT$1f{HASH}": "a::F::f",
    f"_ZN1a1f28_$u7b$$u7b$closure$u7d$$u7d${HASH}": "a::f::{{closure}}",
    # C++
    "_ZNSt6vectorIiSaIiEE9push_backERKi": "std::vector::push_back",
    "_ZN1a3newEv.isra.0.cold": "a::new",
    "_ZN1a3newEv@@LIB_1.0": "a::new",
    "_ZN12_GLOBAL__N_11AD2Ev": "(anonymous namespace)::A::~A",
    "_ZN1AlsIiEEvT_": "A::operator<<",
    "_ZNSsC1Ev": "std::basic_string::basic_string",
    "_ZZNK1AIiE1fEiENKUliE0_clEi": "A::f::{lambda#2}::operator()",
    "_ZZ1fvENUl4listE_D2Ev": "f::{lambda#1}::~{lambda#1}",
    # C, and C++ that DWARF names as the source does
    "malloc.part.0.constprop.0.cold": "malloc",
    "pthread_cond_wait@@GLIBC_2.3.2": "pthread_cond_wait",
    "step.llvm.123": "step",
    "Serialize<rocksdb::Style>": "Serialize",
    "operator()<std::ratio<1, 1000> >": "operator()",
}
UNCHANGED = [
    *("", "main", "_start", "_RC4_init", "_GLOBAL__sub_I_Log.cc", "operator<=>", "<lambda>"),
    *("main.cold", "app.cold", "_RNvC1au4ib9b"),  # the last would decode to half a character
    *("main.init.0", "main.part.func1", "net/http.(*conn).serve", "main.F[...]"),
    *(
        "type:.eq.struct { c chan<- int }",
        "_Z",
        "_ZN",
        "_ZN3ab",
        "_Z3ab",
        "_ZNE",
        "_RNv",
        "_RNvC9a1f",
    ),
    *("_RNvB_1f", f"_ZN9a{HASH}", f"_ZN4$XY${HASH}", f"_ZN5$u1b${HASH}", "\udcff"),
]


@pytest.mark.parametrize(("linkage_name", "expected"), NAMES.items())
def test_a_name_is_qualified_and_bare_of_hashes(linkage_name, expected):
    assert display_name(linkage_name) == expected


@pytest.mark.parametrize("name", UNCHANGED, ids=ascii)
def test_plain_and_unreadable_names_come_back_as_they_went_in(name):
    assert display_name(name) == name


def test_names_in_bulk():
    assert display_names([*NAMES, *NAMES]) == NAMES


def test_enough_names_to_spread_over_the_cores():
    functions = [f"f{number:0299}" for number in range(7000)]
    expected = {f"_RNvC1a300{function}": f"a::{function}" for function in functions}
    assert display_names(expected) == expected


def test_uncommon_cpp_forms_are_spelled_like_the_rest():
    pytest.importorskip("demangle")
    assert limitation() is None
    assert display_name(THUNK + ".cold") == "non-virtual thunk to A::f"
    assert display_name("_ZThn8_Z1fvENUl4listE_D2Ev").endswith(" f::{lambda#1}::~{lambda#1}")
    assert display_name("_ZNK1AIiEcvbEv") == "A::operator bool"


def test_without_the_demangle_package_only_uncommon_cpp_stays_mangled(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "stay mangled" in limitation()
    assert display_names([THUNK, *NAMES]) == {THUNK: THUNK, **NAMES}


def doubling_tuples(levels):
    """Each tuple holds the one before it twice."""
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    path = "INvNtC4core3ptr13drop_in_place"
    previous, path = len(path), path + "h"
    for _ in range(levels):
        reference = f"B{digits[(previous - 1) // 62]}{digits[(previous - 1) % 62]}_"
        previous, path = len(path), f"{path}T{reference}{reference}E"
    return f"_R{path}E"


def test_the_doubling_name_is_well_formed():
    assert display_name(doubling_tuples(1)) == "core::ptr::drop_in_place<u8, (u8, u8)>"


@pytest.mark.parametrize(
    "name",
    [
        doubling_tuples(200),
        "_R" + "Nv" * 10_000 + "C1a" + "1b" * 10_000,
        "_Z" + "Z" * 30_000,
        "_ZN1aI" + "P" * 30_000,
        "_ZN" + "9" * 30_000,
        "_ZN30000" + "a" * 30_000 + "C1" * 15_000 + "Ev",
        "_ZN1a" + "1b" * limits.LINKAGE_NAME_CHARACTERS + "Ev",
    ],
    ids=["doubling", "deep-rust", "deep-cpp", "endless-type", "huge-length", "echo", "too-long"],
)
def test_a_name_too_large_to_read_is_left_alone(name):
    assert display_name(name) == name


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(NAMES)), st.integers(2, 60), st.integers(0, 3), st.text(max_size=3))
def test_a_damaged_name_never_raises(name, at, cut, inserted):
    assert display_name(name[:at] + inserted + name[at + cut :])
