"""The sentences of findings."""
