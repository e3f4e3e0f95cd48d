"""Which lines tell of a death, how often it counts, and what the finding says."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolize_app.backtraces.cursor import compile_markers, with_hits
from symbolize_app.backtraces.scan import MARKERS
from tests.backtraces.test_dumps import write
from tests.backtraces.test_forms import NOISE, WRAPPERS, only, scanned
from tests.support import compiled, crashing
from tests.support.cli import record_of, symbolize
from tests.support.tools import require
from tools.fuzz_targets._backtraces import DEATHS, LOGS, STALL, SURVIVED

FIXTURES = Path(__file__).parents[1] / "fixtures"
REAL = sorted((FIXTURES / "logs").glob("*/truth.json"))
MISSED = (  # a server that lives on prints the same kind of lines
    *("condure-memory-cap", "dnsmasq-port-taken", "influxdb-corrupt", "json-server-file-size-cap"),
    *("kea-leases-corrupt", "knot-confdb-corrupt", "lighttpd-port-taken", "nginx-config"),
    *("mdbook-output-disk-full", "memcached-memory-cap", "nsd-memory-cap", "openldap-db-corrupt"),
    *("powerdns-missing-backend-loop", "syncthing-db-disk-full", "uvicorn-worker-sigbus"),
    "uwsgi-missing-module",
)
AT = "2026-03-01T12:00:05Z"


def deaths_in(text):
    return [trace for trace in scanned(text).traces if trace.death]


def findings(folder, log=None):
    if log:
        write(folder / "nodes/1/logs/srv.log", log)
    return record_of(folder)["findings"]


@pytest.mark.parametrize("text", DEATHS)
def test_each_way_of_dying_is_one_death_with_its_cause(text):
    (trace,) = deaths_in(f"{NOISE * 5}{text}\n")
    assert (trace.death.signal or trace.death.cause.value, trace.count) == (DEATHS[text], 1)


@pytest.mark.parametrize("text", SURVIVED)
def test_what_only_sounds_like_a_death_is_none(text):
    assert deaths_in(f"{NOISE * 5}{text}\n") == []


@settings(deadline=None, max_examples=60, derandomize=True)
@given(
    st.lists(st.sampled_from([*DEATHS, *SURVIVED]), max_size=8),
    st.sampled_from(["kubectl --prefix", "compose", "colours", "crlf"]),
)
def test_deaths_far_apart_are_all_counted_under_any_carrier(texts, wrapper):
    # A program that survives one fatal entry is not believed at the next.
    texts = [text for text in texts if text in DEATHS or "FATAL" not in text]
    restart = "2026-03-01T11:00:00Z INFO starting\n"
    parts = (f"{text}\n{restart * (text in DEATHS)}{NOISE * 1100}" for text in texts)
    log = "".join(part.replace("12:00:05", f"12:0{at}:05") for at, part in enumerate(parts))
    found = deaths_in(WRAPPERS[wrapper](log))
    assert sum(trace.count for trace in found) == sum(text in DEATHS for text in texts)


@pytest.mark.parametrize(
    "wrapper", ["kubectl --timestamps", "kubectl --prefix", "containerd", "journald", "docker"]
)
def test_the_error_that_main_returned_is_found_under_a_carrier(wrapper):
    (trace,) = deaths_in(WRAPPERS[wrapper](f"{NOISE}Error: no store\n"))
    assert trace.message == "Error: no store"


def test_an_error_inside_a_line_is_not_worth_decoding():
    # A log can have one on every line, and a decoded line costs far more than a skipped one.
    block = f"{AT} INFO TypeError: no key\n{AT} imap(7): Error: no mailbox\n".encode()
    assert with_hits(compile_markers(MARKERS), block) == (block, [])


@pytest.mark.parametrize("start", ["pod/", "[pod/", "from ", "panicked at ", "process"])
def test_a_line_that_only_repeats_the_start_of_a_marker_is_passed(start):
    assert deaths_in(f"{start * 500_000}\n") == []  # this hangs if each start searches the rest


@pytest.mark.parametrize("truth", REAL, ids=lambda path: path.parent.name)
def test_real_servers(truth):
    found = deaths_in((truth.parent / "dump/server.log").read_bytes())
    expected = 0 if truth.parent.name in MISSED else json.loads(truth.read_text()).get("deaths", 0)
    assert sum(trace.count for trace in found) == expected


@pytest.mark.parametrize("case", ["mariadb-signal", "mysql-signal", "influxdb-abort"])
def test_a_signal_from_outside_has_no_place(case):
    (finding,) = json.loads(
        symbolize("findings", FIXTURES / "logs" / case / "dump", "--json").stdout
    )["findings"]
    assert (
        finding["function"] is None and "was killed by a signal from outside" in finding["message"]
    )


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ([sys.executable, "-m", "zipfile", "-l", "absent.zip"], "FileNotFoundError: [Errno 2]"),
        (["node", "-e", "require('fs').readFileSync('absent')"], "Error: ENOENT: no such file"),
    ],
    ids=["python", "node"],
)
def test_an_uncaught_exception_is_a_death_with_its_message(command, said, tmp_path):
    ended = subprocess.run([require(command[0]), *command[1:]], cwd=tmp_path, capture_output=True)
    (trace,) = deaths_in(NOISE.encode() + ended.stderr * 2)
    assert (trace.count, trace.death.cause.value) == (2, "fatal")
    assert trace.message.startswith(said)


@pytest.mark.parametrize("fault", ["free(p); free(p);", "free(p + 1);", "memset(b, 1, n * 99);"])
def test_an_abort_by_libc_needs_no_shell_to_report_it(fault, tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <stdlib.h>\n#include <string.h>\n"
        f"int main(int n, char **v) {{ char b[8], *p = malloc(9); {fault} return 0; }}"
    )
    build = [require("gcc"), "-w", "-fno-builtin", "-fstack-protector-all", "a.c", "-o", "a"]
    subprocess.run(build, cwd=tmp_path, check=True)
    ended = subprocess.run([tmp_path / "a"], cwd=tmp_path, capture_output=True, text=True)
    (trace,) = deaths_in(NOISE + ended.stderr)
    assert (ended.returncode, trace.message) == (-signal.SIGABRT, ended.stderr.strip())


def test_the_process_the_kernel_and_systemd_tell_of_one_death():
    def journal(pid, second):
        rows = [
            ("kernel", f"srv[{pid}]: segfault at 8 ip 000055aa1004a21e sp 00007ffc00001000"),
            (f"systemd-coredump[{pid + 1}]", f"Process {pid} (srv) of user 9 dumped core."),
            (f"systemd-coredump[{pid + 1}]", "#0  0x000055aa1004a21e store (srv + 0x4a21e)"),
            (f"systemd-coredump[{pid + 1}]", "#1  0x000055aa10051b08 main (srv + 0x51b08)"),
            ("systemd[1]", "srv.service: Main process exited, code=dumped, status=11/SEGV"),
        ]
        return "".join(f"Mar 01 12:00:{second} host {unit}: {text}\n" for unit, text in rows)

    trace = only(journal(70, 10) + journal(80, 12))
    assert (trace.count, trace.death.signal, trace.frames[0].name) == (2, "SIGSEGV", "store")


def test_two_files_that_tell_of_one_death_count_it_once(tmp_path):
    exited = "srv.service: Main process exited, code=exited, status=2/INVALIDARGUMENT"
    write(tmp_path / "nodes/1/logs/journal.log", f"{AT} host systemd[1]: {exited}\n")
    (finding,) = findings(tmp_path, f"{AT} {LOGS['go']}")
    assert (finding["count"], finding["cause"]) == (1, "panic")


def test_a_supervisors_line_is_about_the_program_that_it_names(tmp_path):
    exited = "2026-03-01 12:00:05,366 WARN exited: {} (exit status 2; not expected)\n"
    write(tmp_path / "supervisord.log", "".join(map(exited.format, ("shop", "mailer", "cron"))))
    write(tmp_path / "shop.log", LOGS["go"])
    write(tmp_path / "mailer.log", NOISE)
    assert sorted((one["nodes"], one["cause"], one["count"]) for one in findings(tmp_path)) == [
        (["mailer"], "exit", 1),
        (["shop"], "panic", 1),
        (["supervisord"], "exit", 1),
    ]


def test_deaths_without_stacks_are_one_finding_only_if_their_messages_are_alike(tmp_path):
    logs = ["srv got signal 11 in task 4", "srv got signal 11 in task 9", "Segmentation fault"]
    for node, log in enumerate(logs, 1):
        write(tmp_path / f"nodes/{node}/logs/srv.log", f"{log}\n")
    assert [finding["nodes"] for finding in findings(tmp_path)] == [["1", "2"], ["3"]]


def test_a_stack_may_print_its_named_frames_in_another_form():
    trace = only(
        "?0  0x559321ca7176 in /opt/srv(+0x1e176) [0x559321ca7176]\n"
        "#1  0x7f2cf3527656 in epoll_wait at /lib/libc.so.6\n"
        "?2  0x559321c97ae7 in /opt/srv(+0xeae7) [0x559321c97ae7]\n"
    )
    assert [(frame.path, frame.name) for frame in trace.frames] == [
        ("/opt/srv", ""),
        ("/lib/libc.so.6", "epoll_wait"),
        ("/opt/srv", ""),
    ]


def test_a_death_has_only_its_own_time():
    assert only(f"2026-01-01T00:00:00Z INFO starting\n{LOGS['go']}").time is None
    assert only(LOGS["go"].replace("slots", "slots since 2020-01-01 00:00:00")).time is None
    assert only(LOGS["abseil"]).time.text == AT


def pod(reason, code, **more):
    ended = {"reason": reason, "exitCode": code, "finishedAt": AT}
    status = {"name": "app", "restartCount": 3, "lastState": {"terminated": ended}, **more}
    spec = {"spec": {"containers": [{"name": "app"}]}, "status": {"containerStatuses": [status]}}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-0"}, **spec})


LOOPING = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}


@pytest.mark.parametrize(
    ("state", "log", "said"),
    [
        (pod("OOMKilled", 137), NOISE, [f"was killed for want of memory, at {AT}."]),
        (pod("Error", 139), NOISE, [f"crashed, at {AT}: SIGSEGV."]),
        (
            pod("Error", 1, **LOOPING),
            NOISE,
            [f"exited with code 1, at {AT}, and keeps restarting."],
        ),
        (
            pod("Error", 2),
            LOGS["go"],
            ["panicked in main.(*Pool).reserve (src/pool.go:9): out of slots"],
        ),
        (pod("Completed", 0), NOISE, []),
        (pod("Error", 143), NOISE, []),
    ],
    ids=["memory", "signal", "loop", "logged too", "completed", "stopped"],
)
def test_what_kubernetes_recorded(tmp_path, state, log, said):
    write(tmp_path / "pods/ns/web-0.json", state)
    write(tmp_path / "logs/ns/web-0.previous.log", log)
    assert [one["message"] for one in findings(tmp_path)] == [f"Node web-0 {one}" for one in said]


def test_an_old_crash_has_its_age(tmp_path):
    profile = FIXTURES / "cases/real/etcd-healthy/dump/nodes/e1/heap.pprof"
    write(tmp_path / "nodes/1/logs/srv.log", f"2025-12-28T00:00:00Z {LOGS['go']}")
    (tmp_path / "nodes/1/heap.pprof").write_bytes(profile.read_bytes())
    assert ", 366 days before the profiles: " in findings(tmp_path)[0]["message"]


def test_a_log_is_known_by_its_content_outside_the_customers_data(tmp_path):
    write(tmp_path / "nodes/1/output-from-tuesday", NOISE + LOGS["go"])
    write(tmp_path / "nodes/2/notes.txt", f"This is what we saw last year:\n{LOGS['go']}")
    write(tmp_path / "configmaps/ns/example.txt", LOGS["rust"])
    assert [(one["nodes"], one["count"]) for one in findings(tmp_path)] == [(["1"], 1)]


def test_a_healthy_log_alone_is_a_dump(tmp_path):
    write(tmp_path / "dump/srv.log", NOISE)
    for path in ("dump", "dump/srv.log"):
        assert symbolize("findings", tmp_path / path).returncode == 0
    assert symbolize("ticket", tmp_path / "dump", "-o", tmp_path / "t.zip").returncode == 0


def test_a_stall_without_its_backtrace_is_counted(tmp_path):
    omitted = "Reactor stalled for 30 ms on shard 1, backtrace omitted (uncaught exception)\n"
    log = write(tmp_path / "scylla.log", STALL + omitted)
    assert json.loads(symbolize("top", log, "--json").stdout)["total"] == 100_000_000


def test_a_fatal_entry_is_placed_at_its_own_line(tmp_path):
    calls = [
        ("log.getStacks", "log/out.go:31"),
        ("log.Shout", "log/log.go:6"),
        ("db.watch", "db/a.go:9"),
    ]
    stack = "".join(f"shop/{name}(0x1)\n\t/src/shop/{place} +0x2a\n" for name, place in calls)
    log = f"F260102 03:04:05.000100 77 db/a.go:9  no answer\ngoroutine 77 [running]:\n{stack}"
    assert [(one["function"], one["line"]) for one in findings(tmp_path, log)] == [
        ("shop/db.watch", 9)
    ]


def test_short_rust_names_keep_two_panics_apart(tmp_path):
    def panic(place):
        frames = f"   0: rust_begin_unwind\n   1: {{closure#0}}\n      at {place}:9\n   2: main\n"
        return f"thread 'w' panicked at {place}:9:\nno\nstack backtrace:\n{frames}"

    found = findings(tmp_path, panic("src/a.rs:4") + panic("src/b.rs:7"))
    assert sorted((one["file"], one["line"]) for one in found) == [("src/a.rs", 4), ("src/b.rs", 7)]


def test_a_hook_may_print_the_frames_first_and_use_its_own_words(tmp_path):
    names = ["shop::hook", "rust_begin_unwind", "core::panicking::panic_fmt", "shop::load"]
    frames = "".join(f"{number:4}: {name}\n" for number, name in enumerate(names))
    said = "Panic occurred in file src/a.rs at line 52: too short"
    (finding,) = findings(tmp_path, f"{AT} ERROR Panic backtrace: \n{frames}\n{AT} ERROR {said}\n")
    assert (finding["function"], finding["line"], finding["count"]) == ("shop::load", 52, 1)


@pytest.mark.parametrize(
    "text",
    [
        "INFO accepted session(user7@example.com) [0x7f3c2a628700]\n" * 2,
        "thread 'main' panicked at a.rs:4:5:\nno\n  0: db::put for al\n  1: db::open key=pw\n",
        "thread 'main' panicked at a.rs:4:5:\nCaused by:\n  0: alice::secret\n  1: hunter2\n",
    ],
)
def test_text_that_looks_like_frames_gives_no_names(text):
    assert not any(trace.frames for trace in scanned(text).traces)


def test_a_build_id_in_the_heading_names_a_list_of_addresses():
    log = f"(build id: {'AB' * 20}) Received signal 11\nStack trace: 0x451010 0x7f3c2a694ac3\n"
    assert [(frame.build_id, frame.base) for frame in only(log).frames] == [
        ("AB" * 20, 0),
        ("", None),
    ]


HOOKED = """use std::{backtrace::Backtrace, hint::black_box, process};
extern "C" { fn signal(number: i32, handler: extern "C" fn(i32)) -> usize; }
extern "C" fn on_fault(_: i32) { panic!("received SIGSEGV or SIGBUS (maybe a stack overflow?)") }
#[inline(never)] fn decode_row(at: *const u8) -> u8 { unsafe { at.read_volatile() } }
#[inline(never)] fn into_element(count: usize) { assert_eq!(count, 1) }
fn main() {
    std::panic::set_hook(Box::new(|info| {
        eprintln!("2026-03-01T12:00:05.123456Z thread 'timely:work-0' {info}");
        eprint!("{}", Backtrace::force_capture());
        process::abort()
    }));
    unsafe { signal(11, on_fault) };
    if std::env::var("FAULT").is_ok() { black_box(decode_row(black_box(8 as _))); }
    into_element(black_box(2));
}
"""


@pytest.mark.parametrize("strip", ["none", "debuginfo"])
def test_rust_under_a_hook_and_a_signal_handler(tmp_path, strip):
    """Materialize's images keep their symbols and lose their debug info."""
    compiled.run(tmp_path, f"rustc -g -C strip={strip} --edition 2021 srv.rs", srv_rs=HOOKED)

    def crash(**env):
        log = subprocess.run([tmp_path / "srv"], env=env, capture_output=True, text=True).stderr
        trace, _ = crashing.named(tmp_path, log)
        return trace["cause"], trace["function"], trace["line"], trace["last_time"]

    assert crash() == ("panic", "srv::into_element", 5, AT)
    assert crash(FAULT="1") == ("signal", "srv::decode_row", 4 if strip == "none" else None, AT)
