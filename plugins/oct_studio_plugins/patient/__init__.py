"""The patient overview: is each eye getting worse, in structure or function, and how fast?"""
