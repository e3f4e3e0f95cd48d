"""Rust's v0 mangling, read in one pass without spelling out generic arguments.

Spelling them is what makes a general demangler slow: back-references multiply their length.
"""

from __future__ import annotations

import re
from functools import lru_cache

from symbolize_app.symbolizer.demangle.cursor import PREFIX_LENGTH, Cursor

_BASIC_TYPES = {
    "a": "i8", "b": "bool", "c": "char", "d": "f64", "e": "str", "f": "f32", "h": "u8",
    "i": "isize", "j": "usize", "l": "i32", "m": "u32", "n": "i128", "o": "u128", "p": "_",
    "s": "i16", "t": "u16", "u": "()", "v": "...", "x": "i64", "y": "u64", "z": "!",
}  # fmt: skip
_POINTERS = {"R": "&", "Q": "&mut ", "P": "*const ", "O": "*mut "}
_NAMESPACES = {"C": "closure", "S": "shim"}
_BASE_62 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_DIGITS = {digit: value for value, digit in enumerate(_BASE_62)}
_IDENTIFIER = re.compile(r"(?:s([0-9a-zA-Z]{0,20}_))?(u?)(0|[1-9][0-9]{0,5})_?")
_SCALAR = re.compile(r"[a-z]n?([0-9a-f]*)_")
_LONGEST_NUMBER = 21
_LONGEST_TYPE = 1000
_LONGEST_PATH = 4000

DROP_GLUE = ("core::ptr::drop_in_place", "core::ptr::drop_glue")
"""The compiler writes these anew for each type, so the type is part of the name."""


def read(linkage_name: str) -> str:
    """Raises `ValueError`, `LookupError` or `RecursionError` for a name that is not v0."""
    return _Reader(linkage_name).path(is_last=True)


