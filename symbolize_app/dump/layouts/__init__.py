"""Says which node each of a dump's files belongs to, and what the dump is missing.

One general rule places the files of any tool. Read `names.py`, then `rule.py`, which asks
`signs.py` where the paths leave a question open, then `roles.py`. `tools.py` has what only one
dump tool knows. The folders above a dump say nothing about its nodes, so no path here has them.
"""
