"""Learn a study's boundary or region from a few marked B-scans, and propose it in the rest."""
