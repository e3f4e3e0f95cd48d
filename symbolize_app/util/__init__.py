"""Small helpers that know nothing of profiles or binaries."""
