"""Finds crashes and backtraces in logs. Read the modules in this order:

- `entries` strips a line's prefixes, and `cursor` skips to the few lines that are worth reading.
- `stacks` recognizes frames, and `deaths` recognizes the lines that say that a process died.
- `scan` joins a death with the stack of the thread at fault, which makes a crash.
- `naming` gives the frames their names.
"""
