"""Building the zipapp, and writing it into a dump."""
