"""Finds where a signal handler's frames end.

The kernel calls a handler from a trampoline in libc or the vDSO. The frame after that is no return
address but the very instruction that was interrupted.
"""

from __future__ import annotations

from dataclasses import replace

from symbolize_app.backtraces.trace import Cause, LoggedFrame, Trace, is_among_libraries
from symbolize_app.symbolizer.module import Module, is_system

_DEEPEST = 16
_NAMES = ("__restore_rt", "__kernel_rt_sigreturn")
# Without its own symbol, the trampoline gets that of an export just before it.
_NEIGHBOURS = ("", "killpg", "sigaction", "__sigaction", "funlockfile")
_ALIGNMENT = 16  # glibc's on x86-64
_WITHOUT_HANDLERS = ("go", "sanitizer", "markup")


def with_signal_frame(trace: Trace) -> Trace:
    frames = list(trace.frames)
    if trace.form in _WITHOUT_HANDLERS or (trace.death and trace.death.cause is Cause.PANIC):
        return trace
    has_pc = trace.form == "abseil" and frames[0].is_exact
    is_signal = bool(trace.death and trace.death.signal)
    for depth in range(has_pc, min(len(frames) - 1, _DEEPEST)):
        inner = frames[depth - 1] if depth > has_pc else None
        # Among frames with names alone, the trampoline is the first that has none.
        is_blank = is_signal and frames[depth] == LoggedFrame() and bool(inner and inner.name)
        if is_blank or _is_trampoline(frames[depth], inner, frames[depth + 1 :]):
            if has_pc:  # the interrupted frame came first, and the unwinder passed over it
                return replace(trace, frames=[frames[0], *frames[depth + 1 :]])
            # An unwinder that follows frame pointers, as Envoy's does, goes on with a caller.
            frames[depth] = frames[depth]._replace(is_exact=True)
            if trace.form != "envoy":
                frames[depth + 1] = frames[depth + 1]._replace(is_exact=True)
            return replace(trace, frames=frames, handler_frames=depth + 1)
    return trace


def _is_trampoline(frame: LoggedFrame, inner: LoggedFrame | None, outer: list[LoggedFrame]) -> bool:
    if frame.name in _NAMES or "vdso" in frame.path:
        return True
    if not _may_be_libc(frame) or frame.name not in _NEIGHBOURS or frame.address % _ALIGNMENT:
        return False
    # The frame that calls `main` or a thread's function may be aligned too, as on Ubuntu 22.04.
    if len(outer) <= 2 and all(map(_may_be_libc, outer[:-1])):
        return False
    # A handler is not libc's own code. Where the log names no files, one may be in a library.
    return not (inner and _may_be_libc(inner) and (inner.path or inner.is_elsewhere))


def _may_be_libc(frame: LoggedFrame) -> bool:
    if frame.path:
        return is_system(Module(frame.path, ""))
    return frame.is_elsewhere or is_among_libraries(frame.address)
