"""Engines turn the ELF addresses of one binary into frames. `select` chooses among them."""
