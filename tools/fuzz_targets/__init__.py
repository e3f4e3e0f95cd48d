"""One module for each parser that tools/fuzz.py feeds."""
