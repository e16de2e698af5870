"""Training of the auto-encoder and the healthy reference."""
