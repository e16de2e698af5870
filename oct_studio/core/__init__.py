"""Exams, labels and edits, free of files and toolkits."""
