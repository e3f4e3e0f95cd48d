"""What an earlier run left behind is never lost, and never passes for a newer dump's."""

import hashlib
import os
import shutil
import zipfile

import pytest

from symbolize_app.dump.manifest import ListedError, ListedProfile
from symbolize_app.profile.stamp import Stamp, stamp_of
from tests.support import dumps, profiles
from tests.support.cli import record_of, symbolize
from tests.support.fixtures import binary
from tests.support.questions import answer, errors, totals

DEAD = "connection refused"
REPORT = "profiles/symbolize-report.html"
LLD = binary("cpp-lld")
LOCAL = ("--symbols", LLD.debug, "--engine", "builtin", "--offline")
GOROUTINE = "goroutine 1 [running]:\nmain.main()\n\t/src/main.go:5 +0x1d\n\n"
METRICS = "# TYPE process_resident_memory_bytes gauge\nprocess_resident_memory_bytes {}\n"
MIB, DAY = 1 << 20, 24 * 3600 * 10**9


def write_dump(folder, weights, modified=1_700_000_000):
    """A node whose weight is None is dead."""
    for node, weight in weights.items():
        file = folder / f"nodes/{node}/heap.pprof"
        if weight is None:
            file = file.with_name("heap.pprof.err.txt")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(DEAD)
        else:
            profiles.write(file, profiles.named_profile({"main;f": weight}))
        os.utime(file, (modified, modified))
    return folder


def zip_dump(folder, weights):
    shutil.rmtree(folder / "made", ignore_errors=True)
    return dumps.zip_of(write_dump(folder / "made/debug", weights), folder / "debug.zip")


def run(*args):
    assert symbolize(*args, "--no-report").returncode == 0


@pytest.mark.parametrize("keeps_old_input", [True, False])
def test_a_newer_dump_unzipped_over_an_older_one(keeps_old_input, tmp_path):
    write_dump(tmp_path, {1: 1, 2: 2})
    profiles.write(tmp_path / "nodes/2/heapprof/memprof.1.pprof", profiles.named_profile({"f": 4}))
    os.utime(tmp_path / "nodes/2/heapprof/memprof.1.pprof", (1_600_000_000,) * 2)
    run(tmp_path)
    if not keeps_old_input:
        for file in list(tmp_path.rglob("*.pprof")):
            file.unlink()
    write_dump(tmp_path, {1: 8, 2: None}, modified=1_800_000_000)
    found = answer("top", tmp_path)
    assert (totals(found), found["absent"]) == ({"1": 8}, ["2"])
    assert DEAD in errors(found)[0][1]


def test_a_node_that_is_back_is_not_reported_dead(tmp_path):
    write_dump(tmp_path, {1: 1, 2: None})
    found = answer("top", write_dump(tmp_path, {1: 4, 2: 8}, modified=1_800_000_000))
    assert (totals(found), found["errors"]) == ({"1": 4, "2": 8}, [])


def test_the_output_of_a_node_that_the_dump_no_longer_has(tmp_path):
    run(write_dump(tmp_path, {1: 1, 2: 2}))
    (tmp_path / "nodes/2/heap.pprof").unlink()
    found = answer("top", tmp_path)
    assert totals(found) == {"1": 1}
    assert "left out 1 output of an earlier run" in found["stderr"]
    assert answer("top", tmp_path / "nodes/2/heap.symbolized.pprof.gz")["total"] == 2


@pytest.mark.parametrize("newer", [{1: 4, 2: None}, {1: 4}], ids=["dead", "gone"])
@pytest.mark.parametrize("out", ["debug.symbolized", "out"])
def test_a_newer_zip_run_over_an_older_ones_outputs(newer, out, tmp_path):
    options = ("--out", tmp_path / out) if out == "out" else ()
    run(zip_dump(tmp_path, {1: 1, 2: 2}), *options)
    run(zip_dump(tmp_path, newer), *options)
    assert totals(answer("top", tmp_path / out)) == {"1": 4}
    assert (tmp_path / out / "nodes/2/heap.symbolized.pprof.gz.stale").exists()


