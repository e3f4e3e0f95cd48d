"""The questions, on real profiles of our services."""

import re
import shutil

import pytest

from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.symbols import read_symbols
from tests.support import apps, profiles
from tests.support.cli import symbolize
from tests.support.clusters import answer, ask, flat, totals
from tests.support.services import CPU_PARTS, DUMPS, SYMBOLS

LOCAL = ("--symbols", SYMBOLS, "--engine", "builtin")


@pytest.fixture
def dump(tmp_path):
    return lambda name: DUMPS[name].copy_to(tmp_path / name)


def short(names):
    return [re.split(r"::|\.", name)[-1] for name in names]


def test_pprof_rs_gives_the_interrupted_function(dump):
    report = answer("top", dump("rust-leak"), "--kind", "cpu", *LOCAL)
    assert short(flat(report))[:4] == list(CPU_PARTS["rust"])
    assert not any(
        re.search("signal_handler|restore_rt", row["name"]) for row in report["functions"]
    )
    assert report["errors"] == []


def test_a_sample_on_a_first_instruction_belongs_to_that_function(dump):
    """pprof_util takes 1 off it, which would name the function before."""
    folder = dump("rust-leak")
    file = next(folder.glob("profiles/*cpuprof*"))
    profile = profiles.read(file)
    stacks = [list(each.location_id) for each in profile.sample]
    depth = next(n for n, ids in enumerate(zip(*stacks)) if len(set(ids)) > 1)
    with open_elf(SYMBOLS / "clusterd") as elf:
        start = next(each.start for each in read_symbols(elf) if "checksum" in each.name)
    program = next(e.mapping_id for e in profile.location if e.id == stacks[0][0])
    profile.location.add(id=99999, mapping_id=program, address=start - 1)
    stacks[0][depth] = 99999
    profile.sample.add(location_id=stacks[0], value=[10**6])
    profiles.write(file, profile)

    report = answer("top", file, *LOCAL)
    assert short(flat(report))[0] == "checksum"
    assert ask(file, *LOCAL).code == 0
    assert flat(answer("top", next(folder.glob("profiles/*symbolized*")))) == flat(report)


def test_a_null_return_address_is_no_unnamed_frame(dump):
    file = next(dump("rust-leak").glob("profiles/*cpuprof*"))
    profile = profiles.read(file)
    profile.location.add(id=99999, address=2**64 - 1)
    for sample in profile.sample:
        sample.location_id.append(99999)
    profiles.write(file, profile)
    assert answer(file, *LOCAL)["profiles"][0]["status"] == "OK"


def test_frames_that_pprof_rs_dropped_are_said_to_be_lost(dump):
    folder = dump("rust-named-in-process")
    for row in answer(folder, *LOCAL)["profiles"]:
        is_lost = "frames were lost when it was taken" in (row["reason"] or "")
        assert (row["status"], is_lost) == (
            ("PARTIAL", True) if row["kind"] == "cpu" else ("OK", False)
        )
    assert "frames were lost" in ask("top", folder, "--kind", "cpu", *LOCAL).out


@pytest.mark.parametrize("name", ["cpp-string-leak", "cpp-string-leak-tcmalloc"])
def test_a_cpp_heap_goes_to_the_program_though_its_libraries_are_unnamed(dump, name):
    folder = dump(name)
    assert {row["status"] for row in answer(folder, *LOCAL)["profiles"]} == {"OK"}
    report = answer("top", folder, *LOCAL)
    weights = flat(report)
    assert {"je_parse_row", "rowcodec::Buffer::append"} <= set(weights)
    assert "imallocator_init" in weights or "tcmalloc" in name  # which sampled none of its slabs
    assert sum(w for name, w in weights.items() if name.startswith("[")) < 0.02 * report["total"]


@pytest.mark.parametrize("command", ["top", "ticket", "report"])
def test_every_view_says_when_a_name_rests_on_a_file_name(dump, tmp_path, command):
    folder = dump("cpp-string-leak")
    if command == "report":
        ask(folder, *LOCAL)
        shown = next(folder.rglob("*.html")).read_text()
    else:
        shown = ask(
            command, folder, *LOCAL, *["-o", tmp_path / "t.zip"] * (command == "ticket")
        ).out
    assert "tabletd: matched by file name and by its calls" in shown


