"""Shows a run on the terminal, as JSON, as an HTML page and as a ticket.

`wording` puts numbers and findings into words, and `overview` builds the cards and tables from
them. The packages `text`, `json`, `html` and `ticket` lay those out.
"""
