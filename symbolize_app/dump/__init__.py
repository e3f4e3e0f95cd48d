"""Finds a dump's profiles, logs and nodes, and packs or collects a dump."""
