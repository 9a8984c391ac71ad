"""Buckets of residuals and predictions to the tables of a regression report."""
