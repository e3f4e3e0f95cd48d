"""A display name made the slow way, by cutting down what a real demangler prints in full."""

import re

_OPERATOR = re.compile(r"\boperator(<=>|<<=|<<(?![\w(])|<=|<|>>=|>>|>=|>|->\*?|\(\))")
_LLVM_CLOSURE = re.compile(r"'(lambda|unnamed)(\d*)'")
_CPP_BRACKETS = re.compile(r"<[^<>()]*>|\([^()]*\)( const)?( &&?)?")
_RUST_NOISE = re.compile(r"\bfor<[^>]*> |(?<=&)'\w+ | \+ '\w+|(\.\w+)+$")


def masked(name):
    """With nothing left in it that looks like brackets and is not."""
    name = name.replace("(anonymous namespace)", "{anonymous}")
    return _OPERATOR.sub(lambda found: f"operator_{found[1].encode().hex()}", name)


def from_cpp(printed):
    """From `llvm-cxxfilt --no-params`. Compare it with a `masked` name."""
    name = re.sub(r"\[abi:\w+\]", "", masked(printed))
    name = _LLVM_CLOSURE.sub(_closure, name)
    cuts = 1
    while cuts:
        name, cuts = _CPP_BRACKETS.subn("", name)
    return re.sub(r"\bstd::(string|[io]+stream)\b", r"std::basic_\1", name)


def from_rust(printed):
    pieces = re.split(r"(::<(?!impl )|<|(?<!-)>)", _RUST_NOISE.sub("", printed))
    return _rust_path(iter(pieces))


def _closure(found):
    kind = "lambda" if found[1] == "lambda" else "unnamed type"
    return f"{{{kind}#{int(found[2] or -1) + 2}}}"


def _rust_path(pieces):
    kept = ""
    for piece in pieces:
        if piece == ">":
            break
        if piece not in ("<", "::<"):
            kept += piece
            continue
        inside = _rust_path(pieces)
        if kept.endswith(("core::ptr::drop_in_place", "core::ptr::drop_glue")):
            kept += f"<{inside}>"
        elif not re.match(r"[\w}]", kept[-1:]):
            is_inherent = re.match(r"\w+::", inside) and " as " not in re.sub("<.*>", "", inside)
            kept += inside if is_inherent else f"<{inside}>"
    return kept
