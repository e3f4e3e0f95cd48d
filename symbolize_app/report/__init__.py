"""Views of a run: the terminal, the HTML report and the ticket."""
