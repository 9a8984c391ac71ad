"""Splits, cross-validation, least squares and feature selection."""
