"""The ways in which a source fails, sorted by what to do next.

A message is one clause for the run record: it names the server, and no credential or local path.
"""

from __future__ import annotations

from symbolize_app.util.errors import SymbolizeError


class Fault(SymbolizeError):
    """This source gives nothing for now. The next one is asked."""


class Declined(Fault):
    """The server will not give this file, but may give the other one of the same build."""


class NotFound(Declined):
    """The one fault that is remembered. Its message is the server's label alone."""


class Transient(Fault):
    """Worth another try, after `retry_after` seconds if the server says so."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unreachable(Fault):
    """The server is not asked again in this run."""


class Changed(Fault):
    """A part came from another version of the file than the parts before it."""


class Cancelled(SymbolizeError):
    """The run is over."""


def cut(label: str) -> Transient:
    return Transient(f"the connection to {label} keeps being cut; run again to go on")


def stalled(label: str, seconds: float | None) -> Unreachable:
    waited = f" for {seconds:g} s" if seconds else ""
    return Unreachable(
        f"{label} sent nothing{waited}; check the network and run again, "
        "or raise $DEBUGINFOD_TIMEOUT"
    )


def changed(label: str) -> Changed:
    return Changed(f"the file on {label} changed during the download; run again")


def wrong_file(label: str, what: str) -> Declined:
    return Declined(f"{label} sent the wrong file ({what}); check the URL and any proxy or login")
