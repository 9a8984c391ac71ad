"""The plain sentences that open a report, computed from its figures."""
