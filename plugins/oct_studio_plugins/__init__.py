"""The plugins that ship with OCT Studio."""
