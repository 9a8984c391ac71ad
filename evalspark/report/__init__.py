"""The report object, its checks and its history."""
