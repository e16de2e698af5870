"""The Work-up and Report pages, and the panel that saves a report."""