def test_an_old_output_does_not_stand_in_for_a_newer_input_that_failed(tmp_path):
    run(zip_dump(tmp_path, {1: 1, 2: 2}))
    newer = write_dump(tmp_path / "made/debug", {1: 4})
    (newer / "nodes/2/heap.pprof").write_bytes((newer / "nodes/1/heap.pprof").read_bytes()[:-9])
    assert symbolize(dumps.zip_of(newer, tmp_path / "debug.zip")).returncode == 1
    assert totals(answer("top", tmp_path / "debug.symbolized")) == {"1": 4}


def test_the_folder_that_holds_a_newer_zip_and_an_older_ones_outputs(tmp_path):
    run(zip_dump(tmp_path, {1: 1, 2: 2}))
    zip_dump(tmp_path, {1: 4})
    shutil.rmtree(tmp_path / "made")
    assert totals(answer("top", tmp_path)) == {"1": 4}


def test_outputs_alone_and_tickets_are_still_read(tmp_path):
    dump_zip = zip_dump(tmp_path, {1: 1, 2: 2, 3: None})
    run(dump_zip)
    assert symbolize("ticket", dump_zip, "-o", tmp_path / "ticket.zip").returncode == 0
    assert totals(answer("top", tmp_path / "debug.symbolized")) == {"1": 1, "2": 2}
    from_ticket = answer("top", tmp_path / "ticket.zip")
    assert (totals(from_ticket), from_ticket["absent"]) == ({"1": 1, "2": 2}, ["3"])


def test_out_may_gather_the_outputs_of_several_runs(tmp_path):
    for pod in "ab":
        profile = profiles.named_profile({"f": 1})
        run(
            profiles.write(tmp_path / pod / f"{pod}.memprof.pprof.gz", profile).parent,
            "--out",
            tmp_path / "out",
        )
    assert totals(answer("top", tmp_path / "out")) == {"a": 1, "b": 1}


def stale_files(folder):
    return {name: data for name, data in dumps.files_under(folder).items() if ".stale" in name}


@pytest.mark.parametrize("options", [(), ("--no-report",)], ids=str)
def test_a_new_dump_without_its_debug_file_keeps_nothing_of_the_old_one(options, tmp_path):
    file = dumps.one_pod(tmp_path)
    symbolize(tmp_path, *LOCAL)
    report, output = (tmp_path / REPORT).read_bytes(), dumps.output_of(file).read_bytes()
    dumps.one_pod(tmp_path, build_id="ab" * 20)
    assert symbolize(tmp_path, "--offline", *options).returncode == 1
    assert sorted(stale_files(tmp_path).values()) == sorted([report, output])
    assert not dumps.output_of(file).exists()
    assert dumps.files_under(tmp_path).get(REPORT) != report


def test_what_was_set_aside_is_never_overwritten(tmp_path):
    outputs = []
    for count in (3, 4):
        file = dumps.one_pod(tmp_path, addresses=LLD.call_sites[:count])
        run(tmp_path, *LOCAL)
        outputs.append(dumps.output_of(file).read_bytes())
        dumps.one_pod(tmp_path, build_id="ab" * 20)
        assert len(record_of(tmp_path, "--offline")["profiles"]) == 1
    assert sorted(stale_files(tmp_path).values()) == sorted(outputs)


def test_a_wrong_file_of_the_same_name_leaves_the_right_files_names_in_place(tmp_path):
    dump = tmp_path / "dump"
    dumps.one_pod(dump, form="real", build_id="")
    symbolize(dump, "--map", f"cpp-lld={LLD.path}", *LOCAL[2:])
    named = dumps.files_under(dump)
    symbolize(dump, "--offline")  # to have no file is not to refuse one
    assert dumps.files_under(dump) == named

    other = shutil.copy(binary("rust-lld").path, tmp_path / "cpp-lld")
    assert "another build" in symbolize(dump, "--symbols", other, *LOCAL[2:]).stdout
    assert dumps.files_under(dump) == named


