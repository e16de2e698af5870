"""Carry boundary corrections over to the B-scans between the corrected ones."""
