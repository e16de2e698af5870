"""Matplotlib drawings, written once for the window and for paper."""
