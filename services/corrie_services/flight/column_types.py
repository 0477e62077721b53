"""SQL's types as Flight SQL's clients know them: by name, by JDBC code, and in Arrow."""

import re

import pyarrow as pa

from corrie.sql.planner import Shape

TYPES: dict[str, tuple[int, pa.DataType]] = {
    "BOOLEAN": (-7, pa.bool_()),
    "TINYINT": (-6, pa.int8()),
    "BIGINT": (-5, pa.int64()),
    "BLOB": (-3, pa.binary()),
    "DECIMAL": (3, pa.decimal128(18, 3)),
    "INTEGER": (4, pa.int32()),
    "SMALLINT": (5, pa.int16()),
    "FLOAT": (7, pa.float32()),
    "DOUBLE": (8, pa.float64()),
    "VARCHAR": (12, pa.string()),
    "DATE": (91, pa.date32()),
    "TIME": (92, pa.time64("us")),
    "TIMESTAMP": (93, pa.timestamp("us")),
    "TIMESTAMP WITH TIME ZONE": (93, pa.timestamp("us", "UTC")),
}


def in_arrow(type: str) -> pa.DataType:
    """The type in which a parameter is asked for. Any other is text, which SQL casts."""
    if decimal := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", type):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    return TYPES.get("BIGINT" if type == "HUGEINT" else type, TYPES["VARCHAR"])[1]


def annotated(shape: Shape) -> pa.Schema:
    """The schema, with what tools show of each column."""
    fields = []
    for field, type in zip(shape.schema, shape.types, strict=True):
        facts = {"TYPE_NAME": type}
        if pa.types.is_decimal(field.type):
            facts |= {"PRECISION": str(field.type.precision), "SCALE": str(field.type.scale)}
        fields.append(field.with_metadata({f"ARROW:FLIGHT:SQL:{k}": v for k, v in facts.items()}))
    return pa.schema(fields)
