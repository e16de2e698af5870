"""Thickness of the RNFL, the rim and the macula, from labels or maps."""
