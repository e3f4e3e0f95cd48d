"""Why a profile is partly named, or does not count."""

from symbolize_app.report.wording.sentences import Sentences

SENTENCES: Sentences = {}
