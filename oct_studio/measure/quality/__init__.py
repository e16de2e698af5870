"""What guards every number: the plausibility check, the quality of a scan, and what was assumed."""
