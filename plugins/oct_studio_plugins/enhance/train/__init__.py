"""Training of the Enhancer."""
