"""A binary report's stored settings as typed values, for the formulas and the scans."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalspark.binary_metrics.points import OperatingPoint, checked_points
from evalspark.core.profit import Profit, from_settings
from evalspark.settings.shared import OVERALL_TOLERANCE, SLICE_TOLERANCE

PERCENT_STEPS = tuple(step / 100 for step in range(1, 101))
RARE_SHARE = 0.02
TOP_DEPTHS = (0.001, 0.005, 0.01, 0.05, 0.1)
"""Where the groups of `top_lift` end, which a report has when positives are rare."""


@dataclass(frozen=True)
class Model:
    """How one model's scores are read.

    `probability` says that every score lies in [0, 1], which is known only after the scan.
    """

    direction: str = "higher"
    stated_threshold: float | None = None
    float32: bool = False
    probability: bool = True
    bands: tuple[float, ...] | None = None

    @property
    def sign(self) -> int:
        """Scores times this rank from the most positive down."""
        return 1 if self.direction == "higher" else -1

    @property
    def gives_probabilities(self) -> bool:
        return self.probability and self.sign > 0

    @property
    def threshold(self) -> float | None:
        if self.stated_threshold is None:
            return 0.5 if self.probability else None
        return self.stated_threshold

    def rounded(self, value: float) -> float:
        """A threshold or band edge as the score column would hold it."""
        with np.errstate(over="ignore"):
            return float(np.float32(value)) if self.float32 else value

    def cuts(self, bands: Sequence[float] | None) -> tuple[float, ...]:
        """The scores that start a new bucket, in order."""
        edge = self.rounded(0.5 if self.stated_threshold is None else self.stated_threshold)
        edge = edge if self.sign > 0 else math.nextafter(edge, math.inf)
        return tuple(sorted({edge, *map(self.rounded, self.bands or bands or ())}))


@dataclass(frozen=True)
class BinarySettings:
    models: tuple[Model, ...] = (Model(),)
    groups: int = 10
    depths: tuple[float, ...] | None = None
    bands: tuple[float, ...] | None = None
    profit: Profit | None = None
    max_fpr: float | None = None
    points: int | None = None
    tolerance: float | None = None
    # The amount columns that the buckets hold sums of, in order.
    amounts: tuple[str, ...] = ()
    at: tuple[OperatingPoint, ...] = ()
    value: str | None = None
    # Whether under RARE_SHARE of all rows are positive, which is known only after the scan.
    rare: bool = False

    def bands_of(self, model: Model) -> tuple[float, ...] | None:
        return model.bands or self.bands

    def cuts(self, model: int) -> tuple[float, ...]:
        return self.models[model].cuts(self.bands)

    @property
    def signs(self) -> list[int]:
        return [model.sign for model in self.models]

    @property
    def kinds(self) -> list[int]:
        """For each model, the first whose scores are read in the same way."""
        firsts: dict[Model, int] = {}
        return [firsts.setdefault(model, index) for index, model in enumerate(self.models)]

    @property
    def group_ends(self) -> tuple[float, ...]:
        if self.depths:
            return self.depths
        return tuple(group / self.groups for group in range(1, self.groups + 1))

    def points_for(self, overall: Any) -> np.ndarray:
        return np.where(overall, self.points or 1_000, self.points or 100)

    def tolerance_for(self, overall: Any) -> np.ndarray:
        return np.where(
            overall, self.tolerance or OVERALL_TOLERANCE, self.tolerance or SLICE_TOLERANCE
        )

    @classmethod
    def from_json(cls, data: Mapping[str, Any], names: Sequence[str]) -> "BinarySettings":
        shared = not isinstance(data["bands"], Mapping)

        def model(name: str) -> Model:
            edges = None if shared else data["bands"][name]
            return Model(**{f: data[f][name] for f in _MODEL_FIELDS}, bands=edges and tuple(edges))

        return cls(
            models=tuple(map(model, names)),
            groups=data["groups"],
            depths=data["depths"] and tuple(data["depths"]),
            bands=tuple(data["bands"]) if shared and data["bands"] else None,
            profit=data["profit"] and from_settings(data["profit"]),
            max_fpr=data["max_fpr"],
            points=data["points"],
            tolerance=data["tolerance"],
            amounts=tuple(data["amounts"]),
            at=checked_points(data["at"] or ()),
            value=data["value"],
            rare=data["rare"],
        )


_MODEL_FIELDS = ("direction", "stated_threshold", "float32", "probability")
