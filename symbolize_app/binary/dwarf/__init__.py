"""Finds the functions, inlined calls and lines at given addresses, in DWARF 2 to 5.

Read it from the top down:

    reader        the files, the workers that search them, and the strings, fetched last
    batches       which units hold the addresses, and the frames in one batch of those
      functions   the function and the inlined calls at an address (entries, ranges)
      names       a function's name, through the entries that it refers to
      lines       the line at an address
      package     the split unit that a skeleton stands for, from a .dwp file
      discarded   which function is real, where the linker left the DWARF of dropped code

Below those lie units, abbreviations, forms, encoding and sections.
`call_sites` lists the calls that a function makes, and `supplement` reads the link to a dwz file.
"""
