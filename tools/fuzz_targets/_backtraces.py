"""A short backtrace in each form, written from its producer's source."""

BUILD_ID = "ab12" * 10

LOGS = {
    "glibc": """\
mysqld got signal 11 ;
Attempting backtrace. You can use the following information to find out
./srv(+0x4a21f) [0x55aa1004a21f]
/lib/x86_64-linux-gnu/libc.so.6(+0x3c050)[0x7f3c2a63c050]
./srv(_ZN6Server6HandleEv+0x1c) [0x55aa1004b01c]
./srv() [0x55aa1004c007]
""",
    "ceph": """\
*** Caught signal (Aborted) **
 in thread 7fcf3303e880 thread_name:ceph-osd

 ceph version 17.2.6 (d7ff0d10654d2280e08f1ab989c7cdf3064446a5) quincy (stable)
 1: /lib64/libpthread.so.0(+0x12cf0) [0x7fcf30a12cf0]
 2: abort()
 3: (OSD::tick(int, std::vector<int> const&)+0x1c4) [0x55aa1004b3d4]
 4: ceph-osd(+0x4a21f) [0x55aa1004a21f]
""",
    "rust": """\
thread 'main' (7) panicked at src/main.rs:4:5:
out of slots
stack backtrace:
   0:     0x55aa10c4e21b - <unknown>
   1:     0x55aa10c4f007 - srv::handle::h0123456789abcdef
   2:     0x7f3c2a62724a - __libc_start_call_main
                               at ./csu/../sysdeps/nptl/libc_start_call_main.h:58:16
   3:     0x55aa10c401a1 - <unknown>
   4:                0x0 - <unknown>
""",
    "abseil": """\
*** SIGSEGV received at time=1772366405 on cpu 0 ***
PC: @     0x55aa10c4e21b  (unknown)  (unknown)
    @     0x55aa10c40a11         48  (unknown)
    @     0x7f3c2a63c050  (unknown)  (unknown)
    @     0x55aa10c4f007         64  Server::Handle()
    @     0x55aa10c4f118         32  (unknown)
    @     0x55aa10c4f229         32  main
""",
    "envoy": """\
Caught Segmentation fault, suspect faulting address 0x0
Backtrace (use tools/stack_decode.py to get line numbers):
Envoy version: 816188b8/1.31.0/Clean/RELEASE/BoringSSL
Address mapping: 55aa10000000-55aa12000000 /usr/bin/envoy
#0: __restore_rt [0x7f3c2a642520]
#1: [0x55aa10c4e21b]
#2: Envoy::Server::InstanceBase::run() [0x55aa10c4f007]
#3: [0x55aa10c4f118]
""",
    "sanitizer": f"""\
==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602000000010 at pc 0x55aa1004a21e
READ of size 4 at 0x602000000010 thread T0
    #0 0x55aa1004a21e  (/opt/srv+0x4a21e) (BuildId: {BUILD_ID})
    #1 0x55aa1004b006 in Server::Handle(int) /src/server.cc:12:3
    #2 0x55aa1004c006 in main (/opt/srv+0x4c006) (BuildId: {BUILD_ID})
    #3 0x7f3c2a627249  (/lib/x86_64-linux-gnu/libc.so.6+0x27249)
""",
    "seastar": f"""\
Segmentation fault on shard 2.
Backtrace:
  0x4a21e
  /lib64/libc.so.6+0x3dbaf
  0x51b07
  0x52c18 (BuildId: {BUILD_ID})
""",
    "mongodb": f"""\
{{"t":{{"$date":"2026-03-01T12:00:05.120+00:00"}},"s":"F","msg":"Writing fatal message",\
"attr":{{"message":"Got signal: 11 (Segmentation fault).\\n"}}}}
{{"t":{{"$date":"2026-03-01T12:00:05.130+00:00"}},"s":"I","msg":"BACKTRACE","attr":{{"bt":\
{{"backtrace":[{{"a":"55AA1004A21F","b":"55AA10000000","o":"4A21F","s":"abruptQuit"}},\
{{"b":"7F3C2A600000","o":"3C050","s":"killpg"}},{{"b":"55AA10000000","o":"51B08"}},\
{{"b":"55AA10000000","o":"52C19"}}],"processInfo":{{"somap":[{{"b":"55AA10000000","elfType":3,\
"buildId":"{BUILD_ID.upper()}"}},{{"b":"7F3C2A600000","path":"/lib64/libc.so.6","elfType":3}}]}}}}}}}}
""",
    "markup": f"""\
fatal signal 11
{{{{{{reset}}}}}}
{{{{{{module:0:srv:elf:{BUILD_ID}}}}}}}
{{{{{{mmap:0x55aa10040000:0x19000:load:0:rx:0x40000}}}}}}
{{{{{{bt:0:0x55aa1004a21e:pc}}}}}}
{{{{{{bt:1:0x55aa10051b08:ra}}}}}}
{{{{{{bt:2:0x55aa10052c19}}}}}}
{{{{{{bt:3:0x7f3c2a62724a:ra}}}}}}
""",
    "go": """\
panic: out of slots

goroutine 1 gp=0xc000002380 m=0 mp=0x5a2b40 [running]:
panic({0x4a1e20?, 0x4e2b10?})
\t/usr/local/go/src/runtime/panic.go:811 +0x168
main.(*Pool).reserve(...)
\t/src/pool.go:9
main.serve({0xc000012345, 0x2}, 0x3)
\t/src/main.go:20 +0x2a
main.main()
\t/src/main.go:4 +0x1d

goroutine 7 [chan receive, 5 minutes]:
main.stuck(0xc000012345)
\t/src/main.go:30 +0x2a
created by main.main in goroutine 1
\t/src/main.go:3 +0x1d
exit status 2
""",
}
STALL = f"Reactor stalled for 70 ms on shard 2. Backtrace: 0x4a21e 0x51b07 (BuildId: {BUILD_ID})\n"

