import re
from pathlib import Path

from symbolize_app.binary.dwarf import constants


def test_every_name_that_the_reader_uses_is_one_that_a_number_gets():
    """A misspelt name, or one that pyelftools has renamed, would silently match nothing."""
    tables = [table for table in vars(constants).values() if isinstance(table, constants.Names)]
    known = {name for table in tables for name in table.values()}
    sources = Path(constants.__file__).parents[2].rglob("*.py")
    used = {name for path in sources for name in re.findall(r'"(DW_\w+)"', path.read_text("utf-8"))}
    assert used
    assert used <= known
