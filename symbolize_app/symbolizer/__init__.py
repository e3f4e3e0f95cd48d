"""From the addresses of one binary to frames. Knows nothing of profiles."""
