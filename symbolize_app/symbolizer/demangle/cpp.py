"""Reads the qualified name of a C++ function, and steps over what is not shown.

`read` knows the common forms of the Itanium mangling. It gives up on the rest, such as expressions,
thunks and conversion operators, which `read_any` reads many times more slowly.
"""

from __future__ import annotations

import re
from typing import Any

from symbolize_app.symbolizer.demangle.reader import Reader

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
_LENGTH = re.compile(r"[1-9][0-9]{0,5}")
_QUALIFIERS = re.compile(r"r?V?K?[RO]?")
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
    spelled = _CppReader(linkage_name).name(is_last=True)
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


class _CppReader(Reader):
    def name(self, is_last: bool = False) -> str:
        """Demangles the next name. With `is_last`, trailing template arguments are left unread."""
        if self._accept("N"):
            return self._nested_name()
        if self._accept("Z"):
            return self._local_name(is_last)
        scope = "std::" if self._accept("St") else ""
        spelled = scope + self._part("")
        while self._accept("B"):  # an ABI tag
            self._source_name()
        if not is_last and self._accept("I"):
            self._skip_list()
        return spelled

    def _nested_name(self) -> str:
        self._take(_QUALIFIERS)
        parts = [""]
        while len(parts) < _MOST_PARTS and not self._accept("E"):
            if self._accept("I"):
                self._skip_list()
            elif self._accept("B"):
                self._source_name()
            else:
                parts.append(self._part(parts[-1]))
        if not 1 < len(parts) < _MOST_PARTS:
            raise ValueError("an empty or absurd name")
        return "::".join(parts[1:])

    def _local_name(self, is_last: bool) -> str:
        function = self.name()
        self._skip_list()
        entity = self.name(is_last)
        self._take(_DISCRIMINATOR)
        return f"{function}::{entity}"

    def _part(self, scope: str) -> str:
        if self._accept("L") or self._text[self._at].isdigit():  # L marks internal linkage
            name = self._source_name()
            return "(anonymous namespace)" if name.startswith("_GLOBAL__N") else name
        code = self._text[self._at : self._at + 2]
        if code[0] in "ST" and code not in _STANDARD:
            self._take(_REFERENCE)
            return _NOT_SPELLED
        self._at += 2
        if code in _STANDARD:
            return _STANDARD[code]
        if code in ("Ul", "Ut"):
            if code == "Ul":
                self._skip_list()
            return _closure_name(code == "Ul", self._take(_CLOSURE_NUMBER)[1])
        if code in ("C1", "C2", "C3", "C4", "C5", "D0", "D1", "D2", "D4", "D5"):
            owner = scope.rpartition("::")[2]
            is_class = owner.isidentifier() or owner.startswith("{")
            return "~" * (code[0] == "D") + owner if is_class else _NOT_SPELLED
        return "operator" + _OPERATORS[code]

    def _source_name(self) -> str:
        return self._characters(int(self._take(_LENGTH)[0]))

    def _skip_list(self) -> None:
        """Skips a list of types or template arguments, and its end, E."""
        depth = 1
        while depth:
            length, tag = self._take(_NEXT_IN_LIST).groups()
            if length:
                self._at += int(length)
            elif tag == "E":
                depth -= 1
            elif tag in "INJF":
                depth += 1
            else:
                self._at -= 1
                self._skip_rare_argument()

    def _skip_rare_argument(self) -> None:
        if self._accept("Z"):
            self._local_name(is_last=False)
        elif self._text.startswith("Ul", self._at):
            self._part("")
        elif self._accept("Xad"):  # the address of a function or an object
            self._skip_list()
        elif self._accept("L_Z"):
            self.name()
            self._skip_list()
        elif self._accept("L"):  # an enum's value
            self.name()
            self._take(_LITERAL_VALUE)
        else:
            raise ValueError("an uncommon type")
