"""Holds small helpers that know nothing of profiles or binaries."""