@pytest.mark.parametrize("has_id", [True, False])
def test_the_names_of_a_build_that_a_later_run_refuses_are_set_aside(has_id, tmp_path):
    dump = tmp_path / "dump"
    file = dumps.one_pod(dump, form="real", build_id="")
    symbolize(dump, "--map", f"cpp-lld={LLD.path}", *LOCAL[2:])
    named = dumps.files_under(dump)

    wrong = binary("rust-lld")  # stands for the same build, which this time does not fit
    note = b"GNU\0" + bytes.fromhex(wrong.build_id)
    forged = b"GNU\0" + bytes.fromhex(LLD.build_id) if has_id else bytes(len(note))
    assert len(forged) == len(note)
    other = tmp_path / "cpp-lld"
    other.write_bytes(wrong.path.read_bytes().replace(note, forged))
    options = "--symbols", other, "--cache", tmp_path / "cache", *LOCAL[2:]
    assert "another build" in symbolize(dump, *options).stdout
    assert not dumps.output_of(file).exists()
    assert stale_files(dump)[f"{REPORT}.stale"] == named[REPORT]


def test_a_file_that_is_not_ours_is_not_overwritten(tmp_path):
    write_dump(tmp_path, {1: 1})
    (tmp_path / "profiles").mkdir()
    for name in (REPORT, "nodes/1/heap.symbolized.pprof.gz"):
        (tmp_path / name).write_text("the user's own")
    assert symbolize(tmp_path).returncode == 0
    assert list(stale_files(tmp_path).values()) == [b"the user's own"] * 2


def test_a_run_on_a_part_keeps_the_report_only_while_the_rest_is_unchanged(tmp_path):
    write_dump(tmp_path, {1: 1, 2: 2})
    (tmp_path / "profiles").mkdir()
    dumps.write_manifest(tmp_path)
    for name in "ab":
        profiles.write(tmp_path / f"profiles/{name}.pprof", profiles.named_profile({name: 1}))
    symbolize(tmp_path)
    whole = (tmp_path / REPORT).read_bytes()
    assert "kept the fuller report" in symbolize(tmp_path / "profiles/a.pprof").stderr
    write_dump(tmp_path, {2: 4})
    symbolize(tmp_path / "profiles/a.pprof")
    assert stale_files(tmp_path) == {f"{REPORT}.stale": whole}


def test_a_new_log_outdates_the_report(tmp_path):
    dumps.one_pod(tmp_path)
    (tmp_path / "server.log").write_text("started\n")
    symbolize(tmp_path, *LOCAL, "--cache", tmp_path / "gone")
    (tmp_path / "server.log").write_text("started again\n")
    assert "renamed the report" in symbolize(tmp_path, "--offline").stderr


def write_heaps(folder, weights, days_ago=0):
    for node, weight in weights.items():
        profile = profiles.named_profile({"main;leak": weight * MIB, "main;work": 50 * MIB})
        profile.time_nanos = (20_000 - days_ago) * DAY
        profiles.write(folder / node / "heap.pprof", profile)
    return folder


def test_old_outputs_beside_a_newer_dump_are_no_finding(tmp_path):
    run(write_heaps(tmp_path, {"old-1": 1, "old-2": 900, "old-3": 2}))
    for file in list(tmp_path.rglob("heap.pprof")):
        file.unlink()
    assert answer("findings", tmp_path)["findings"]  # alone, they stand in for their inputs
    write_heaps(tmp_path, {"new-1": 3, "new-2": 4, "new-3": 5})
    assert answer("findings", tmp_path)["findings"] == []
    assert list(totals(answer("top", tmp_path))) == ["new-1", "new-2", "new-3"]


