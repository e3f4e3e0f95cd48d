"""Questions about all nodes at once: which profiles count, merge, top, diff, goroutines."""
