"""The packed form of one kind's data, which `templates/report/js/data.js` unpacks.

It is base64 of zlib of: a JSON header, a zero byte, and the columns that the header lists as
[name, array type, length]. A column is stored as byte planes, the lowest first: the high bytes
of neighbouring numbers are alike, and so compress far better side by side.
"""

from __future__ import annotations

import base64
import json
import sys
import zlib
from array import array
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import TypeVar

Header = dict[str, object]
Columns = dict[str, Sequence[int]]

_LEVEL = 3  # the last of zlib's fast levels
_Item = TypeVar("_Item", bound=Hashable)


def pack(header: Mapping[str, object], columns: Mapping[str, Sequence[int]]) -> str:
    arrays = {name: _narrowest(values) for name, values in columns.items()}
    listing = [(name, column.typecode, len(column)) for name, column in arrays.items()]
    text = json.dumps({**header, "columns": listing}, separators=(",", ":"))
    parts = chain([text.encode("ascii"), b"\0"], *map(_planes, arrays.values()))
    deflater = zlib.compressobj(_LEVEL)
    return base64.b64encode(b"".join([*map(deflater.compress, parts), deflater.flush()])).decode()


def numbered(items: Iterable[_Item]) -> dict[_Item, int]:
    """Each distinct item's index, in the order in which they first occur."""
    return dict(zip(dict.fromkeys(items), count()))


def _narrowest(values: Sequence[int]) -> array[int] | array[float]:
    """Doubles hold the negative and the large, and are what JavaScript sums in any case."""
    for typecode in "BHI":
        try:
            return array(typecode, values)
        except OverflowError:
            continue
    return array("d", values)


def _planes(column: array[int] | array[float]) -> Iterator[bytes]:
    if sys.byteorder == "big":
        column.byteswap()
    raw = column.tobytes()
    return (raw[plane :: column.itemsize] for plane in range(column.itemsize))
