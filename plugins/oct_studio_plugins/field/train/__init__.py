"""Training and cohort studies. Nothing that predicts a field imports this."""
