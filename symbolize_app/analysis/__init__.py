"""Questions about the sample table: which profiles count, top, diff, goroutines, findings."""
