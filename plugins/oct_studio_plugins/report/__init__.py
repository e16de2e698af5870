"""The glaucoma work-up on paper and on screen."""
