"""A reference of rows, and whether a column can be compared with the reference's."""

from collections.abc import Iterable
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from evalspark.core.arguments import spelled
from evalspark.core.errors import InputError, prefixed, unknown
from evalspark.core.expressions import MISSING, is_not_null, where
from evalspark.core.keys import Keys
from evalspark.driver import column_uses
from evalspark.engines.dataset import Dataset
from evalspark.engines.opening import open_dataset, reading_beside
from evalspark.inputs.features import NUMBERS, TEXT, Feature, features_in
from evalspark.inputs.rows import Rows
from evalspark.io.sources.cells import MAY_BE_TEXT
from evalspark.settings.setting import Options
from evalspark.tasks.drift.profile import Profile
from evalspark.tasks.drift.scans import Counted, Features, Scans
from evalspark.tasks.drift.settings import SETTINGS
from evalspark.tasks.drift.states import present_sums

_PREFIX = "In the reference: "


def reading_options(options: Options) -> tuple[str | None, str]:
    """The engine and the route of the reference's rows. A frame is read where it is."""
    return reading_beside(options["reference"], options["engine"], options["route"])


class ReferenceRows:
    """They need no time column, and stay open until `cleanup` ends."""

    def __init__(self, rows: Rows, current: Features, options: Options, cleanup: ExitStack) -> None:
        uses = column_uses(SETTINGS, {**options, "time": None})
        with prefixed(_PREFIX):
            opening = open_dataset(options["reference"], uses, *reading_options(options))
            # In a context of its own, so that the progress of all scans stays on the input's line.
            context, opened = copy_context(), ExitStack()
            cleanup.callback(context.run, opened.close)
            data: Dataset = context.run(opened.enter_context, opening)
            codes, are_stated = options["categorical"], options["columns_are_stated"]
            features, remarks = features_in(data, rows.models, codes, are_stated, "column")
            for name, feature in features.items():
                other = current.get(_spelling(name, current), feature)
                if _may_be_codes(feature, other.kind, data) and other.has_values(rows.data):
                    raise _digits_or_codes(feature)
            shared = {name: options[name] for name in ("weight", "by", "invalid")}
            shared |= {n: options[n] for n in ("frequency", "cluster") if _has(data, options[n])}
            if options["frequency"] is not None and "frequency" not in shared:
                remarks.append(
                    f"There is no column {rows.settings['frequency']!r}, so each row counts once."
                )
            before = Rows(data, rows.task, max_slices=rows.max_slices, **shared)
        before.models = list(features)
        self._features, self._remarks = features, remarks
        self.scans = Scans(before, options["max_slices"] == "auto", _PREFIX)

    def has(self, name: str) -> bool:
        return _spelling(name, self._features) in self._features

    def counted(self, names: Iterable[str]) -> Counted:
        spellings = (_spelling(name, self._features) for name in names)
        return self.scans.counted({name: self._features[name] for name in spellings})

    @property
    def keys(self) -> Keys:
        return self.scans.keys(self._features)

    @property
    def warnings(self) -> list[str]:
        return [_PREFIX + text for text in (*self.scans.rows.data.warnings, *self._remarks)]


def _spelling(name: str, features: Features) -> str:
    return name if name in features else spelled(name, list(features))


def _has(data: Dataset, columns: Any) -> bool:
    """Whether the input has the column, or all the columns, of an argument that may be None."""
    if columns is None:
        return False
    try:
        for column in columns if isinstance(columns, list | tuple) else [columns]:
            data.column(column, "input")
    except InputError:
        return False
    return True


def comparable(old: Profile | None, data: Dataset, name: str, feature: Feature) -> Feature:
    """The column, if it can be compared with the reference's. An empty one has no real type."""
    if old is None:
        return feature
    if (past := old.spelling(name)) not in old.columns:
        raise InputError(f"{_PREFIX}{unknown('column', name, old.columns)}")
    was = old.kinds[past]
    if (was == NUMBERS) == (feature.kind == NUMBERS) or not present_sums(old.columns[past]).any():
        return feature
    if feature.has_values(data):
        if _may_be_codes(feature, was, data):
            raise _digits_or_codes(feature)
        raise InputError(
            f"The column {name!r} holds {feature.kind}, but in the reference it holds {was}. Cast "
            "it, or compare it as categories by naming it in categorical= (--categorical) for "
            "both sides."
        )
    if was == NUMBERS:
        nothing = where(is_not_null(feature.column.value), MISSING, MISSING)  # it still is read
        return Feature(replace(feature.column, value=nothing), NUMBERS)
    return Feature(feature.column, TEXT)


def _may_be_codes(feature: Feature, other_kind: str, data: Dataset) -> bool:
    """CSV has no types, so a file whose codes happen to be all digits is read as numbers."""
    is_csv = (data.source or {}).get("format") == "csv"
    return is_csv and feature.kind == NUMBERS and other_kind == TEXT


def _digits_or_codes(feature: Feature) -> InputError:
    return InputError(
        f"The column {feature.column.name!r} holds numbers, but text on the other side. "
        f"{MAY_BE_TEXT}"
    )
