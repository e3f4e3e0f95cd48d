"""Taking profiles from running processes into a dump."""
