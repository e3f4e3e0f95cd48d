from symbolize_app.debuginfo.debug_file import accept, checksum

__all__ = ["accept", "checksum"]
