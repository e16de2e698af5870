"""A grading study: who grades what, its results, and how well its graders agree."""
