"""The types of finding. `analysis/diagnosis.py` joins and ranks them."""
