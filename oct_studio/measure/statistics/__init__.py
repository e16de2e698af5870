"""Trends over time, and scores of predictions."""
