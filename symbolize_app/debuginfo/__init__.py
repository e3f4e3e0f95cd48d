"""Getting debug info by build ID: the sources, the HTTP client and the cache."""
