"""`corrie table export`, and CSV without the guard against formulas."""

import csv
import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

TEXTS = ["+33612345678", "=1+1", ' -a,"b"\r\n', "", None]


def test_each_format_holds_the_exact_values(lake, cli, tmp_path):
    count = len(TEXTS)
    main = lake.branch("main")
    columns = {
        "=text": TEXTS,
        "big": [2**63 - 1] * count,
        "real": [0.1 + 0.2] * count,
        "price": pa.array([Decimal("-0.10")] * count, pa.decimal128(30, 2)),
        "at": [datetime(2026, 1, 2, 3, 4, 5, 6, UTC)] * count,
        "id": pa.array([uuid.UUID(int=1).bytes] * count, pa.uuid()),
        "inner": [{"ids": [2**53 + 1]}] * count,
    }
    main.import_table("t", columns)
    for name in ("t.parquet", "t.csv", "t.jsonl"):
        assert cli("table", "export", "t", tmp_path / name, "--json").json["rows"] == count

    assert pq.read_table(tmp_path / "t.parquet").equals(main.table("t").to_arrow())
    lines = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert [line.pop("=text") for line in lines] == TEXTS
    assert lines[0] == {
        "big": 2**63 - 1,
        "real": 0.1 + 0.2,
        "price": "-0.10",
        "at": "2026-01-02T03:04:05.000006+00:00",
        "id": str(uuid.UUID(int=1)),
        "inner": {"ids": [2**53 + 1]},
    }
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["=text"] for row in rows] == [text or "" for text in TEXTS]
    assert (int(rows[0]["big"]), float(rows[0]["real"])) == (2**63 - 1, 0.1 + 0.2)

    exact = cli("sql", "from t", "--format", "csv", "--exact").stdout_bytes
    assert exact == (tmp_path / "t.csv").read_bytes()
    assert "'+33612345678" in cli("sql", "from t", "--format", "csv").stdout


def test_a_refused_export_leaves_no_file(lake, cli, tmp_path):
    lake.branch("main").import_table("t", {"n": [1]})
    (tmp_path / "folder.csv").mkdir()
    for name, cause in (
        ("t.xls", ".parquet"),
        ("no/t.csv", "No such"),
        ("folder.csv", "directory"),
    ):
        assert cause in cli("table", "export", "t", tmp_path / name, exit_code=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]
