"""Reads profiles into the sample table, and writes them. It uses no network, tool or terminal."""
