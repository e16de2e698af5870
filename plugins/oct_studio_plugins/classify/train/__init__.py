"""Training and evaluation. Nothing here is needed to classify an eye."""
