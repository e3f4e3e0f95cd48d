"""Reads Rust's two manglings, v0 and legacy, and leaves out generic arguments.

Spelling those is what makes a general demangler slow: back-references multiply their length.
"""

from __future__ import annotations

import re
from functools import lru_cache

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
_PREFIX_LENGTH = 2  # of _R
# The compiler writes these anew for each type, so the type is part of the name.
_DROP_GLUE = ("core::ptr::drop_in_place", "core::ptr::drop_glue")

# A legacy name is an escaped path and a hash, in the form of a C++ nested name.
LEGACY = re.compile(r"_ZN([0-9].*?)17h[0-9a-f]{16}E(?:[.@].*)?")
_LENGTH = re.compile(r"[1-9][0-9]{0,5}")
_ESCAPE = re.compile(r"\$(?:u([0-9a-f]{1,6})|([A-Z]{1,2}))\$")
_PUNCTUATION = {
    "SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ",",
}  # fmt: skip
_ANGLES = re.compile(r"(<|(?<!-)>)")


def read_legacy(path: str) -> str:
    """Demangles a legacy path: `3foo3bar` is `foo::bar`. Raises `ValueError` or `LookupError`."""
    parts, at = [], 0
    while length := _LENGTH.match(path, at):
        at = length.end() + int(length[0])
        part = path[length.end() : at]
        parts.append(part[1:] if part.startswith("_$") else part)
    if at != len(path):
        raise ValueError("the lengths do not add up")
    spelled = "::".join(parts).replace("..", "::").replace(".$GT$", "-$GT$")
    return _without_generics(_ESCAPE.sub(_unescape, spelled)) if "$" in spelled else spelled


def _unescape(escape: re.Match[str]) -> str:
    character = chr(int(escape[1], 16)) if escape[1] else _PUNCTUATION[escape[2]]
    if not character.isprintable():
        raise ValueError("rustc escapes no such character")
    return character


def _without_generics(spelled: str) -> str:
    """Removes the angle brackets that follow a name. Others stay, as in `<T as U>::f`."""
    kept, depth = "", 0
    for piece in _ANGLES.split(spelled):
        if depth:
            depth += (piece == "<") - (piece == ">")
        elif piece == "<" and re.match(r"\w", kept[-1:]) and not kept.endswith(_DROP_GLUE):
            depth = 1
        else:
            kept += piece
    if depth:
        raise ValueError("an angle bracket is never closed")
    return kept


class V0Reader:
    """Demangles a Rust v0 name. Raises `ValueError`, `LookupError` or `RecursionError`."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, _PREFIX_LENGTH
        self._spelled: dict[int, str] = {}  # by where each began, for back-references

    def path(self, is_last: bool = False) -> str:
        """Demangles the next path. With `is_last`, trailing generic arguments are left unread."""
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
            if spelled in _DROP_GLUE:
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
        """Reads `a::b::c`, stored as an N and a namespace for c, the same for b, then a, b, c."""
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
        """Reads types or generic arguments, up to their closing E."""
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
        """Reads a constant. Only an array's length is ever shown."""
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
            if not (scalar := _SCALAR.match(self._text, self._at)):
                raise ValueError("not a constant")
            digits, self._at = scalar[1], scalar.end()
            spelled = str(int(digits or "0", 16)) if len(digits) <= 16 else "_"
        self._spelled[start] = spelled
        return spelled

    def _fields(self, shape: str) -> None:
        """Skips a constant's fields. U has none, T has them by position, and S by name."""
        while shape != "U" and not self._accept("E"):
            if shape == "S":
                self._identifier()
            self._constant()

    def _identifier(self) -> tuple[str | None, str]:
        """Returns an identifier's disambiguator, which is not decoded, and its name."""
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
        return self._spelled[_PREFIX_LENGTH + self._number()]

    def _number(self) -> int:
        start = self._at
        self._at = self._text.index("_", start, start + _LONGEST_NUMBER) + 1
        return _base_62(self._text[start : self._at - 1])

    def _skip_number(self, tag: str) -> None:
        if self._accept(tag):
            self._number()

    def _accept(self, tag: str) -> bool:
        found = self._text[self._at] == tag
        self._at += found
        return found


@lru_cache(maxsize=1 << 12)
def _base_62(digits: str) -> int:
    """Decodes a number. The empty string is 0, so any digits mean one more than they say."""
    value = 0
    for digit in digits:
        value = value * 62 + _DIGITS[digit]
    return value + 1 if digits else 0