def test_an_output_stands_in_only_for_the_input_that_the_manifest_lists(tmp_path):
    (tmp_path / "profiles").mkdir()
    file = write_dump(tmp_path, {1: 1, 2: 2}) / "nodes/2/heap.pprof"
    run(tmp_path)
    for content, expected in ((file.read_bytes(), {"1": 1, "2": 2}), (b"newer", {"1": 1})):
        digest = hashlib.sha256(content).hexdigest()
        listed = ListedProfile("nodes/2/heap.pprof", "2", "heap", len(content), digest, (), None)
        dumps.write_manifest(tmp_path, profiles=(listed,))
        file.unlink(missing_ok=True)
        assert totals(answer("top", tmp_path)) == expected


def test_a_profile_far_older_than_its_peers_is_not_compared_with_them(tmp_path):
    write_heaps(tmp_path, {"web-1": 1, "web-2": 2, "web-3": 3})
    write_heaps(tmp_path, {"web-4": 900}, days_ago=90)
    found = answer("top", tmp_path)
    assert (list(totals(found)), found["absent"]) == (["web-1", "web-2", "web-3"], ["web-4"])
    assert "90 days older than the other nodes'" in errors(found)[0][1]
    assert {finding["type"] for finding in answer("findings", tmp_path)["findings"]} <= {"missing"}
    assert len(totals(answer("top", *tmp_path.rglob("heap.pprof")))) == 4
    over_time = answer("top", tmp_path, "--over-time", "--at", "last")["nodes"]
    assert [len(node["snapshots"]) for node in over_time] == [1, 1, 1, 1]


def test_at_does_not_put_an_older_dumps_profile_into_a_timeline(tmp_path):
    write_heaps(tmp_path, {"web-1": 1})
    current = next(tmp_path.rglob("heap.pprof"))
    write_heaps(tmp_path / "old", {"web-1": 900}, days_ago=90)
    next((tmp_path / "old").rglob("heap.pprof")).rename(current.with_name("heap.2.pprof"))
    data, path = current.read_bytes(), current.relative_to(tmp_path).as_posix()
    digest = hashlib.sha256(data).hexdigest()
    (tmp_path / "profiles").mkdir(exist_ok=True)
    listed = ListedProfile(path, "web-1", "heap", len(data), digest, (), None)
    dumps.write_manifest(tmp_path, profiles=(listed,))
    (node,) = answer("top", tmp_path, "--over-time", "--at", "last")["nodes"]
    assert [snapshot["path"] for snapshot in node["snapshots"]] == [path]


@pytest.mark.parametrize("member", ["profiles/nodes/1/heap.symbolized", "merged/heap"])
def test_a_profile_saved_from_a_ticket_is_read_unless_its_input_is_there(member, tmp_path):
    dump = write_dump(tmp_path / "dump", {1: 5})
    symbolize("ticket", dump, "-o", tmp_path / "ticket.zip")
    saved = tmp_path / "saved/heap.pprof"
    saved.parent.mkdir()
    with zipfile.ZipFile(tmp_path / "ticket.zip") as ticket:
        saved.write_bytes(ticket.read(f"{member}.pprof.gz"))
    cpu = profiles.named_profile({"f": 1}, ("cpu", "nanoseconds"))
    profiles.write(saved.with_name("cpu.pprof"), cpu)
    assert [row["status"] for row in record_of(saved)["profiles"]] == ["OK"]
    assert [row["status"] for row in record_of(saved.parent)["profiles"]] == ["OK", "OK"]
    assert answer("top", saved.parent)["total"] == 5

    shutil.copy(saved, dump)
    assert totals(answer("top", dump)) == {"1": 5}


def test_a_merge_of_an_older_dump_does_not_count(tmp_path):
    symbolize("merge", write_dump(tmp_path, {1: 1, 2: 2}), "-o", tmp_path / "all.pprof")
    assert "earlier run" not in answer("top", tmp_path)["stderr"]
    shutil.rmtree(tmp_path / "nodes")
    found = answer("top", write_dump(tmp_path, {1: 4}))
    assert (totals(found), "such as all.pprof" in found["stderr"]) == ({"1": 4}, True)


