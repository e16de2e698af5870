"""OCT Studio. Programs start from `oct_studio.api`."""

__version__ = "0.4.0"
