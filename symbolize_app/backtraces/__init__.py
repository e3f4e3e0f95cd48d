"""Crashes and backtraces in logs. Read the modules in this order:

- `entries` takes the wrapping off a line, and `cursor` finds the few lines that need it.
- `stacks` and `deaths` each hold one table, and know nothing of each other.
- `scan` joins a death with the stack of the thread at fault, which makes a crash.
- `naming` gives the frames their names.
"""
