"""Finds a build's debug file and executable, on this machine or on a server.

Start at `locator.py`. Every file passes `check.py`, and downloads are kept in `cache/`.
"""
