"""The plugin's part of the window."""
