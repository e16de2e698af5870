"""Find where an eye is getting worse, from a series of its exams."""
