"""ELF headers, symbol tables and DWARF. Knows nothing of the network, tools or the terminal."""
