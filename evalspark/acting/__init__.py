"""Calibrators and decisions: what a report has learned about a score, to apply to new rows."""
