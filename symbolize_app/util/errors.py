"""Defines the errors that reach the user. Each message names the cause and the next step."""


class SymbolizeError(Exception):
    """The failure is an expected one, so it is shown as one message and never as a traceback."""

    exit_code = 1


class UsageError(SymbolizeError):
    """The command line is wrong, or there is nothing to work on."""

    exit_code = 2
