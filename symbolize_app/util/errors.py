"""The errors that reach the user. Each message names the cause and the next step."""


class SymbolizeError(Exception):
    """An expected failure: shown as one message, never as a traceback."""

    exit_code = 1


class UsageError(SymbolizeError):
    """The command line is wrong, or there is nothing to work on."""

    exit_code = 2
