"""The section .symbolize_index holds the frames at every code address, worked out in advance.

    ranges    asks DWARF and Go's table at each address where the answer can change
    writer    turns those answers and the symbols into the section's bytes
    section   adds those bytes to an ELF file
    reader    looks addresses up

`format` has what the writer and the reader share. docs/index.md describes it.
"""
