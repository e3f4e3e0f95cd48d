import base64
import gzip
import json
import random
import re
import shlex
import shutil
import zipfile
import zlib
from pathlib import Path

import pytest

from symbolize_app.profile.model import Profile, Strings, text
from tests.support.cli import symbolize
from tests.support.clusters import (
    CPU,
    answer,
    ask,
    files,
    flat,
    labelled,
    labels_of,
    loaded,
    pods,
    totals,
)
from tests.support.fixtures import FIXTURES, HEAP_PROGRAM, SAMPLE_DUMP, binary
from tests.support.profiles import bare_profile, named_profile
from tests.support.servers import debuginfod
from tests.support.services import DUMPS, SYMBOLS
from tools.pods import PASSWORD, container, pod

REPORT = "symbolize-report.html"
CASES = [
    *("real/etcd-healthy", "real/etcd-watch-series", "real/pg-heap", "real/prom-single"),
    *("real/weed-stripped", "real/mongo-crash", "forms/mz-oomkilled", "forms/mz-names-only"),
]
GAPS = "profiles/manifest.json"


def members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def ticket(dump, *options):
    output = dump.parent / "ticket.zip"
    result = ask("ticket", dump, "-o", output, *options)
    assert result.out, result.err
    held = members(output)
    assert held["SUMMARY.md"].decode() == result.out
    return held


def everything(held):
    """All that a reader can get at: names, contents, and what is compressed inside those."""
    parts = [name.encode() for name in held]
    parts += [
        gzip.decompress(data) if name.endswith(".gz") else data for name, data in held.items()
    ]
    packed = re.findall(rb">([A-Za-z0-9+/=]{100,})<", held[REPORT])
    assert packed or not any(name.startswith("merged/") for name in held)
    parts += [zlib.decompress(base64.b64decode(pack), wbits=47) for pack in packed]
    return b"\n".join(parts).decode(errors="replace")


def profile_in(held, name):
    return Profile.FromString(gzip.decompress(held[name]))


def test_the_ticket_holds_the_findings_and_nothing_of_this_machine(tmp_path):
    dump = Path(shutil.copytree(SAMPLE_DUMP, tmp_path / "engineer's files" / "dump"))
    files(dump, {"logs/pod.log": "a private line", "profiles/gone.memprof.pprof.gz": b""})
    symbols = shutil.copy(HEAP_PROGRAM, dump.parent)
    held = ticket(dump, "--symbols", symbols, "--engine", "builtin")
    of_pod = "profiles/cluster-u1-replica-u1-gen-0-{}.memprof.symbolized.pprof.gz".format
    overview = ["SUMMARY.md", "run.json", GAPS, REPORT, "merged/heap.pprof.gz"]
    assert list(held) == [*overview, of_pod(3), of_pod(0), of_pod(1), of_pod(2)]
    summary = held["SUMMARY.md"].decode()
    assert "**4 of 5 nodes** can be read. Nothing from `gone`." in summary
    assert re.search(r"gen-0-3` has .* in `shop::store::SessionCache::remember`", summary)
    assert re.search(r"shop +[0-9a-f]{40} +4  OK: names, lines and inlined calls", summary)
    outputs = [row["output"] for row in json.loads(held["run.json"])["profiles"]]
    assert outputs == [*map(of_pod, range(4)), None]
    for secret in (tmp_path.name, "engineer's", "a private line"):
        assert secret not in everything(held)
    again = answer("top", dump.parent / "ticket.zip")
    assert again["functions"][0]["name"] == "shop::store::SessionCache::remember"
    assert (len(again["nodes"]), again["absent"]) == (4, ["gone"])


def test_a_build_that_the_profile_does_not_identify_is_listed_once(tmp_path):
    program = binary("cpp-lld")
    dump = pods(tmp_path / "dump", {"a": bare_profile(program, "real", build_id="")})
    summary = ticket(dump, "--symbols", program.path, "--engine", "builtin")["SUMMARY.md"].decode()
    assert re.findall(r"(?m)^cpp-lld +(\S+) +(\S+)", summary) == [(program.build_id, "1")]


