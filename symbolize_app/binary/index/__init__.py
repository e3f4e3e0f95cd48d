"""The section .symbolize_index: the frames at every code address, worked out in advance.

    ranges    asks the DWARF reader at each address where its answer can change
    writer    turns those answers, Go's table and the symbols into the section's bytes
    section   adds those bytes to an ELF file
    reader    looks addresses up

`format` has what the writer and the reader share. docs/index.md describes it.
"""
