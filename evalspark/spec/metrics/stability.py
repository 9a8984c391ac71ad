"""The metrics of a stability report."""

from evalspark.spec.metrics.declaration import ROW_COUNTS, Metric

METRICS = (
    *ROW_COUNTS,
    Metric(
        "psi", "population stability index of the scores against the reference", 0, better="lower"
    ),
)