@pytest.mark.parametrize("options", [(), ("--redact",)], ids=str)
def test_addresses_that_a_ticket_leaves_bare_are_named_rightly_later(tmp_path, options):
    program = binary("cpp-lld")
    profile = bare_profile(program, "real")
    strings, key = Strings(profile), len(profile.location) + 1
    profile.function.add(id=1, name=strings.index("named"))
    profile.location.add(id=key).line.add(function_id=1)
    profile.sample.add(location_id=[key], value=[1] * len(profile.sample_type))
    dump = pods(tmp_path / "dump", {"a": profile})
    ticket(dump, *options)
    local = "--symbols", program.path, "--engine", "builtin"
    later, direct = (flat(answer("top", path, *local)) for path in (tmp_path / "ticket.zip", dump))
    assert later == direct and len(direct) > 2


def test_a_servers_credentials_stay_out(tmp_path):
    dump = Path(shutil.copytree(SAMPLE_DUMP, tmp_path / "dump"))
    files(tmp_path, {"served/another.debug": binary("cpp-ld").debug.read_bytes()})
    with debuginfod(tmp_path / "served") as url:
        server = url.replace("//", "//someone:hunter2@") + "/?token=opensesame"
        result = symbolize("ticket", dump, "--server", server, "-o", tmp_path / "t.zip")
    assert result.returncode == 1
    assert "127.0.0.1" in result.stdout
    for name, data in members(tmp_path / "t.zip").items():
        assert not re.search(rb"someone|hunter2|opensesame", data), name


GO_STACK = "\n\ngoroutine 1 [running]:\nmain.open(0x1)\n\t/src/main.go:9 +0x2a\n"
MODES = [(), ("--with-text",), ("--redact",)]


def test_a_message_and_a_programs_label_are_left_out_unless_they_are_asked_for(tmp_path):
    heap = labelled([("f", 5, [("customer", "acme"), ("thread", "flusher"), ("bytes", 64)])])
    contents = {"nodes/1/heap.pprof": heap, "nodes/1/logs/a.log": f"panic: hunter2{GO_STACK}"}
    dump = files(tmp_path / "dump", contents)
    held = ticket(dump)
    assert not re.search("acme|hunter2", everything(held))
    assert re.search(r"`main.open` \(`\S*main.go:9`\)", held["SUMMARY.md"].decode())
    assert held["SUMMARY.md"].count(b"`--with-text` adds them") == 1
    merged = profile_in(held, "merged/heap.pprof.gz")
    labels = {"node": "1", "customer": "value-1", "thread": "flusher", "bytes": 64}
    assert dict(labels_of(merged, merged.sample[0])) == labels

    held = ticket(dump, "--with-text")
    assert all(b"hunter2" in held[name] for name in ("SUMMARY.md", "run.json", REPORT))
    assert b"acme" in gzip.decompress(held["merged/heap.pprof.gz"])


def test_a_go_programs_label_is_no_threads_name_whatever_its_key(tmp_path):
    cpu = labelled([("runtime.main;main.f", 5, [("thread", "acme"), ("thread_name", "acme")])], CPU)
    dump = files(tmp_path / "dump", {"nodes/1/cpu.pprof": cpu})
    assert "acme" not in everything(ticket(dump))
    assert "acme" in everything(ticket(dump, "--with-text"))


def test_redact_refuses_with_text(tmp_path):
    dump, output = pods(tmp_path / "dump", {"a": {"f": 1}}), tmp_path / "t.zip"
    result = ask("ticket", dump, "--redact", "--with-text", "-o", output)
    assert (result.code, output.exists()) == (2, False)
    assert "not allowed with argument --redact" in result.err


@pytest.mark.parametrize("options", MODES, ids=str)
@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://root:hunter2@db:26257/shop", "postgres://db:26257/shop"),
        ("mongodb+srv://app:p@ss/hunter2@db", "mongodb+srv://db"),
        ("jdbc:mysql://db/shop?password=hunter2", "jdbc:mysql://db/shop"),
        (r"redis:\/\/:hunter2@cache", r"redis:\/\/cache"),
        ("amqp://guest:hunter2", "amqp://..."),
    ],
)
def test_a_urls_password_is_in_no_ticket(tmp_path, monkeypatch, options, url, shown):
    monkeypatch.setenv("HOME", "/root")
    contents = {
        "nodes/1/logs/srv.log": f"panic: cannot connect to {url}{GO_STACK}",
        "nodes/1/heap.pprof": labelled([("f", 1, [("source", url), ("thread", url)])]),
        "nodes/2/heap.pprof.err.txt": f"no answer from {url}",
    }
    held = ticket(files(tmp_path / "dump", contents), *options)
    assert "hunter2" not in everything(held)
    assert (f"connect to {shown}" in held["SUMMARY.md"].decode()) == ("--with-text" in options)


