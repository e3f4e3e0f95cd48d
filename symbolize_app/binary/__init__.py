"""Reads ELF files: headers, symbols, DWARF and Go's table. It uses no network and no tool."""
