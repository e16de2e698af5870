"""The Change page and its panel."""
