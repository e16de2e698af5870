"""Find the artifacts of a thickness map, and fill them."""
