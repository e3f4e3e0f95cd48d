"""Finds a build's debug file and executable, on this machine or on a server.

Start at `locator.py`. `debug_file.py` checks every file, and `cache.py` keeps the downloads.
"""
