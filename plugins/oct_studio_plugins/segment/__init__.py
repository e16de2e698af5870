"""Label the tissues of a scan."""
