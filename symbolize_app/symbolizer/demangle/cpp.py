"""Reads the qualified name of a C++ function, and steps over what is not shown.

`read` knows the common forms of the Itanium mangling. It gives up on the rest, such as expressions,
thunks and conversion operators, which `read_any` reads many times more slowly.
"""

from __future__ import annotations

import re
from typing import Any

_OPERATORS = {
    "nw": " new", "na": " new[]", "dl": " delete", "da": " delete[]", "ps": "+", "ng": "-",
    "ad": "&", "de": "*", "co": "~", "pl": "+", "mi": "-", "ml": "*", "dv": "/", "rm": "%",
    "an": "&", "or": "|", "eo": "^", "aS": "=", "pL": "+=", "mI": "-=", "mL": "*=", "dV": "/=",
    "rM": "%=", "aN": "&=", "oR": "|=", "eO": "^=", "ls": "<<", "rs": ">>", "lS": "<<=",
    "rS": ">>=", "eq": "==", "ne": "!=", "lt": "<", "gt": ">", "le": "<=", "ge": ">=",
    "ss": "<=>", "nt": "!", "aa": "&&", "oo": "||", "pp": "++", "mm": "--", "cm": ",",
    "pm": "->*", "pt": "->", "cl": "()", "ix": "[]",
}  # fmt: skip
_STANDARD = {
    "St": "std", "Sa": "std::allocator", "Sb": "std::basic_string", "Ss": "std::basic_string",
    "Si": "std::basic_istream", "So": "std::basic_ostream", "Sd": "std::basic_iostream",
}  # fmt: skip
_LENGTH = re.compile(r"[LB]?([1-9][0-9]{0,5})")
_QUALIFIERS = re.compile(r"Nr?V?K?[RO]?")
_REFERENCE = re.compile(r"S[0-9A-Z]*_|T[0-9]*_")
_CLOSURE_NUMBER = re.compile(r"([0-9]{0,9})_")
_DISCRIMINATOR = re.compile(r"(?:_[0-9]|__[0-9]+_)?")
_LITERAL_VALUE = re.compile(r"n?[0-9]+E")
# Steps over what holds no name and opens no list (built-in types, qualifiers, pack expansions,
# references to earlier parts, array bounds, plain literals), to a name's length or another tag.
_NEXT_IN_LIST = re.compile(
    r"(?:S[0-9A-Z]*_|[a-tv-zKPROVMB]|S[tabsiod]|T[0-9]*_|D[pnacisuo]|A[0-9]*_|Ut[0-9]*_"
    r"|LP?[a-tv-z]n?[0-9a-f]+E|LS[0-9A-Z]*_n?[0-9]+E|LDn0?E)*(?:([1-9][0-9]{0,5})|(.))",
    re.DOTALL,
)
_MOST_PARTS = 64  # two characters, a constructor, can repeat a long part
_NOT_SPELLED = "\0"  # a reference to an earlier part, which only a full parse can follow
# What the `demangle` package has already put into one piece of text.
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_CLOSURE = re.compile(r"'(lambda|unnamed)(\d{0,9})'")
_ABBREVIATION = re.compile(r"std::(?:basic_)?(string|istream|ostream|iostream)(?:<.*)?")
_LONGEST_PARSED = 8192  # that package's time can grow with the square of the length


def read(linkage_name: str) -> str:
    """Demangles a common C++ name to its qualified name: `_ZN1a1fEi` gives `a::f`.

    Gives up on rarer forms with `ValueError`, `LookupError` or `RecursionError`.
    """
    if not linkage_name.isascii():
        raise ValueError("lengths count bytes, not characters")
    # With a NUL at the end, there is always a next character to look at.
    spelled = _Reader(linkage_name + "\0").name(is_last=True)
    if _NOT_SPELLED in spelled:
        raise ValueError("the name refers to an earlier part")
    return spelled


def read_any(linkage_name: str) -> str:
    """Demangles any C++ name to `a::f` form, slowly. Raises `ValueError` or `RecursionError`."""
    import demangle  # late, since it takes a tenth of a second and most runs do not need it

    limits = demangle.Limits(max_input=_LONGEST_PARSED)
    try:
        return _spell(demangle.parse(linkage_name, language="itanium", limits=limits))
    except demangle.DemanglingError as error:
        raise ValueError("not a C++ name") from error


