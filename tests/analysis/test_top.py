import pytest

from symbolize_app.profile.model import Strings
from tests.support.clusters import CPU, answer, ask, flat, loaded, pods, pprof_top, put, totals
from tests.support.fixtures import HEAP_PROGRAM, SAMPLE_DUMP
from tests.support.profiles import named_profile


def cumulative(report):
    return {row["name"]: row["cumulative"] for row in report["functions"]}


def test_recursion_counts_once(tmp_path):
    report = answer("top", pods(tmp_path, {"a": {"main;f;g;f;f": 10, "main;g": 1}}))
    assert cumulative(report) == {"main": 11, "f": 10, "g": 11}
    assert flat(report) == {"f": 10, "g": 1}


def test_a_stack_5000_deep(tmp_path):
    dump = pods(tmp_path, {"a": {tuple(f"f{depth}" for depth in range(5000)): 8}})
    assert set(cumulative(answer("top", dump)).values()) == {8}


def test_negative_weights_rank_by_size_and_shares_are_of_their_magnitude(tmp_path):
    dump = pods(tmp_path, {"a": {"main;freed": -3072, "main;taken": 1024}})
    assert list(flat(answer("top", dump)).items()) == [("freed", -3072), ("taken", 1024)]
    assert "-3.0 KiB  -75.0%" in ask("top", dump).out


def test_samples_without_a_stack_or_a_name_keep_their_weight(tmp_path):
    profile = named_profile({"main;f": 1000, (): 5})
    profile.location.add(id=9, address=0x99)
    profile.sample.add(location_id=[9, 1], value=[2])
    report = answer("top", pods(tmp_path, {"a": profile}))
    assert flat(report) == {"f": 1000, "[no stack]": 5, "[unknown]": 2}
    assert [row["name"] for row in report["functions"] if row["unnamed"]] == ["[unknown]"]
    assert "[unknown] is unnamed code: " in ask("top", tmp_path).out


def test_folded_code_is_marked_as_shared(tmp_path):
    profile = named_profile({"main;twin": 1})
    profile.location[1].is_folded = True
    report = answer("top", pods(tmp_path, {"a": profile}))
    assert [row["name"] for row in report["functions"] if row["shared"]] == ["twin"]
    assert "twin (shared)" in ask("top", tmp_path).out


def test_a_heap_defaults_to_inuse_space(tmp_path):
    profile = named_profile({"f": 1})
    strings = Strings(profile)
    profile.sample_type.add(type=strings.index("alloc_space"), unit=strings.index("bytes"))
    profile.default_sample_type = strings.index("alloc_space")
    profile.sample[0].value.append(50)
    dump = pods(tmp_path, {"go": profile, "rust": {"f": 2}})
    assert totals(answer("top", dump)) == {"go": 1, "rust": 2}
    allocated = answer("top", dump, "--sample-type", "alloc_space")
    assert (totals(allocated), allocated["absent"]) == ({"go": 50}, ["rust"])
    assert "there is inuse_space, alloc_space" in ask("top", dump, "--sample-type", "x").err


def test_a_limit_gives_the_first_rows_of_the_whole_table(tmp_path):
    stacks = {"main;a;b": 5, "main;a": 5, "main;c": 5, "main;c;d": 9, "main;e": 1}
    dump = pods(tmp_path, {"x": stacks, "y": {**stacks, "main;e": 7}})
    whole = answer("top", dump)
    for limit in (1, 2, 3, 6):
        first = answer("top", dump, "--limit", limit)
        assert first["functions"] == whole["functions"][:limit]
        assert first["nodes"][1]["functions"] == whole["nodes"][1]["functions"][:limit]


@pytest.mark.parametrize(
    "hidden",
    [
        "__rust_alloc;_rjem_malloc;imalloc_body;some_static_helper;prof_backtrace_impl",
        "alloc::vec::Vec::push;alloc::raw_vec::finish_grow;__rustc::__rust_realloc;do_rallocx",
        "<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem;calloc",
        "std::vector::push_back;__gnu_cxx::new_allocator::allocate;operator new;tc_new",
        "runtime.makeslice;runtime.mallocgc;runtime.profilealloc",
    ],
)
def test_the_allocator_is_hidden_unless_asked_for(tmp_path, hidden):
    dump = pods(tmp_path, {"a": {f"std::rt::lang_start;app::load;{hidden}": 4}})
    assert cumulative(answer("top", dump)) == {"app::load": 4, "std::rt::lang_start": 4}
    assert flat(answer("top", dump, "--all-frames")) == {hidden.split(";")[-1]: 4}


