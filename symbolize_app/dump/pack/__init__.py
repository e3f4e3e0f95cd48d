"""Builds the zipapp, and writes it into a dump."""