_AT = "2026-03-01 12:00:05"
_WORK = f"{_AT} INFO served GET /index\n" * 2

# Each is one death, with its signal or else its cause.
DEATHS = {
    "#\n# Fatal process OOM in Failed to reserve virtual memory\n#": "out_of_memory",
    "run.sh: line 2:  1085 Trace/breakpoint trap   /opt/srv -v": "SIGTRAP",
    "kernel: Out of memory: Killed process 7 (srv) total-vm:9kB, anon-rss:5kB": "out_of_memory",
    "srv.service: A process of this unit has been killed by the OOM killer.": "out_of_memory",
    "traps: srv[7] general protection fault ip:55aa1004a21e sp:7ffc00001000": "SIGSEGV",
    "srv.service: Main process exited, code=killed, status=9/KILL": "SIGKILL",
    "srv.service: Main process exited, code=exited, status=1/FAILURE": "exit",
    f"{_AT},120 INFO exited: srv (exit status 3; not expected)": "exit",
    f"{_AT},120 WARN exited: srv (terminated by SIGABRT (core dumped); not expected)": "SIGABRT",
    "srv-1 exited with code 139": "SIGSEGV",
    f"{_AT} [core:notice] child pid 7 exit signal Segmentation fault (11)": "SIGSEGV",
    f"[{_AT} +0000] [6] [ERROR] Worker (pid:7) was sent SIGKILL! Perhaps out of memory?": "SIGKILL",
    f"7:M 01 Mar {_AT[:4]} 12:00:05.120 # Background saving terminated by signal 9": "SIGKILL",
    "run.sh: line 4:     7 Killed                  ./srv": "SIGKILL",
    "Illegal instruction (core dumped)": "SIGILL",
    "fatal error: concurrent map writes": "fatal",
    "fatal error: runtime: out of memory": "out_of_memory",
    "panic: first [recovered]\n\tpanic: second": "panic",
    "thread 'tokio-runtime-worker' panicked at src/a.rs:4:5:\nno": "panic",
    "thread 'main' panicked at 'no', src/a.rs:4:5": "panic",
    "Fatal Python error: Segmentation fault": "SIGSEGV",
    "Terminating due to java.lang.OutOfMemoryError: Java heap space": "out_of_memory",
    "terminate called after throwing 'std::bad_alloc'\n  what():  std::bad_alloc": "out_of_memory",
    "srv: a.c:4: main: Assertion `p' failed.\nAborted (core dumped)": "assertion",
    f"{_AT} [ERROR] InnoDB: Assertion failure: a.cc:4\nmysqld got signal 6 ;": "assertion",
    f"{_AT} UTC [7] PANIC:  could not write to file\n"
    f"{_AT} UTC [1] LOG:  checkpointer (PID 7) was terminated by signal 6: Aborted": "fatal",
    f"{_AT} WARN halting process: fenced out": "exit",
    f"7:M 01 Mar {_AT[:4]} 12:00:05.120 # Fatal error loading the DB. Exiting.": "fatal",
    f'time="{_AT}" level=fatal msg="cannot open the store"': "fatal",
    "[7] 2026/03/01 12:00:05.120000 [FTL] Error listening on port": "fatal",
    "2026-03-01T12:00:05.120Z\tfatal\tsrv/a.go:9\tcannot open the store": "fatal",
    '{"level":"panic","caller":"srv/a.go:9","msg":"no log"}\npanic: no log': "panic",
    '[2026/03/01 12:00:05.120 +00:00] [FATAL] [lib.rs:4] ["no store"]': "fatal",
    'time=2026-03-01T12:00:05.120Z level=ERROR msg="Fatal error" err="no store"': "fatal",
    'Exception in thread "main" java.lang.OutOfMemoryError: Java heap space': "out_of_memory",
    "# !!! Software Failure.\n# Guru Meditation: OUT OF MEMORY #server.c:6": "out_of_memory",
    f"{_AT} a.c:4: REQUIRE(p) failed, back trace\n{_AT} exiting (due to assertion)": "assertion",
    f"2026-03-01T12:00:05.123456Z thread 'w' panicked at a.rs:4:5:\nno\n{_WORK}": "panic",
    "F0301 12:00:05.120000       7 a.go:9] cannot open the store": "fatal",
    "Bus error": "SIGBUS",
    "Fatal error : cannot open the store": "fatal",
    f"{_AT} FATAL cannot write\n{_AT} INFO shutting down": "fatal",
    "!!! process 7 got Floating Point Exception !!!": "SIGFPE",
    "a.rb:4: [BUG] Segmentation fault at 0x0000000000000008": "SIGSEGV",
    "terminate called without an active exception": "fatal",
    "free(): invalid pointer": "fatal",
    "malloc(): corrupted top size": "fatal",
    "realloc(): invalid next size": "fatal",
    "double free or corruption (out)\nAborted (core dumped)": "fatal",
    "*** stack smashing detected ***: terminated": "fatal",
    "Assertion failed: p (a.c: main: 4)": "assertion",
    f"{_AT} WARN child process 7 died": "exit",
    "2026/03/01 12:00:05 kid1| FATAL: cannot open the store": "fatal",
    f"{_AT} INFO opening\nError: cannot open the store\n\nCaused by:\n    no such file": "fatal",
    f"{_AT} ERROR Failed to start: no store. Exiting.": "fatal",
}
SURVIVED = (
    "Signal Handlers:\n   SIGSEGV: crash_handler in libjvm.so, flags=SA_RESTART|SA_SIGINFO",
    f'{_AT} UTC [7] FATAL:  password authentication failed for user "a"',
    f"{_AT} UTC [7] a@db FATAL:  terminating connection due to administrator command",
    f'{_AT} UTC [1] LOG:  background worker "launcher" (PID 7) exited with exit code 1',
    f"{_AT} UTC [7] STATEMENT:  select 'caught signal 11'",
    f"{_AT} FATAL the job failed\n{_WORK}",
    f"{_AT} WARN received SIGTERM, exiting",
    f"{_AT} ERROR the transaction failed, aborting",
    f"{_AT} INFO installed a handler for signal 11 (SIGSEGV)",
    f"{_AT} INFO worker process 7 exited on signal 15",
    f"{_AT} INFO job 7 failed: signal: killed",
    f"{_AT} ERROR recovered from panic: no such key",
    f"{_AT} ERROR assertion failed: the queue is empty\n{_WORK}",
    f"{_AT} [Warning] Aborted connection 3 to db",
    f"{_AT} WARN the peer said \"thread 'main' panicked at src/a.rs:4:5\"",
    "srv.service: Main process exited, code=exited, status=143/n/a",
    "srv.service: Main process exited, code=killed, status=15/TERM",
    "a.c:4:10: fatal error: b.h: No such file or directory",
    f"{_AT} DEBUG got signal 7 from the sensor",
    f"{_AT} INFO Aborted",
    f"{_AT} WARN peer 3 crashed with signal 11, taking over",
    "Segmentation fault handler installed",
    f"{_AT} INFO Child process [7] died",
    f"{_AT} FATAL the reload failed\n2026-03-01 13:00:00 INFO shutting down",
    f"{_AT} WARN worker 3 died, starting another",
    f"{_AT} INFO asked\nError: no such key\n{_WORK}",
    f"{_AT} INFO asked\nError: no such key\n    at get (/srv/a.js:4:5)",
    f"{_AT} INFO the hook said:\nError: no such key",
    f"{_AT} ERROR the hook failed\nError: no such key",
    f"Error: no such key\n    at get (/srv/hook.js:4:5)\n\nNode.js v20.1.0\n{_WORK}",
    f"{_AT} WARN page 7: corrupted size, skipped",
    '  File "<frozen runpy>", line 198, in _run_module_as_main\nKeyboardInterrupt',
    '{"level":"error","msg":"recovered","stack":"panic: no\\nand so on"}',
    f"thread 'worker-1' (7) panicked at src/a.rs:4:5:\nno\n{_WORK}",
    "PHP Fatal error:  Uncaught Error: no such function",
    "==7==ERROR: LeakSanitizer: detected memory leaks",
    f"thread 'tokio-runtime-worker' panicked at src/a.rs:4:5:\nno\n{_WORK}",
    f"{_AT} WARN slow lock:\n./srv(lock+0x1f) [0x55aa1004a21f]\n./srv(main+0x2f) [0x55aa1004c21f]",
    "panic: no\ngoroutine 1 [running]:\nmain.f.func1()\n\ta.go:4\npanic({0x7})\n\tp.go:8",
)