class _Reader(Cursor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._spelled: dict[int, str] = {}  # by where each began, for back-references

    def path(self, is_last: bool = False) -> str:
        """With `is_last`, stops reading as soon as the spelling is known."""
        start = self._at
        tag = self._text[start]
        self._at = start + 1
        if tag == "N":
            return self._nested(start)
        if tag == "B":
            spelled = self._back_reference()
        elif tag == "C":
            spelled = self._identifier()[1]
        elif tag == "I":
            spelled = self.path()
            if spelled in DROP_GLUE:
                spelled = f"{spelled}<{', '.join(self._types())}>"
            elif not is_last:
                self._types()
        else:
            spelled = self._impl(tag)
        if len(spelled) > _LONGEST_PATH:
            raise ValueError("the path is too long")
        self._spelled[start] = spelled
        return spelled

    def _nested(self, start: int) -> str:
        """`a::b::c` is an N and a namespace for c, the same for b, and then a, b and c."""
        text, known = self._text, self._spelled
        end = start + 2
        while text[end] == "N":
            end += 2
        self._at = end
        spelled = self.path()
        for at in range(end - 2, start - 1, -2):
            disambiguator, name = self._identifier()
            if (namespace := text[at + 1]) < "a":
                kind = _NAMESPACES.get(namespace, namespace)
                number = _base_62(disambiguator[:-1]) + 1 if disambiguator else 0
                spelled = f"{spelled}::{{{kind}{':' if name else ''}{name}#{number}}}"
            elif name:
                spelled = f"{spelled}::{name}"
            if len(spelled) > _LONGEST_PATH:
                raise ValueError("the path is too long")
            known[at] = spelled
        return spelled

    def _impl(self, tag: str) -> str:
        if tag not in "MXY":
            raise ValueError("not a path")
        if tag != "Y":  # where the impl block stands, which is not shown
            self._skip_number("s")
            self.path()
        implementer = self._type()
        if tag != "M":
            return f"<{implementer} as {self.path()}>"
        is_path = "::" in implementer and implementer.partition("::")[0].isidentifier()
        return implementer if is_path else f"<{implementer}>"

    def _types(self) -> list[str]:
        """Types or generic arguments, up to their closing E."""
        found = []
        while self._text[self._at] != "E":
            found.append(self._type())
        self._at += 1
        return found

    def _type(self) -> str:
        start = self._at
        tag = self._text[start]
        if tag in "NICMXY":
            return self.path()
        self._at = start + 1
        if tag == "B":
            spelled = self._back_reference()
        else:
            spelled = _BASIC_TYPES.get(tag) or self._compound_type(tag)
        self._spelled[start] = spelled = spelled if len(spelled) <= _LONGEST_TYPE else "_"
        return spelled

    def _compound_type(self, tag: str) -> str:
        if tag in _POINTERS:
            self._skip_number("L")
            return _POINTERS[tag] + self._type()
        if tag == "T":
            members = self._types()
            return f"({', '.join(members)}{',' if len(members) == 1 else ''})"
        if tag == "S":
            return f"[{self._type()}]"
        if tag == "A":
            return f"[{self._type()}; {self._constant()}]"
        if tag == "L":
            self._number()
            return "'_"
        if tag == "w":  # a #[splat] parameter
            return self._type()
        if tag == "W":  # a pattern type, as `u32 is 1..=9`; only its base is shown
            base = self._type()
            self._skip_pattern()
            return base
        return {"F": self._function_pointer, "D": self._trait_object, "K": self._constant}[tag]()

    def _skip_pattern(self) -> None:
        if self._accept("R"):
            self._constant()
            self._constant()
        elif self._accept("O"):
            while not self._accept("E"):
                self._skip_pattern()
        elif not (self._accept("N") or self._accept("u")):  # `!null`, for which rustc 1.95 has u
            raise ValueError("not a pattern")

    def _function_pointer(self) -> str:
        self._skip_number("G")
        prefix = "unsafe " if self._accept("U") else ""
        if self._accept("K"):
            abi = "C" if self._accept("C") else self._identifier()[1].replace("_", "-")
            prefix += f'extern "{abi}" '
        parameters, result = ", ".join(self._types()), self._type()
        return f"{prefix}fn({parameters})" + ("" if result == "()" else f" -> {result}")

    def _trait_object(self) -> str:
        self._skip_number("G")
        traits = []
        while not self._accept("E"):
            traits.append(self.path())
            while self._accept("p"):  # an associated type, written among the generic arguments
                self._identifier()
                self._type()
        self._skip_number("L")
        return "dyn " + " + ".join(traits)

    def _constant(self) -> str:
        """Only an array's length is ever shown."""
        start, spelled = self._at, "_"
        if self._accept("B"):
            spelled = self._back_reference()
        elif self._accept("R") or self._accept("Q"):
            self._constant()
        elif self._accept("A") or self._accept("T"):
            self._fields("T")
        elif self._accept("V"):
            self.path()
            self._at += 1
            self._fields(self._text[self._at - 1])
        elif not self._accept("p"):
            digits = self._take(_SCALAR)[1]
            spelled = str(int(digits or "0", 16)) if len(digits) <= 16 else "_"
        self._spelled[start] = spelled
        return spelled

    def _fields(self, shape: str) -> None:
        """Of a constant: U has none, T has them by position, S by name."""
        while shape != "U" and not self._accept("E"):
            if shape == "S":
                self._identifier()
            self._constant()

    def _identifier(self) -> tuple[str | None, str]:
        """Its disambiguator, undecoded, and its name."""
        match = _IDENTIFIER.match(self._text, self._at)  # a third of the time is spent here
        if match is None:
            raise ValueError("not an identifier")
        disambiguator, is_punycode, length = match.groups()
        start = match.end()
        self._at = start + int(length)
        name = self._text[start : self._at]
        if self._at > len(self._text):
            raise ValueError("the name is cut short")
        if is_punycode:
            name = "-".join(name.rsplit("_", 1)).encode("ascii").decode("punycode")
            if not name.isprintable():  # half a surrogate pair could not even be written
                raise ValueError("no identifier has such a character")
        return disambiguator, name

    def _back_reference(self) -> str:
        return self._spelled[PREFIX_LENGTH + self._number()]

    def _number(self) -> int:
        start = self._at
        self._at = self._text.index("_", start, start + _LONGEST_NUMBER) + 1
        return _base_62(self._text[start : self._at - 1])

    def _skip_number(self, tag: str) -> None:
        if self._text[self._at] == tag:
            self._at += 1
            self._number()

    def _accept(self, tag: str) -> bool:
        found = self._text[self._at] == tag
        self._at += found
        return found


@lru_cache(maxsize=1 << 12)
def _base_62(digits: str) -> int:
    """No digits mean 0, so the others mean one more than they say."""
    value = 0
    for digit in digits:
        value = value * 62 + _DIGITS[digit]
    return value + 1 if digits else 0
