"""Why a debug file or an executable could not be had."""

from symbolize_app.debuginfo.problems import Fault
from symbolize_app.report.wording.sentences import Sentences

SENTENCES: Sentences = {Fault.SAID: ("no better debug file was found", "{quote}")}
