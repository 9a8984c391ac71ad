"""Score buckets to the tables of a binary report."""