@pytest.mark.parametrize("kind", ["mutex", "block", "goroutine", "cpu"])
def test_gos_waits_and_calls_into_c_go_to_their_callers(dump, kind):
    folder = dump("go-hot-mutex")
    plumbing = re.compile(r"sync\.|Semacquire|runtime\.(cgocall|gopark|chanrecv|selectgo)")
    assert any(
        map(plumbing.search, flat(answer("top", folder, "--kind", kind, "--all-frames", *LOCAL)))
    )
    heaviest = list(flat(answer("top", folder, "--kind", kind, *LOCAL)))[:3]
    assert not any(map(plumbing.search, heaviest))


def test_mutex_and_block_are_never_added(dump):
    folder = dump("go-hot-mutex")
    mutex, block = (answer("top", folder, "--kind", kind) for kind in ("mutex", "block"))
    for report, kind in ((mutex, "mutex"), (block, "block")):
        assert (report["kind"], report["variant"]) == ("contention", kind)
        assert all(kind in node["path"] for node in report["nodes"])
    assert answer("top", folder, "--kind", "contention") == mutex
    assert "--kind also takes block" in ask("top", folder, "--kind", "contention").err


def test_a_damaged_mutex_profile_is_no_gap_in_the_heap(dump):
    folder = dump("go-hot-mutex")
    file = next(folder.rglob("mutex*"))
    file.write_bytes(file.read_bytes()[:-40])
    assert (ask("top", folder, "--kind", "heap").code, answer("top", folder)["errors"]) == (0, [])
    assert ask("top", folder, "--kind", "mutex").code == 1
    assert ask("top", folder, "--kind", "block").code == 0


def test_an_idle_node_counts_with_nothing(dump):
    folder = dump("go-hot-mutex")
    file = folder / "nodes/2" / next(folder.glob("nodes/2/mutex*")).name
    profile = profiles.read(file)
    del profile.sample[:]
    profiles.write(file, profile)
    report = answer("top", folder, "--kind", "mutex")
    assert (totals(report)["2"], report["absent"]) == (0, [])


def test_captures_of_different_lengths_compare_as_rates(dump):
    sides = dump("go-cpu-3s"), dump("go-cpu-15s")
    report = answer("diff", *sides, "--kind", "cpu", *LOCAL)
    assert abs(report["change"]) < 0.25 * report["base"]["total"]
    lengths = [round(report[side]["nodes"][0]["duration_nanos"] / 1e9) for side in ("base", "new")]
    assert lengths == [3, 15]
    out = ask("diff", *sides, "--kind", "cpu", *LOCAL).out
    assert re.search(r"captured for 3\.\d s.*\n.*captured for 15\.\d s.*\n.*these are rates", out)


def test_a_capture_of_unknown_length_gets_a_warning(dump):
    out = ask("diff", dump("rust-leak"), dump("rust-cpu-regression"), "--kind", "cpu", *LOCAL).out
    assert "does not say how long it ran" in out


def test_cpu_views_give_the_length_and_the_cores(dump, tmp_path):
    folder = dump("go-cpu-3s")
    (node, *_) = answer("top", folder, "--kind", "cpu", *LOCAL)["nodes"]
    assert node["cores"] == node["total"] / node["duration_nanos"]
    assert "cores in use" in ask("top", folder, "--kind", "cpu", *LOCAL).out.splitlines()[0]
    ask("merge", folder, "--kind", "cpu", "-o", tmp_path / "m.pb.gz", *LOCAL)
    assert answer("top", tmp_path / "m.pb.gz", *LOCAL)["nodes"][0]["cores"] == node["cores"]


def test_peers_are_the_pods_of_one_replica(dump):
    folder = dump("rust-leak")
    (leaking,) = answer("top", folder, *LOCAL)["outliers"]
    assert (leaking["node"],) == tuple(DUMPS["rust-leak"].incident.nodes)
    file = next(folder.glob("profiles/*u1-gen-1-0.memprof*"))
    profile = profiles.read(file)
    for sample in profile.sample:
        sample.value[0] *= 4
    profiles.write(file, profile)
    outlier = answer("top", folder, *LOCAL)["outliers"][0]
    assert (outlier["node"], outlier["peers"]) == (file.name.partition(".")[0], 4)


