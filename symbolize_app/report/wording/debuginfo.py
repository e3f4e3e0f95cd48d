"""Why a debug file or an executable could not be had."""

from symbolize_app.report.wording.sentences import Sentences

SENTENCES: Sentences = {}
