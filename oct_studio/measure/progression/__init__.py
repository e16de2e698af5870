"""From an eye's scans and fields to one verdict, without a network. See docs/methods/progression.md."""
