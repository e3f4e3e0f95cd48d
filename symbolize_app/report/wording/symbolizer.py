"""Why an address has no name, or its name is in doubt."""

from symbolize_app.report.wording.sentences import Sentences

SENTENCES: Sentences = {}