def like_frames(secret):
    """Logs whose prose has the layout of a backtrace."""
    return [
        "".join(f"{secret}.internal:5432(serve+0x1f)[0x55aa1004{n}21f]\n" for n in (8, 9)),
        "".join(f"INFO accepted session({secret}@x.org) [0x7f3c2a62{n}700]\n" for n in (8, 9)),
        f"thread 'main' panicked at src/main.rs:4:5:\nsave failed\n  0: db::insert failed for "
        f"{secret}\n  1: db::connect password={secret}\nnote: run with `RUST_BACKTRACE=1`\n",
    ]


@pytest.mark.parametrize("options", [(), ("--redact",)], ids=str)
@pytest.mark.parametrize("log", like_frames("hunter2"), ids=["host", "addresses", "list"])
def test_log_text_that_looks_like_frames_is_in_no_file(tmp_path, log, options):
    dump = files(tmp_path / "dump", {"nodes/1/logs/srv.log": log, "nodes/1/heap.pprof": {"f": 1}})
    assert "hunter2" not in everything(ticket(dump, *options))


def test_redaction_of_a_label_like_a_node_of_drop_frames_and_of_windows_folders(tmp_path):
    heap = labelled([("main;f;pooled", 5, [("tenant", "1")])])
    heap = loaded(heap, r"C:\Users\acme\server.exe")
    heap.drop_frames = Strings(heap).index("pooled|acme_.*")
    bare = loaded(named_profile({"g": 1, "h": 2}), r"C:\Users\acme\other.exe", "cd" * 20)
    bare.location[0].ClearField("line")
    dump = files(tmp_path / "dump", {"nodes/1/heap.pprof": heap, "nodes/2/heap.pprof": bare})
    held = ticket(dump, "--redact")
    assert "acme" not in everything(held)
    merged = profile_in(held, "merged/heap.pprof.gz")
    assert dict(labels_of(merged, merged.sample[0])) == {"node": "node-1", "tenant": "value-1"}
    assert flat(answer("top", tmp_path / "ticket.zip")) == {"f": 5, "h": 2, "[other.exe]": 1}


@pytest.mark.parametrize("seed", range(12))
def test_marked_text_reaches_only_the_fields_that_the_docs_list(tmp_path, seed):
    rng, planted = random.Random(seed), {}

    def mark(field):
        word = f"zq{rng.randbytes(5).hex()}"
        planted[word] = field
        return word

    def prose(field):
        forms = ["{}", "user={}", "'{} x'", "/home/{}/a b", "https://h/{}", "<{}> é", "{}@x.org"]
        return " ".join(rng.choice(forms).format(mark(field)) for _ in range(rng.randint(1, 3)))

    def profile(sample_type):
        keys = rng.sample(["tenant", "query", "state", "created_by", "node", "bytes", "wait"], 3)
        labels = [*((key, prose("label")) for key in keys), ("thread", mark("thread"))]
        made = labelled([("main;f", rng.randint(1, 1 << 30), labels)], sample_type)
        strings = Strings(loaded(made, f"/{mark('binary folder')}/server", prose("build ID")))
        made.comment.append(strings.index(prose("comment")))
        made.drop_frames, made.keep_frames = (strings.index(mark("regex")) for _ in range(2))
        made.doc_url = strings.index(prose("comment"))
        strings.index(prose("unused string"))
        return made

    contents, top = {}, mark("path")
    for _ in range(rng.randint(1, 4)):
        node = mark("node")
        folder = f"{top}/nodes/{node}"
        state = pod(node, container(mark("state"), f"{mark('state')}/db:v1", ended="Error"))
        logs = [
            f"panic: {prose('log')}{GO_STACK}",
            f"thread '{mark('log')}' panicked at src/a.rs:4:5:\n{prose('log')}\n",
            f"terminate called after throwing an instance of 'E'\n  what():  {prose('log')}\n"
            f"/{mark('log')}/srv(main+0x1f) [0x55aa1004a21f]\n./srv(+0x4a21f) [0x55aa1004a31f]\n",
            f"Fatal error: {prose('log')}\n./u={mark('log')}(+0x1f) [0x55aa1004a21f]\n" * 3,
            *like_frames(mark("log"))[1:],
        ]
        contents |= {
            f"{folder}/heap.pprof": profile(("inuse_space", "bytes")),
            f"{folder}/cpu.pprof": profile(CPU),
            f"{top}/pods/{node}.json": json.dumps(state).replace(PASSWORD, mark("state")),
            f"{folder}/mutex.pprof.err.txt": prose("error file"),
            f"{folder}/stacks_with_labels.txt": "goroutine profile: total 1\n1 @ 0x2\n"
            f'# labels: {{"job":"{mark("label")}"{rng.choice(["}", " oops"])}\n'
            "#\t0x1\tmain.f+0x1\t/src/a.go:1\n\n",
            f"{folder}/logs/{mark('path')}.log": f"INFO {prose('log')}\n{rng.choice(logs)}",
            f"{folder}/{mark('other file')}/settings.txt": prose("other file"),
        }
    contents[f"{top}/nodes/{mark('node')}/heap.pprof.err.txt"] = prose("error file")
    dump = files(tmp_path / mark("this machine") / mark("dump"), contents)

    def found(*options):
        text = everything(ticket(dump, *options))
        return {field for word, field in planted.items() if word in text}

    listed = {"dump", "node", "path", "thread", "binary folder"}
    assert found() == listed
    assert found("--redact") == set()
    assert listed | {"label", "error file"} == found("--with-text") - {"log"}


