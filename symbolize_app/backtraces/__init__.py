"""Backtraces in logs: finding them (`scan`), and naming their frames (`naming`)."""