def test_callers_tell_the_two_users_of_a_helper_apart(dump):
    (place,) = DUMPS["rust-leak"].incident.places
    (leaking,) = DUMPS["rust-leak"].incident.nodes
    report = answer(
        "top", dump("rust-leak"), "--callers", "Row.*clone", "--own-code", "--by=line", *LOCAL
    )
    for node in report["nodes"]:
        lines = {
            row["line"]
            for row in node["functions"]
            if row["flat"] and row["file"].endswith(place.file)
        }
        assert (place.line in lines) == (node["node"] == leaking)
        assert any(row["flat"] for row in node["functions"])


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("rust-leak", "/src/clusterd/"),
        ("go-healthy-1", "kvnode"),
        ("cpp-string-leak", "/src/tabletd/"),
    ],
)
def test_own_code_needs_no_set_up(dump, name, own):
    folder = dump(name)
    whole, report = answer("top", folder, *LOCAL), answer("top", folder, "--own-code", *LOCAL)
    assert report["total"] == whole["total"]
    in_own = [row["flat"] for row in report["functions"] if own in (row["file"] or "")]
    assert sum(in_own) > 0.9 * report["total"]
    heavy = [row for row in report["functions"] if row["cumulative"] > 0.1 * report["total"]]
    assert all(own in (row["file"] or "") for row in heavy)


def test_own_can_be_given_and_packed(dump):
    folder = dump("rust-leak")
    given = flat(answer("top", folder, "--own", "^tokio::runtime::task::harness", *LOCAL))
    assert next(iter(given)).startswith("tokio::runtime::task::harness")
    packed = symbolize(
        "pack", folder, "--own", "^tokio::runtime::task::harness", "--app", apps.app()
    )
    assert packed.returncode == 0
    assert flat(answer("top", folder, "--own-code", *LOCAL)) == given


@pytest.mark.parametrize("name", ["go-leak-everywhere", "cpp-leak-everywhere"])
def test_snapshots_can_be_listed_picked_and_compared_inside_a_zip(tmp_path, name):
    file, (place,) = DUMPS[name].copy_zip_to(tmp_path), DUMPS[name].incident.places[:1]
    node = answer("top", file, "--over-time", "--own-code", *LOCAL)["nodes"][0]
    snapshots = node["snapshots"]
    assert len(snapshots) > 3
    assert snapshots[-1]["total"] == node["total"] > snapshots[0]["total"]
    assert [sum(column) for column in zip(*(row["flat"] for row in node["over_time"]))] == [
        each["total"] for each in snapshots
    ]
    for at, index in {"first": 0, "2": 1, "last": -1, snapshots[2]["time"] or "3": 2}.items():
        picked = answer("top", file, "--at", at, *LOCAL)["nodes"][0]
        assert (picked["path"], picked["total"]) == (
            snapshots[index]["path"],
            snapshots[index]["total"],
        )

    grown = snapshots[-1]["total"] - snapshots[0]["total"]
    by_time = answer("diff", f"{file}@first", f"{file}@last", "--by=line", "--sort=cum", *LOCAL)
    assert {each["node"]: each["change"] for each in by_time["by_node"]}[node["node"]] == grown
    assert any(
        row["line"] == place.line and row["cumulative"]["change"] > 0
        for row in by_time["functions"]
    )
    by_path = answer("diff", *(f"{file}/{snapshots[each]['path']}" for each in (0, -1)), *LOCAL)
    assert by_path["change"] == grown
    assert f"{len(snapshots)} snapshots" in ask("top", file, "--over-time", *LOCAL).out


def test_a_time_needs_snapshots_that_have_one(dump):
    result = ask("top", dump("cpp-leak-everywhere"), "--at", "03:04", *LOCAL)
    assert (result.code, "first, last or a number" in result.err) == (2, True)


