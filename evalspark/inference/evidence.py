"""What a verdict counted as independent, in words: "4,454 rows", "310 queries", "1,200 users"."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

UNIT_METRICS = ("clusters", "queries", "rows")
"""The metrics that count a slice's independent units. The first that a report has is the one."""

# A column's name gives a noun only if it is one of these: `cust_id` must not give "custs".
_REGULAR_NOUNS = (
    "account advertiser applicant application article author borrower buyer campaign card case "
    "claim client clinic conversation customer day device doctor document driver employee "
    "hospital household image item learner loan machine member merchant month order page "
    "participant patient player product prompt question region request school seller sensor "
    "session shop site speaker store student subject subscriber task team tenant transaction trip "
    "user vehicle video visit visitor week"
)
_PLURALS = {noun: f"{noun}s" for noun in _REGULAR_NOUNS.split()} | {
    "branch": "branches",
    "city": "cities",
    "company": "companies",
    "country": "countries",
    "family": "families",
    "person": "people",
    "policy": "policies",
    "query": "queries",
    "search": "searches",
    "series": "series",
}
_IDENTIFIER = re.compile(r"(.+?)(?:[_ ]?(?:id|uuid|key|number|no|code|hash|name))?")


def independent_units(settings: Mapping[str, Any], metrics: Iterable[Mapping[str, Any]]) -> str:
    """The phrase for one model and slice, from its rows of `metrics`. Empty if they count none."""
    by_name = {row["metric"]: row for row in metrics if row["value"] is not None}
    name = next((name for name in UNIT_METRICS if name in by_name), None)
    if name is None:
        return ""
    count, about = round(by_name[name]["value"]), ""
    if name == "clusters" and by_name[name]["error_bound"] is None:
        count, about = round(float(f"{count:.2g}")), "about "
    if name == "clusters":
        one, several = settings.get("cluster_nouns") or _cluster_nouns(
            settings.get("cluster") or ()
        )
    else:
        one, several = ("query", "queries") if name == "queries" else ("row", "rows")
    return f"{about}{count:,} {one if count == 1 else several}"


def _cluster_nouns(columns: Sequence[str]) -> tuple[str, str]:
    """The singular and the plural."""
    if len(columns) == 1:
        match = _IDENTIFIER.fullmatch(columns[0].lower())
        if match and match[1] in _PLURALS:
            return match[1], _PLURALS[match[1]]
    names = [name if name.isprintable() else repr(name) for name in columns]
    listed = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    by = f" by {listed}" if listed else ""
    return f"cluster{by}", f"clusters{by}"
