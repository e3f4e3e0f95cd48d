"""Each place that a zstd decoder can come from, with the others hidden."""

import ctypes
import importlib
import random
import sys

import pytest

from symbolize_app.binary.compression import is_zstd
from symbolize_app.binary.elf import open_elf
from symbolize_app.binary.frames import Detail
from symbolize_app.util import inflate
from symbolize_app.util.inflate import find_decoder
from symbolize_app.util.streams import ChunkReader
from tests.support.dwarf import debug_file, expected, names_only, resolve
from tests.support.tools import missing

MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


@pytest.fixture
def hide(monkeypatch):
    def hide(*kinds):
        for kind in kinds:
            monkeypatch.setattr(inflate, kind, ("absent",))
        inflate.find_decoder.cache_clear()

    yield hide
    inflate.find_decoder.cache_clear()


@pytest.fixture(params=[MODULE, "libzstd"])
def decoder(request, hide):
    hide("_ZSTD_MODULES" if request.param == "libzstd" else "_ZSTD_LIBRARIES")
    if request.param == "libzstd" and not inflate.find_decoder("zstd"):
        missing("libzstd")
    assert find_decoder("zstd").name == request.param
    return inflate.find_decoder("zstd")


def test_a_debug_file(decoder):
    assert resolve(debug_file("zstd"), expected("gcc-5")).chains == expected("gcc-5")


@pytest.mark.parametrize(("block_size", "chunk_size"), [(1, 1000), (50, 7), (1 << 20, 1000)])
def test_several_frames_in_a_row(decoder, block_size, chunk_size):
    pieces = [bytes(3000), random.Random(1).randbytes(1000), b"", b"end" * 1000]
    stored = b"".join(map(importlib.import_module(MODULE).compress, pieces))
    blocks = [stored[at : at + block_size] for at in range(0, len(stored), block_size)]
    source = ChunkReader(blocks)
    chunks = [chunk for _ in pieces for chunk in decoder.inflate(source, chunk_size)]
    assert b"".join(chunks) == b"".join(pieces)
    assert max(map(len, chunks)) <= chunk_size


def test_damage(decoder):
    with pytest.raises(inflate.BadStream, match=r"zstd|unknown frame"):
        list(decoder.inflate(ChunkReader([b"not a zstd frame"]), 100))


def test_with_no_decoder_symbols_answer_and_the_loss_says_what_to_install(hide):
    hide("_ZSTD_MODULES", "_ZSTD_LIBRARIES")
    answer = resolve(debug_file("zstd"), expected("gcc-5"))
    assert find_decoder("zstd") is None
    assert (answer.chains, answer.detail) == (names_only(expected("gcc-5")), Detail.NAMES)
    assert "install zstd" in answer.loss


@pytest.mark.parametrize("name", ["zstd", "zlib", "zlib-gnu", "gcc-5"])
def test_is_zstd(name):
    with open_elf(debug_file(name)) as elf:
        assert is_zstd(elf) == (name == "zstd")


def test_macos_is_never_asked_for_a_library_that_a_dump_could_hold(hide, monkeypatch):
    asked = []

    def refuse(name):
        asked.append(name)
        raise OSError

    hide("_ZSTD_MODULES")
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(ctypes, "CDLL", refuse)
    assert find_decoder("zstd") is None
    assert {name[0] for name in asked} == {"/"}
