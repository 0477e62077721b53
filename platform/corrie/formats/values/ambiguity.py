"""Text that parses as numbers or times, but may mean something else: 3.10, 52E104, 3:45.

A type is inferred only if it loses nothing. Each test here takes a column's distinct values.
"""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from corrie.formats.values.cells import all_match, first, matching
from corrie.host.wording import shown

# The words of a column's name that tell what its values are.
_VERSION = (
    r"\w*(?<!con)versi[oó]n\w*|ver|release|section|chapter|clause|kapitel|chapitre|\w*バージョン"
)
_AMOUNT = r"prices?|costs?|amount|fee|total|\w*preis|betrag|prix|montant|precio|\w*(価格|金額|単価)"
_DURATION = r"duration|length|elapsed|laps?|pace|split|runtime|playtime|\w*dauer|durée|duración"
_CLOCK = (
    r"start\w*|begin\w*|ends?|open\w*|clos\w+|depart\w*|arriv\w+|from|to|until|at|in|out|hour"
    r"|clock|sunrise|sunset|uhr|uhrzeit|von|bis|ende|abfahrt|ankunft|heure|début|fin|départ|hora"
    r"|\w*時刻|(開始|終了|出発|到着)\w*"
)


@dataclass(frozen=True)
class Ambiguity:
    """Why a column's type is in doubt, and whether that is enough to keep it as text."""

    reason: str
    keep_text: bool


def of_numbers(values: pa.Array, name: str, typed: bool, mark: str) -> Ambiguity | None:
    """`typed` says that the file has number cells, so that `3.10` was written as text."""
    if all_match(values, r"\d+(?:[eE]\d+)?"):
        # Programs write an exponent with a sign or after a point, and people write 1e6.
        code = first(matching(values, r"E|\d\de"))
        value = code or first(matching(values, "e"))
        return Ambiguity(f"{shown(value)} may be a code", bool(code)) if value else None
    padded = matching(values, rf"[{mark}]\d+0$")
    if not len(padded) or not all_match(values, rf"\d+(?:[{mark}]\d+)?"):
        return None  # Only a quantity has a sign, a currency or groups of digits.
    # No version is 3.05, and nearly any long column of amounts has such a value.
    versions = not len(matching(values, r"[.,]0\d")) and not _is_named(name, _AMOUNT)
    if twins := _twins(matching(values, "[.,]")):
        return Ambiguity(f"{' and '.join(map(shown, twins))} are the same number", versions)
    if versions and (typed or _is_named(name, _VERSION) or _counts_past_nine(values)):
        return Ambiguity(f"{shown(first(padded))} as a number loses its last zero", True)
    return None


def _counts_past_nine(values: pa.Array) -> bool:
    """Whether 3.10 stands beside the like of 3.9. Amounts would be 3.90, or else 3.1."""
    tenth, single = (
        {re.split("[.,]", value)[0] for value in matching(values, minor).to_pylist()}
        for minor in ("[.,]10$", "[.,][6-9]$")
    )
    return not tenth.isdisjoint(single)


def _twins(values: pa.Array) -> list[str]:
    """Two values that differ only in their last zeros, if there are any."""
    stems = pc.utf8_rtrim(values, "0")
    counts = stems.value_counts()
    stem = first(counts.field("values").filter(pc.greater(counts.field("counts"), 1)))
    return values.filter(pc.equal(stems, stem))[:2].to_pylist() if stem else []


def of_times(values: pa.Array, name: str) -> Ambiguity | None:
    """Hours and minutes are written as minutes and seconds are, and as ratios and verses."""
    if not all_match(values, r"\d\d?:\d\d"):
        return None
    if _is_named(name, _DURATION):
        return Ambiguity(f"{shown(first(values))} may be minutes and seconds", True)
    unpadded = first(matching(values, r"^\d:"))
    timetable = all_match(values, r"\d+:\d[05]") and len(matching(values, r"^(1[3-9]|2\d):"))
    if not unpadded or timetable or _is_named(name, _CLOCK):
        return None
    reason = f"{shown(unpadded)} may be minutes and seconds, not a time of day"
    return Ambiguity(reason, not _is_named(name, r"\w*time"))


def _is_named(name: str, pattern: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(re.fullmatch(pattern, word) for word in words)
