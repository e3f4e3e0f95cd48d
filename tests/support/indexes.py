"""Indexed copies of debug files, and copies whose index has been altered."""

from symbolize_app.binary.elf import INDEX_SECTION, open_elf
from symbolize_app.binary.index import format as index_format
from symbolize_app.binary.index.section import copy_with_index
from symbolize_app.symbolizer.indexing import make_index
from symbolize_app.util.progress import Progress
from tests.support import dwarf


def indexed(path, target, supplement=None):
    with open_elf(path) as elf:
        return with_index(path, target, make_index(elf, path, supplement, Progress()))


def with_index(path, target, index):
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_elf(path) as elf, target.open("wb") as output:
        copy_with_index(elf, index, output)
    return target


def index_of(path):
    return bytes(dwarf.section_bytes(path, INDEX_SECTION))


def altered(index, tables=(), **facts):
    """With sound checksums."""
    old_facts, old_tables = index_format.unpack(index)
    return index_format.pack(old_facts._replace(**facts), {**old_tables, **dict(tables)})


def code_addresses(path, margin=16):
    with open_elf(path) as elf:
        code = [each for each in elf.sections if each.is_code]
    start, end = min(s.elf_address for s in code), max(s.elf_address + s.size for s in code)
    return range(max(start - margin, 0), end + margin)
