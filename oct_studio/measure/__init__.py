"""Numbers and maps derived from labels."""
