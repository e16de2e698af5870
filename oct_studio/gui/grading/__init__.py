"""A grading study in the window: its queue, labels, form, sign-off, protocol and results."""
