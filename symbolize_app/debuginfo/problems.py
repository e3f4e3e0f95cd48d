"""Why a debug file or an executable could not be had."""

from symbolize_app.util.problems import Code


class Fault(Code):
    SAID = "said"
