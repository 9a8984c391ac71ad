"""Buckets to tables, in NumPy and Arrow alone. Runs on the driver and on executors."""
