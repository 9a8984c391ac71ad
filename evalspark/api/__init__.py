"""The entry points: check, count, reduce, return a report."""