def test_redaction_reaches_every_file(tmp_path):
    heap = labelled([("main;f", 5, [("tenant", "acme-corp"), ("thread", "main"), ("id", 987654)])])
    heap = loaded(heap, "/pods/billing-db/bin/server")
    strings = Strings(heap)
    heap.comment.append(strings.index("taken on billing-db for acme-corp"))
    strings.index("left over by someone")
    dump = pods(
        tmp_path / "billing-db-dump", {"billing-db": heap, "billing-db-2": heap, "lost": b""}
    )
    files(dump, {"profiles/lost.cpuprof.pprof.gz.err.txt": "lost: no route to billing-db"})
    cpu = labelled([("spin", 1, [("tenant", "globex"), ("customer", "acme-corp")])], CPU)
    files(dump, {"profiles/billing-db.cpuprof.pprof.gz": cpu})
    secrets = ["billing", "acme", "globex", "987654", "lost"]
    plain = everything(ticket(dump, "--with-text"))
    assert all(secret in plain for secret in secrets)

    held = ticket(dump, "--redact")
    assert [secret for secret in secrets if secret in everything(held)] == []
    heap, cpu = (profile_in(held, f"merged/{kind}.pprof.gz") for kind in ("heap", "cpu"))
    in_heap, in_cpu = (dict(labels_of(merged, merged.sample[0])) for merged in (heap, cpu))
    assert in_heap["node"] == in_cpu["node"] == "node-1"
    assert in_heap["tenant"] == in_cpu["customer"] != in_cpu["tenant"]
    assert {text(heap, function.name) for function in heap.function} == {"main", "f"}
    assert "node-3: heap.pprof was skipped" in held["SUMMARY.md"].decode()
    assert "cpu.pprof was not collected\n" in held["SUMMARY.md"].decode()
    assert totals(answer("top", tmp_path / "ticket.zip")) == {"node-1": 5, "node-2": 5}


def test_redaction_of_numbered_nodes_leaves_other_numbers_alone(tmp_path):
    cluster_wide = (FIXTURES / "formats" / "goroutine-cluster.txt").read_text()
    dump = {"nodes/4/heap.pprof": {"f": 4}, "nodes/77.skipped": "", "all.txt": cluster_wide}
    held = ticket(files(tmp_path / "dump", dump), "--redact")
    assert "profiles/nodes/node-4/heap.symbolized.pprof.gz" in held
    assert "**2 of 5 nodes**" in held["SUMMARY.md"].decode()
    assert not re.search(
        r"nodes?[ /]77|\"77\"|mine", held["SUMMARY.md"].decode() + held["run.json"].decode()
    )
    assert totals(answer("goroutines", tmp_path / "ticket.zip")) == {"node-1": 3, "node-4": 5}


@pytest.fixture
def bulky(tmp_path):
    rng = random.Random(1)
    names = [rng.randbytes(20).hex() for _ in range(300)]
    return pods(tmp_path / "dump", {f"pod-{n}": dict.fromkeys(names, 1) for n in range(4)})


