"""Holds the types of finding and their rules. `analysis/diagnosis.py` joins and ranks them."""
