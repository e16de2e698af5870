"""The page and the panel."""