@pytest.mark.parametrize(
    "stack",
    [
        "main;app::malloc",
        "main;mallocator",
        "main;core::Engine::load",
        "main;<app::Row as core::clone::Clone>::clone",
        "malloc;imalloc",
    ],
)
def test_lookalikes_and_stacks_with_nothing_else_stay(tmp_path, stack):
    assert flat(answer("top", pods(tmp_path, {"a": {stack: 1}}))) == {stack.split(";")[-1]: 1}


def test_time_in_the_allocator_is_real_but_the_profilers_handler_is_not(tmp_path):
    profile = named_profile({"main;malloc;__restore_rt;perf_signal_handler;unwind": 3}, CPU)
    assert flat(answer("top", put(tmp_path / "cpu.pprof", profile))) == {"malloc": 3}


def test_real_jemalloc_stacks_rank_the_programs_own_functions():
    report = answer("top", SAMPLE_DUMP, "--symbols", HEAP_PROGRAM, "--engine", "builtin")
    assert all(name.startswith("shop::store::") for name in flat(report))
    (outlier,) = report["outliers"]
    assert outlier["node"] == "cluster-u1-replica-u1-gen-0-3"
    assert [cause["name"] for cause in outlier["causes"]] == ["shop::store::SessionCache::remember"]


NO_SOURCE = {"file": None, "line": None}


def running(program, weight, leak=0):
    profile = named_profile({"main;work": weight, "main;leak": leak})
    return loaded(loaded(profile, "[vdso]", "", start=0x900000), f"/bin/{program}")


@pytest.mark.parametrize(
    ("weights", "odd"),
    [
        ([100, 100, 220], ["2"]),
        ([100, 100, 200], []),  # one more doubling
        ([20, 20, 60], []),  # small, and spread as the peers' weight is
        ([100, 100, 10], []),
        ([100, 1000], ["1"]),
        ([10, 50, 100, 150, 200], []),
        ([100, 101, 99, 100, 400, 900], ["5", "4"]),
    ],
)
def test_the_rule_for_standing_out(tmp_path, weights, odd):
    dump = pods(tmp_path, {str(n): running("db", each << 20) for n, each in enumerate(weights)})
    assert [each["node"] for each in answer("top", dump)["outliers"]] == odd


def test_nodes_stand_out_only_among_those_with_the_same_program(tmp_path):
    heaps = {f"worker-{number}": running("clusterd", 100 << 20) for number in range(3)}
    heaps["worker-3"] = running("clusterd", 110 << 20, leak=290 << 20)
    heaps["coordinator"] = running("environmentd", 9000 << 20)
    assert answer("top", pods(tmp_path, heaps))["outliers"] == [
        {
            "node": "worker-3",
            "program": "clusterd",
            "peers": 4,
            "total": 400 << 20,
            "median": 100 << 20,
            "causes": [{"name": "leak", "flat": 290 << 20, "median": 0}],
            "breakdown": [
                {**NO_SOURCE, "function": "main", "weight": 300 << 20, "share": 1, "depth": 0},
                {**NO_SOURCE, "function": "leak", "weight": 290 << 20, "share": 0.9667, "depth": 1},
            ],
        }
    ]
    assert (
        "worker-3 has 400.0 MiB of heap, against a median of 100.0 MiB" in ask("top", tmp_path).out
    )


@pytest.mark.parametrize("command", ["top", "diff", "goroutines"])
def test_names_stay_text_on_a_terminal_and_whole_in_json(tmp_path, command):
    name = "a;b<script>`\x1b[2J\n\udcff"
    dump = pods(tmp_path / "new", {"p\x1bq": named_profile({(name,): 1}, labels={"k": name})})
    base = [pods(tmp_path / "base", {"a": {"f": 1}})] if command == "diff" else []
    arguments = [command, *base, dump, "--kind", "heap", "-v"]
    result = ask(*arguments)
    assert r"a;b<script>`\x1b[2J\x0a\xff" in result.out
    assert "\x1b" not in result.out + result.err
    assert repr(name) in repr(answer(*arguments))


