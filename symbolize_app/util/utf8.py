"""Between bytes and text. Invalid UTF-8, which real profiles hold, is kept as surrogates."""


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
