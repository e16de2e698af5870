"""The Field page and its panel."""
