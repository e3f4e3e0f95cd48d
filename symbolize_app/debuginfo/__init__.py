"""Finds a build's debug file and executable, on this machine or on a server.

Start at `locator.py`. It runs a `Search` for each build, on this machine and in `sources/`. Every
file passes `check.py`, and downloads are kept in `cache/`.
"""
