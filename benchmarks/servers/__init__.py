"""Checks the findings on real servers, with incidents that clients cause from outside.

Each case starts fresh nodes of one program on loopback and gives them ordinary load. A client then
misbehaves on some of them, or on none, and their profiles and logs are taken. The case's truth
comes from what the client does and from the program's source, and never from a result of ours.

Read `plans.py` for the shapes of the cases, `server.py` for what describes a program, a module of
`programs/` for an example, and `take.py` for the run. `benchmarks.cases` scores the dumps.
"""
