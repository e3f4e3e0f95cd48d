from symbolize_app.profile.formats.problems import (
    DamagedProfile,
    FormatError,
    Truncated,
    check_count,
    check_size,
)

__all__ = ["DamagedProfile", "FormatError", "Truncated", "check_count", "check_size"]
