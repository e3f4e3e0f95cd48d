"""What is wrong with a dump's files, or missing from it."""

from symbolize_app.report.wording.sentences import Sentences

SENTENCES: Sentences = {}
