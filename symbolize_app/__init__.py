"""Names the addresses in a debug dump's profiles. These modules are internal: use the command."""

__version__ = "0.2.0"