def test_per_node_files_go_first_then_the_rest(bulky):
    output = bulky.parent / "ticket.zip"
    whole = [name for name in ticket(bulky) if name != GAPS]
    size, outcomes = output.stat().st_size - 1, []
    while not outcomes or len(outcomes[-1]) > 2:
        held = ticket(bulky, "--max-size", size)
        assert output.stat().st_size <= size
        del held[GAPS]
        left_out = json.loads(held["run.json"])["left_out"]
        assert sorted([*held, *left_out]) == sorted(whole)
        assert all(name in held["SUMMARY.md"].decode() for name in left_out)
        if any(name.startswith("profiles/") for name in held):
            assert set(whole[:4]) <= set(held)
        outcomes.append(list(held))
        size = output.stat().st_size - 1
    assert outcomes[0] == whole[:-1]
    assert ["SUMMARY.md", "run.json", "merged/heap.pprof.gz"] in outcomes


def test_nodes_that_were_left_out_are_absent_when_the_ticket_is_read(bulky):
    output = bulky.parent / "ticket.zip"
    ticket(bulky)
    ticket(bulky, "--max-size", output.stat().st_size - 1)
    out = ask("top", output).out
    assert "3 of 4 nodes" in out
    assert "pod-3: its heap profile was left out of the ticket" in out


def test_the_summary_says_where_a_snapshot_counts(tmp_path):
    snapshot = "nodes/2/heapprof/memprof.2026-01-02T03_00_00.pprof"
    held = ticket(files(tmp_path / "dump", {"nodes/1/heap.pprof": {"f": 1}, snapshot: {"f": 2}}))
    assert f"node 2: {snapshot}: the only snapshot" in held["SUMMARY.md"].decode()


@pytest.mark.parametrize(("unit", "shown"), [("id", "value-1"), ("kilobytes", 987654)])
def test_redaction_keeps_a_number_only_if_it_is_a_size_or_a_time(tmp_path, unit, shown):
    heap = labelled([("f", 1, [("request", 987654)])])
    heap.sample[0].label[0].num_unit = Strings(heap).index(unit)
    held = ticket(pods(tmp_path / "dump", {"db": heap}), "--redact")
    merged = profile_in(held, "merged/heap.pprof.gz")
    assert dict(labels_of(merged, merged.sample[0]))["request"] == shown


def test_a_size_that_nothing_fits_says_what_would(bulky):
    result = ask("ticket", bulky, "--max-size", "100", "-o", bulky.parent / "ticket.zip")
    assert result.code == 2
    assert not (bulky.parent / "ticket.zip").exists()
    assert "SUMMARY.md" in ticket(bulky, "--max-size", result.err.split("'")[1])


@pytest.mark.parametrize("name", CASES)
def test_a_ticket_opens_as_the_terminal_does_and_its_commands_work(tmp_path, monkeypatch, name):
    dump = shutil.copytree(FIXTURES / "cases" / name / "dump", tmp_path / "dump")
    held, printed = ticket(dump), answer("findings", dump)
    record, summary = json.loads(held["run.json"]), held["SUMMARY.md"].decode()
    assert (record["nodes"], record["summary"]) == (printed["nodes"], printed["summary"])
    for field in ("type", "nodes", "function", "line", "breakdown"):
        assert [f[field] for f in record["findings"]] == [f[field] for f in printed["findings"]]
    assert summary.split("```")[1].strip() in ask("findings", dump).out
    for row in (printed["findings"] or printed["summary"])[0]["breakdown"]:
        assert re.split(r"[./:]", row["function"])[-1] in summary.split("## What it covers")[0]

    monkeypatch.chdir(files(tmp_path / "unzipped", held))
    commands = re.findall(r"(?m)^\$ (.*)", summary)
    assert commands == [finding["command"] for finding in record["findings"] if finding["command"]]
    assert all(ask(*shlex.split(command)[1:]).code < 2 for command in commands)


def test_names_stay_text_in_the_markdown(tmp_path):
    name = "```\n# <script>`[x](y)\x1b[2J"
    heaps = {pod: {(name,): 1} for pod in "abc"}
    heaps["`<b>"] = loaded(named_profile({(name,): 1}), "/bin/<i>")
    heaps["c"], heaps["<u>\n"] = {(name,): 90}, b""
    held = ticket(pods(tmp_path / "<em>`", heaps))
    summary = held["SUMMARY.md"].decode()
    assert r"```\x0a# <script>`[x](y)\x1b[2J" in summary
    outside_blocks = re.sub(r"(?ms)^(`{3,})\n.*?\n\1$", "", summary)
    prose = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", outside_blocks)
    assert not re.search(r"[<`\[\x1b]", prose)
    assert not re.search(r"[<\n]", "".join(held))


