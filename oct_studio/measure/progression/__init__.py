"""Is an eye getting worse? From its scans and fields to one verdict, without a network. See docs/change.md."""
