"""The cache on disk: downloaded files, notes about builds, and their upkeep."""

from symbolize_app.debuginfo.cache.folder import TRUSTED_SCOPE, Cache

__all__ = ["TRUSTED_SCOPE", "Cache"]
