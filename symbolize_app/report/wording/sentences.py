"""The type of a table of sentences. `describe` says how they are filled in."""

from typing import Union

from symbolize_app.util.problems import Code

Sentences = dict[Code, Union[str, tuple[str, str]]]
