"""Measuring and comparing what graders marked by a study's protocol."""
