"""Visual fields: measured ones, and those predicted from the RNFL (Shi et al. 2023)."""
