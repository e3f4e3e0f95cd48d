"""Maps the DWARF standard's numbers to its names, such as `DW_AT_low_pc`, by pyelftools' tables.

A number is translated where it is read, so that all other code uses the standard's names.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from elftools.dwarf import enums

ADDRESS_SIZE = 8  # we read 64-bit ELF only


class Names(dict[int, str]):
    """Gives the name of each number in one table. A number without a name is spelled in hex."""

    def __init__(self, numbers: Mapping[str, Any]) -> None:
        super().__init__((number, name) for name, number in numbers.items())

    def __missing__(self, number: int) -> str:
        return hex(number)


UNIT_TYPES = Names(enums.ENUM_DW_UT)
TAGS = Names(enums.ENUM_DW_TAG)
ATTRIBUTES = Names(enums.ENUM_DW_AT)
FORMS = Names({**enums.ENUM_DW_FORM, "DW_FORM_LLVM_addrx_offset": 0x2001})
LANGUAGES = Names(enums.ENUM_DW_LANG)
RANGE_LIST_ENTRIES = Names(enums.ENUM_DW_RLE)
LINE_TABLE_CONTENTS = Names(enums.ENUM_DW_LNCT)
