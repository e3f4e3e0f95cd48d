"""Go's own table of functions, lines and inlined calls, which `-ldflags='-s -w'` leaves in place.

    locate   the table and the runtime's moduledata in an ELF file
    table    the table's layout, for Go 1.18 and later
    lookup   the frames at given addresses

The formats are those of Go's runtime/symtab.go and runtime/symtabinl.go.
"""