def test_the_longest_waits_can_come_first(dump):
    folder = dump("go-deadlock")
    for node in answer("goroutines", folder, "--sort", "wait")["nodes"]:
        waits = [group["longest_wait_minutes"] or 0 for group in node["groups"]]
        assert waits == sorted(waits, reverse=True)
        assert waits[0] > waits[-1]


def test_questions_use_the_outputs_of_unchanged_inputs_where_debug_info_is_gone(dump, tmp_path):
    folder = dump("rust-leak")
    ask(folder, *LOCAL, "--cache", tmp_path / "gone")
    named = answer("top", folder, *LOCAL, "--cache", tmp_path / "gone")
    again = answer("top", folder)
    for row in (*named["functions"], *again["functions"]):
        row["unnamed"] = bool(row["unnamed"])  # the advice for a library depends on --symbols
    assert (again["functions"], again["errors"]) == (named["functions"], [])
    assert "an earlier run's outputs" in again["warnings"][0]["message"]

    for file in folder.glob("profiles/*memprof.pprof.gz"):
        profile = profiles.read(file)
        profile.sample[0].value[0] += 1
        profiles.write(file, profile)
    assert ask("top", folder, "--kind", "heap").code == 1


def test_a_run_on_one_profile_keeps_the_dumps_report(dump):
    folder = dump("rust-leak")
    ask(folder, *LOCAL)
    report = folder / "profiles" / "symbolize-report.html"
    whole = report.read_bytes()
    assert ask(next(folder.glob("profiles/*memprof.pprof.gz")), *LOCAL).code == 0
    assert report.read_bytes() == whole
    shutil.move(next(folder.glob("profiles/*cpuprof.pprof.gz")), folder.parent)
    ask(folder, *LOCAL)
    assert report.read_bytes() != whole


def test_diff_leads_with_the_caller_of_a_shared_helper(dump):
    folder = dump("rust-leak")
    leaking = DUMPS["rust-leak"].incident.nodes[0]
    sides = (folder / leaking.replace("-1-2", "-1-1"), folder / leaking)
    callers = answer("diff", *sides, "--callers", "Row.*clone", "--own-code", *LOCAL)
    assert "keep_for_retry" in callers["functions"][0]["name"]
    first, last = (f"{dump('go-leak-everywhere')}@{each}" for each in ("first", "last"))
    line = ask("diff", first, last).out.partition("Where it grew\n")[2].partition("\n\n")[0]
    assert DUMPS["go-leak-everywhere"].incident.places[0].function in line


@pytest.mark.parametrize("options", [(), ("--redact",)])
def test_a_ticket_reads_back_with_its_order_and_its_doubts(dump, tmp_path, options):
    """jemalloc's snapshots have no times, and its binaries no build IDs."""
    folder, ticket = dump("cpp-leak-everywhere"), tmp_path / "ticket.zip"
    assert symbolize("ticket", folder, "-o", ticket, *options, *LOCAL).returncode == 0
    original, read_back = (
        answer("top", *source, "--over-time") for source in ((folder, *LOCAL), (ticket,))
    )
    assert [[e["total"] for e in node["snapshots"]] for node in read_back["nodes"]] == [
        [e["total"] for e in node["snapshots"]] for node in original["nodes"]
    ]
    assert read_back["total"] == original["total"]
    assert read_back["warnings"] == original["warnings"] != []


def test_outputs_and_merges_keep_their_doubts(dump, tmp_path):
    folder, merge = dump("cpp-string-leak"), tmp_path / "merge.pprof.gz"
    doubts = {each["message"] for each in answer("top", folder, *LOCAL)["warnings"]}
    assert symbolize(folder, *LOCAL).returncode == 0
    ask("merge", folder, "-o", merge, *LOCAL)
    for source in (merge, next(folder.rglob("*.symbolized.*"))):
        report = answer("top", source)
        assert {each["message"] for each in report["warnings"]} == doubts != set()
        assert report["errors"] == []


def test_a_series_that_fails_for_one_reason_is_one_line(dump):
    said = symbolize("top", dump("cpp-leak-everywhere"), "--offline").stderr
    assert "20 files failed" in said and said.count("failed") == 2
