"""Rows to buckets, and the transfers between Spark and Arrow. DataFrame API only."""
