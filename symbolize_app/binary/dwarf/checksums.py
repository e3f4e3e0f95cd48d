from symbolize_app.binary.dwarf.lines import source_md5s

__all__ = ["source_md5s"]
