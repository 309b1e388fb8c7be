"""The questions asked of each record. Its score is the highest that any judge gives."""
