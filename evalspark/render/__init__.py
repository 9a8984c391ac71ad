"""Plots, the HTML page and terminal text."""