def test_the_text_leaves_out_functions_that_only_call(tmp_path):
    out = ask("top", pods(tmp_path, {"a": {"start;main;work": 7, "start;main": 1}})).out
    assert [line.split()[-1] for line in out.splitlines()[3:]] == ["work", "main"]


def test_a_numbered_node_and_a_bare_count_read_as_a_sentence(tmp_path):
    counts = {"1": 10, "2": 10, "3": 900}
    profiles = {node: named_profile({"f": n}, ("cpu", "count")) for node, n in counts.items()}
    out = ask("top", pods(tmp_path, profiles)).out
    assert out.startswith("cpu: 920 on 3 of 3 nodes")
    assert "  Node 3 has 900 CPU samples, against a median of 10 on" in out


def with_drop_frames(stacks, drop, keep=""):
    profile = named_profile(stacks, ("space", "bytes"))
    profile.drop_frames, profile.keep_frames = map(Strings(profile).index, (drop, keep))
    return profile


def test_a_profiles_own_drop_frames_are_hidden_as_pprof_hides_them(tmp_path):
    stacks = {"main;routes;Pool::New;Pool::Sample;walk": 7, "main;Pool::Own": 3, "Pool::New": 1}
    file = put(tmp_path / "a.heap", with_drop_frames(stacks, "Pool::.*|Other", keep="Pool::Own"))
    expected = {name: own for name, (own, _) in pprof_top(file).items() if own}
    assert flat(answer("top", file)) == expected == {"routes": 7, "Pool::Own": 3, "Pool::New": 1}


@pytest.mark.parametrize("drop", ["(a+)+b", ".*.*.*.*b", "(", "(a|a)" * 40 + "b"])
def test_drop_frames_that_could_hang_the_run_are_left_out_and_said_to_be(tmp_path, drop):
    report = answer(
        "top", put(tmp_path / "a.heap", with_drop_frames({"main;" + "a" * 99: 1}, drop))
    )
    assert flat(report) == {"a" * 99: 1}
    assert "drop_frames" in report["errors"][0]["message"]


def test_linkage_names_in_a_profile_are_shown_as_display_names(tmp_path):
    stacks = {"main;_ZN5store8MemTable3AddEmRKNS_5SliceE": 2, "main;_Zebra": 1}
    assert flat(answer("top", pods(tmp_path, {"a": stacks}))) == {
        "store::MemTable::Add": 2,
        "_Zebra": 1,
    }


def test_by_package(tmp_path):
    names = [
        "a::b::f",
        "<a::T as core::fmt::Debug>::fmt",
        "<u8 as b::X>::f",
        "x.org/y/z.(*T).f",
        "main.f",
        "f",
    ]
    dump = pods(
        tmp_path, {"a": loaded(named_profile({(name,): 10**n for n, name in enumerate(names)}))}
    )
    expected = {"a": 11, "b": 100, "x.org/y/z": 1000, "main": 10**4, "server": 10**5}
    assert flat(answer("top", dump, "--by", "package")) == expected


def test_sorting_by_cumulative_weight_lists_callers(tmp_path):
    out = ask("top", pods(tmp_path, {"a": {"main;f": 7, "main;g": 1}}), "--sort", "cum").out
    assert [line.split()[-1] for line in out.splitlines()[3:]] == ["main", "f", "g"]


def test_callers_pass_over_recursion_and_find_hidden_functions(tmp_path):
    dump = pods(
        tmp_path, {"a": {"main;x;f;f;g": 1, "main;y;f": 10, "main;z;malloc": 100, "f": 1000}}
    )
    assert flat(answer("top", dump, "--callers", "^f$")) == {"x": 1, "y": 10, "[no caller]": 1000}
    assert flat(answer("top", dump, "--callers", "malloc")) == {"z": 100}


@pytest.mark.parametrize("option", ["--focus", "--show", "--callers"])
def test_a_frame_option_that_leaves_nothing_says_so(tmp_path, option):
    result = ask("top", pods(tmp_path, {"a": {"main;f": 1}}), option, "typo")
    assert (result.code, f"no heap sample is left with {option} typo" in result.err) == (2, True)
