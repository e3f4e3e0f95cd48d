"""The section .symbolize_index: the frames at every code address, worked out in advance.

    boundaries   the addresses at which the DWARF reader's answer can change
    ranges       its answers there, as ranges of addresses
    go           the same from Go's table
    code         where calls end, and where PLT stubs lead
    writer       from those and the symbol table to the section's bytes
    section      adds these to an ELF file
    reader       looks addresses up

`format` has what the writer and the reader share. docs/index.md describes it.
"""