def _spell(node: Any) -> str:
    if node.kind == "qualified":
        *scopes, last = map(_spell, node.parts)
        if scopes and last in ("", "~"):  # LLVM's style leaves a closure's constructor nameless
            last += scopes[-1].rpartition("::")[2]
        return "::".join((*scopes, last))
    if node.kind == "template":
        return _spell(node.base)
    if node.kind == "function" and node.name is not None:
        return _spell(node.name)
    if node.kind == "decorated":
        return _spell(node.inner)
    if node.kind == "special":
        return f"{node.label}{_spell(node.inner)}"
    text = _ABI_TAG.sub("", node.spell())
    if closure := _CLOSURE.match(text):
        return _closure_name(closure[1] == "lambda", closure[2])
    abbreviation = _ABBREVIATION.fullmatch(text)
    return f"std::basic_{abbreviation[1]}" if abbreviation else text


def _closure_name(is_lambda: bool, digits: str) -> str:
    """Numbers a closure from 1, as gcc does. The mangling has no digits for the first, then 0."""
    return f"{{{'lambda' if is_lambda else 'unnamed type'}#{int(digits or -1) + 2}}}"


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, len("_Z")

    def name(self, is_last: bool = False) -> str:
        """Demangles the next name. With `is_last`, trailing template arguments are left unread."""
        text = self._text
        tag = text[self._at]
        if tag == "N":
            return self._nested_name()
        if tag == "Z":
            return self._local_name(is_last)
        scope = ""
        if text.startswith("St", self._at):
            scope = "std::"
            self._at += 2
        spelled = scope + self._part("")
        self._skip_abi_tags()
        if text[self._at] == "I" and not is_last:
            self._skip_list()
        return spelled

    def _nested_name(self) -> str:
        self._take(_QUALIFIERS)
        text, parts = self._text, [""]
        while (tag := text[self._at]) != "E" and len(parts) < _MOST_PARTS:
            if tag == "I":
                self._skip_list()
            elif tag == "B":
                self._skip_abi_tags()
            else:
                parts.append(self._part(parts[-1]))
        self._at += 1
        if not 1 < len(parts) < _MOST_PARTS:
            raise ValueError("an empty or absurd name")
        return "::".join(parts[1:])

    def _local_name(self, is_last: bool) -> str:
        self._at += 1
        function = self.name()
        self._skip_list(opening=0)
        entity = self.name(is_last)
        self._take(_DISCRIMINATOR)
        return f"{function}::{entity}"

    def _part(self, scope: str) -> str:
        text, at = self._text, self._at
        if text[at] in "123456789L":
            name = self._source_name()
            return "(anonymous namespace)" if name.startswith("_GLOBAL__N") else name
        code = text[at : at + 2]
        if code[0] in "ST" and code not in _STANDARD:
            self._take(_REFERENCE)
            return _NOT_SPELLED
        self._at += 2
        if code in _STANDARD:
            return _STANDARD[code]
        if code in ("Ul", "Ut"):
            if code == "Ul":
                self._skip_list(opening=0)
            return _closure_name(code == "Ul", self._take(_CLOSURE_NUMBER)[1])
        if code in ("C1", "C2", "C3", "C4", "C5", "D0", "D1", "D2", "D4", "D5"):
            owner = scope.rpartition("::")[2]
            is_class = owner.isidentifier() or owner.startswith("{")
            return "~" * (code[0] == "D") + owner if is_class else _NOT_SPELLED
        return "operator" + _OPERATORS[code]

    def _source_name(self) -> str:
        length = int(self._take(_LENGTH)[1])
        self._at += length
        if self._at > len(self._text):
            raise ValueError("the name is cut short")
        return self._text[self._at - length : self._at]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self._text, self._at)
        if match is None:
            raise ValueError("unexpected text")
        self._at = match.end()
        return match

    def _skip_abi_tags(self) -> None:
        while self._text[self._at] == "B":
            self._source_name()

    def _skip_list(self, opening: int = 1) -> None:
        """Skips `opening` characters, then a list of types or template arguments and its end, E."""
        text, at, depth = self._text, self._at + opening, 1
        while depth:
            step = _NEXT_IN_LIST.match(text, at)
            if step is None:
                raise ValueError("the name is cut short")
            length, tag = step.groups()
            at = step.end()
            if length:
                at += int(length)
            elif tag == "E":
                depth -= 1
            elif tag in "INJF":
                depth += 1
            else:
                self._at = at - 1
                self._skip_rare_argument()
                at = self._at
        self._at = at

    def _skip_rare_argument(self) -> None:
        ahead = self._text[self._at : self._at + 3]
        if ahead[0] == "Z":
            self._local_name(is_last=False)
        elif ahead[:2] == "Ul":
            self._part("")
        elif ahead == "Xad":  # the address of a function or an object
            self._skip_list(opening=3)
        elif ahead == "L_Z":
            self._at += 3
            self.name()
            self._skip_list(opening=0)
        elif ahead[0] == "L":  # an enum's value
            self._at += 1
            self.name()
            self._take(_LITERAL_VALUE)
        else:
            raise ValueError("an uncommon type")
