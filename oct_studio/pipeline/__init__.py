"""From files to results: a study's patients, the preparation of an exam, and the running of jobs."""