def test_a_path_cannot_break_out_of_the_reports_stamp(tmp_path):
    profiles.write(tmp_path / "--><img src=x>.pprof", profiles.named_profile({"f": 1}))
    symbolize(tmp_path)
    assert b"<img src=x>" not in (tmp_path / "symbolize-report.html").read_bytes()
    run(tmp_path)
    assert stale_files(tmp_path) == {}


@pytest.mark.parametrize("options", [(), ("--redact",)], ids=str)
def test_a_tickets_stamps_hold_only_digests_and_a_redacted_one_has_none(options, tmp_path):
    file = dumps.one_pod(tmp_path / "dump")
    symbolize("ticket", tmp_path / "dump", *LOCAL, *options, "-o", tmp_path / "ticket.zip")
    shutil.unpack_archive(tmp_path / "ticket.zip", tmp_path / "ticket")
    expected = None if options else Stamp((hashlib.sha256(file.read_bytes()).hexdigest(),))
    written = (tmp_path / "ticket").rglob("*.pprof.gz")
    assert [stamp_of(profiles.read(member)) for member in written] == [expected] * 2
    assert b"symbolize stamp" not in (tmp_path / "ticket/symbolize-report.html").read_bytes()


def test_a_run_that_names_nothing_replaces_its_own_report(tmp_path):
    dumps.one_pod(tmp_path)
    symbolize(tmp_path, "--offline")
    assert "earlier run" not in symbolize(tmp_path, "--offline").stderr


@pytest.mark.parametrize("path", ["../outside", "link"])
def test_a_reports_stamp_leads_to_no_file_outside_the_dump(path, tmp_path):
    (tmp_path / "outside").write_text("secret")
    file = profiles.write(tmp_path / "dump/a.pprof", profiles.named_profile({"f": 1}))
    file.with_name("link").symlink_to(tmp_path / "outside")
    digests = tuple(hashlib.sha256(data).hexdigest() for data in (file.read_bytes(), b"secret"))
    stamp = Stamp(digests, paths=("a.pprof", path))
    file.with_name("symbolize-report.html").write_bytes(stamp.as_comment())
    assert "renamed the report" in symbolize(file).stderr


@pytest.mark.parametrize("evidence", ["its own time", "its file's time", "an error"])
def test_an_unlisted_profile_from_just_before_the_manifest_does_not_count(evidence, tmp_path):
    listed = []
    for node, minute in (("1", 2), ("2", 0), ("3", 2), ("added", 9)):
        profile = profiles.named_profile({f"f{node}": 1})
        profile.time_nanos = (evidence == "its own time") * (20_000 * DAY + minute * 60 * 10**9)
        file = profiles.write(tmp_path / f"nodes/{node}/heap.pprof", profile)
        os.utime(file, (1_700_000_000 + (evidence == "its file's time") * minute * 60,) * 2)
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        if minute == 2:
            listed.append(ListedProfile(f"nodes/{node}/heap.pprof", node, "heap", 0, digest, ()))
    (tmp_path / "profiles").mkdir()
    failures = (ListedError("2", DEAD),) * (evidence == "an error")
    dumps.write_manifest(tmp_path, profiles=tuple(listed), errors=failures)
    found = answer("top", tmp_path)
    assert (sorted(totals(found)), found["absent"]) == (["1", "3", "added"], ["2"])
    assert "the manifest does not list" in str(errors(found))

    (tmp_path / "nodes/2/metrics.txt").write_text(METRICS.format(MIB))
    assert {node["rss"] for node in answer("findings", tmp_path)["nodes"]} == {None}
    symbolize("ticket", tmp_path, "-o", tmp_path / "ticket.zip")
    assert answer("top", tmp_path / "ticket.zip")["absent"] == ["2"]


