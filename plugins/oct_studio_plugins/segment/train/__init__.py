"""Training and scoring of the segmentation models."""
