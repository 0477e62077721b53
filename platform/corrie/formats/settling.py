"""Settles what a column's own values leave open: its decimal mark, its date order, or its type."""

from collections.abc import Sequence

import pyarrow as pa

from corrie.errors import InvalidInputError
from corrie.formats.inference import Column
from corrie.formats.values import ambiguity
from corrie.formats.values.dates import Dates, Times
from corrie.formats.values.numbers import Numbers
from corrie.host.wording import shown


def keep_meaning(columns: Sequence[Column]) -> str | None:
    """Make a column text, in all its files, where a type would lose something. Gives a warning."""
    inferred = [column for column in columns if column.target is None and column.evidence]
    if not inferred or any(column.filled and not column.evidence for column in columns):
        return None
    name, evidence = inferred[0].name, [column.evidence for column in inferred]
    late = pa.array([getattr(found, "exponent", None) for found in evidence], pa.string())
    values = pa.concat_arrays([*(c.distinct for c in inferred), late.drop_null()]).unique()
    if all(isinstance(found, Numbers) for found in evidence):
        pointed = all("." in found.readings for found in evidence if isinstance(found, Numbers))
        typed = any(column.part.typed for column in inferred)
        doubt, type_ = ambiguity.of_numbers(values, name, typed, "." if pointed else ","), "double"
    elif all(isinstance(found, Times) for found in evidence):
        doubt, type_ = ambiguity.of_times(values, name), "time"
    else:
        return None
    if doubt is None:
        return None
    outcome = f"It was read as {type_}. To keep it as text, pass --type {name}=string."
    if doubt.keep_text:
        outcome = f"It is kept as text. To convert it, pass --type {name}={type_}."
        for column in inferred:
            column.candidates = []
    return f"Column {name!r}: {doubt.reason}. {outcome}"


def settle(columns: Sequence[Column]) -> None:
    """Choose each column's decimal mark and date order, from its neighbours where need be."""
    proofs: dict[tuple[str, int | None], set[str]] = {}
    for column in columns:
        if proven := _proven(column):
            for scope in (id(column.part), None):
                proofs.setdefault((proven[0], scope), set()).add(proven[1])
    for column in columns:
        evidence, part = column.evidence, column.part
        if not isinstance(evidence, Numbers | Dates):
            continue
        own, everywhere = (proofs.get((evidence.noun, scope)) for scope in (id(part), None))
        hints = own or everywhere or set()
        if isinstance(evidence, Numbers):
            column.mark = _mark(column, evidence, hints)
            if column.mark == "," and (evidence.undecided or _proven(column)):
                part.detected["decimal mark"] = "','"
            if own and len(own) > 1 and _proven(column) == (evidence.noun, ","):
                part.warnings["marks"] = (
                    f"{part.name}: read commas in {column.name!r} as decimal marks, though other "
                    "columns have points. To keep one kind as text, pass --decimal."
                )
        else:
            column.order = _order(column, evidence, hints)
            if evidence.undecided or _proven(column):
                part.detected["dates"] = column.order


def _proven(column: Column) -> tuple[str, str] | None:
    evidence = column.evidence
    if isinstance(evidence, Dates) and len(evidence.orders) == 1 and evidence.ordered:
        return evidence.noun, evidence.orders[0]
    if isinstance(evidence, Numbers) and len(evidence.readings) == 1:
        [(mark, extent)] = evidence.readings.items()
        return (evidence.noun, mark) if extent.scale else None
    return None


def _order(column: Column, evidence: Dates, hints: set[str]) -> str:
    if not evidence.undecided:
        return evidence.orders[0]
    if len(hints) == 1:
        return next(iter(hints))
    where = column.part.where(column.undecided_at[evidence.noun], column.name)
    raise InvalidInputError(
        f"{where}: day and month cannot be told apart in {shown(evidence.undecided)}, nor by any "
        "other date. Pass --date-format day-first, month-first, or a pattern such as %d/%m/%Y."
    )


def _mark(column: Column, evidence: Numbers, hints: set[str]) -> str:
    if not evidence.undecided:
        return next(iter(evidence.readings))
    value, usual = evidence.undecided, column.part.usual_decimal
    if column.part.typed and "." in value:
        return "."  # That of a number cell, whatever the text cells have.
    mark = next(iter(hints)) if len(hints) == 1 else None
    if mark is None and "." in value:
        mark = None if usual == "," else "."
    elif mark is None:
        mark = usual
    where = column.part.where(column.undecided_at[evidence.noun], column.name)
    if mark is None:
        raise InvalidInputError(
            f"{where}: {shown(value)} may have decimals or thousands, and no other number tells. "
            "Pass --decimal . or --decimal , to say which is the decimal mark."
        )
    if mark != "." or "," in value:
        column.part.warnings["decimal"] = (
            f"{where}: read {shown(value)} as having "
            f"{'decimals' if mark in value else 'thousands'}. If not, pass --decimal."
        )
    return mark