def write_round(folder, minute, weights):
    """Writes each node's heap, goroutines and resident size, as `collect` does. Lists the heaps."""
    for node, weight in weights.items():
        profile = profiles.named_profile({"main;f": weight})
        profile.time_nanos = 20_000 * DAY + minute * 60 * 10**9
        file = profiles.write(folder(node) / "heap.pprof", profile)
        file.with_name("stacks.txt").write_text(GOROUTINE * weight)
        file.with_name("metrics.txt").write_text(METRICS.format(weight * MIB))
        yield file


def list_files(dump, files, errors=()):
    (dump / "profiles").mkdir()
    listed = [
        ListedProfile(path.as_posix(), path.parts[1], None, 0, "", ())
        for heap in files
        for path in (heap.relative_to(dump), heap.relative_to(dump).with_name("stacks.txt"))
    ]
    dumps.write_manifest(dump, profiles=tuple(listed), errors=errors)


def test_an_older_dumps_text_files_are_as_old_as_the_profiles_beside_them(tmp_path):
    list(write_round(lambda node: tmp_path / "nodes" / node, 0, {"a": 1}))
    newer = write_round(lambda node: tmp_path / "nodes" / node / "20241004T000500Z", 5, {"a": 3})
    list_files(tmp_path, list(newer))
    (node,) = answer("findings", tmp_path)["nodes"]
    assert (node["rss"], [total["weight"] for total in node["totals"]]) == (3 * MIB, [3, 3])


def test_an_older_dumps_profile_without_names_is_no_fault_of_the_newer_dump(tmp_path):
    dump, bare = tmp_path / "dump", profiles.read(dumps.one_pod(tmp_path / "old"))
    list_files(dump, list(write_round(lambda node: dump / "nodes" / node, 5, {"a": 3})))
    bare.time_nanos = 20_000 * DAY
    profiles.write(dump / "nodes/a/heap.1.pprof", bare)
    shown = symbolize(dump, "--offline")
    assert shown.returncode == 0
    assert "2 OK, 1 SKIPPED" in shown.stdout and "left from an older dump" in shown.stdout
    assert shown.stdout.splitlines()[1].endswith("100%")


@pytest.mark.parametrize("is_one_dump", [True, False])
@pytest.mark.parametrize("failed", [0, 1, 2])
def test_a_node_that_missed_the_last_round_is_outdated(failed, is_one_dump, tmp_path):
    errors, files = (ListedError("c", DEAD),), []
    for minute in range(3):
        time, nodes = f"20241004T000{minute}00Z", "ab" if minute == failed else "abc"
        folder = f"nodes/{{}}/{time}" if is_one_dump else f"dump-{time}/nodes/{{}}"
        homes = {node: tmp_path / folder.format(node) for node in nodes}
        written = list(write_round(homes.get, minute, dict.fromkeys(nodes, 1)))
        files += written
        if not is_one_dump:
            list_files(tmp_path / f"dump-{time}", written, errors * (minute == failed))
    if is_one_dump:
        list_files(tmp_path, files, errors)
    for home in homes.values():  # only the last round has CPU profiles
        profiles.write(home / "cpu.pprof", profiles.named_profile({"f": 1}, ("cpu", "nanoseconds")))
    found = answer("findings", tmp_path)["findings"]
    said = [sign["message"] for lead in found for sign in (lead, *lead["also"])]
    assert said == [f"There is no current profile of node c: {DEAD}."] * (failed == 2)
    assert ("outdated" in symbolize("findings", tmp_path).stdout) == (failed == 2)


def test_a_ticket_that_lies_in_the_dump_says_nothing_of_a_newer_one(tmp_path):
    symbolize("ticket", cwd=write_dump(tmp_path, {1: 1, 2: 2, 3: None}))
    shutil.rmtree(tmp_path / "nodes")
    assert totals(answer("top", tmp_path)) == {"1": 1, "2": 2}
    found = answer("findings", write_dump(tmp_path, {1: 4}))
    assert ([node["name"] for node in found["nodes"]], found["findings"]) == (["1"], [])
