from symbolize_app.debuginfo.cache import Cache, CachedBuild, Removal

entries, prune, clear = Cache.entries, Cache.prune, Cache.clear
__all__ = ["CachedBuild", "Removal", "clear", "entries", "prune"]
