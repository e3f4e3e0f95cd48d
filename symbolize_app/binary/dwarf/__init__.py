"""Finds the functions, inlined calls and lines at given addresses, in DWARF 2 to 5.

Read it from the top down:

    reader        the files, and the workers that search them
    batches       which units hold the addresses, cut into pieces of work
    lookup        one batch, from addresses to frames
      functions   the function and the inlined calls at an address (entries, ranges)
      names       a function's name, through the entries that it refers to
      lines       the line at an address
      package     the split unit that a skeleton stands for, from a .dwp file
      discarded   which function is real, where the linker left the DWARF of dropped code
    strings       the text of names and paths, fetched last in one pass

Below those lie units, abbreviations, forms, encoding and sections. Two modules stand apart:
`checksums` gives the MD5 of source files, and `call_sites` lists the calls that a function makes.
"""