def test_a_message_quotes_no_input_in_a_redacted_ticket(tmp_path):
    corrupt = 'goroutine profile: total 1\n1 @ 0x2\n# labels: {"tenant":"acme-corp" oops\n\n'
    dump = files(
        tmp_path / "dump",
        {"nodes/1/stacks_with_labels.txt": corrupt, "nodes/1/heap.pprof": {"f": 1}},
    )
    assert "acme-corp" in everything(ticket(dump, "--with-text"))
    redacted = everything(ticket(dump, "--redact"))
    assert ("acme" in redacted, "should be a set of labels" in redacted) == (False, True)


def test_a_nodes_name_survives_in_no_spelling_and_no_folder(tmp_path):
    heap = loaded(
        labelled([("f", 1, [("job", "failed")])]), "/srv/BILLING/server", '{"Billing": 1}'
    )
    contents = {
        "Billing-prod/profiles/billing.memprof.pprof.gz": heap,
        "Billing-prod/x/BILLING.heap": b"\x1f\x8b",
    }
    held = ticket(files(tmp_path / "BILLING", contents), "--redact")
    assert "billing" not in everything(held).lower()
    assert "heap.pprof failed: truncated" in held["SUMMARY.md"].decode()


def test_aliases_look_like_no_real_node_and_the_key_is_shown_even_with_q(tmp_path):
    dump = pods(tmp_path / "dump", {"Node-2": {"f": 2}, "node-7": {"f": 7}})
    result = ask("ticket", dump, "--redact", "-q", "-o", tmp_path / "t.zip")
    assert result.err == "redacted-1 stands for Node-2\nredacted-2 stands for node-7\n"
    assert totals(answer("top", tmp_path / "t.zip")) == {"redacted-1": 2, "redacted-2": 7}


@pytest.mark.parametrize("name", ["go-deadlock", "go-leak-everywhere", "rust-missing-pod"])
def test_a_redacted_ticket_of_a_real_dump_reads_back_with_the_same_numbers(tmp_path, name):
    dump, local = DUMPS[name].copy_to(tmp_path), ("--symbols", SYMBOLS, "--engine", "builtin")
    held = ticket(dump, "--redact", *local)
    assert "mzk7q2x9" not in everything(held)
    for kind in {
        row.get("variant", row["kind"]) for row in json.loads(held["run.json"])["profiles"]
    }:
        before, after = (
            answer("top", source, "--kind", kind, "--over-time", *local)
            for source in (dump, dump.parent / "ticket.zip")
        )
        assert (after["functions"], len(after["absent"])) == (
            before["functions"],
            len(before["absent"]),
        )
        for old, new in zip(before["nodes"], after["nodes"]):
            assert [e["total"] for e in new["snapshots"]] == [e["total"] for e in old["snapshots"]]


def test_the_summary_lists_system_code_apart_from_the_builds(tmp_path):
    dump = DUMPS["rust-missing-pod"].copy_to(tmp_path)
    summary = ticket(dump, "--symbols", SYMBOLS, "--engine", "builtin")["SUMMARY.md"].decode()
    assert "linux-vdso.so.1: system code, left unnamed" in summary


def test_the_summary_lists_a_library_once_and_gives_no_advice_on_naming_it(tmp_path):
    program, library = binary("cpp-lld"), "/usr/lib/libc.so.6"
    identified = bare_profile(program, "real")
    unidentified = bare_profile(program, "real", build_id="")
    for profile in (identified, unidentified):
        for mapping in profile.mapping[: len(program.layout.segments)]:
            mapping.filename = Strings(profile).index(library)
    dump = pods(tmp_path / "dump", {"a": identified, "b": unidentified})
    summary = ticket(dump, "--symbols", program.path, "--engine", "builtin")["SUMMARY.md"].decode()
    assert re.search(r"(?m)^libc\.so\.6 .* OK: ", summary)
    assert "\n  libjemalloc.so.2: system code, left unnamed" in summary
    assert "[libjemalloc.so.2] is unnamed code: it is a system library" in summary
    assert "--binary" not in summary
    assert "symbolize reads the attachment like a dump" in summary
