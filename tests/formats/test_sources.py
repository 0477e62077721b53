import gzip
from datetime import date
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from corrie.errors import InvalidInputError
from corrie.formats import ReadOptions
from corrie_services.cli.file_options import file_options


@pytest.fixture
def save(tmp_path):
    def save(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return save


def test_files_join_by_column_name_in_types_that_fit_them_all(load, save):
    save({"1.csv": "n,zip,v\n1,123,\n", "2.csv": "ZIP;n\n007;2,5\n", "3.jsonl": '{"n": 3, "v": 4}'})
    loaded = load(["[12].csv", Path("3.jsonl")])
    assert loaded.columns == {"n": [1, 2.5, 3], "zip": ["123", "007", None], "v": [None, None, 4]}
    assert "'zip' is in 1.csv, but is NULL for 1 file" in loaded.warnings


def test_one_file_settles_day_and_month_for_the_others_unless_files_disagree(load, refusal, save):
    save({"1.csv": "on\n01/02/2024\n", "2.csv": "on\n13/02/2024\n"})
    assert load("*.csv").columns["on"] == [date(2024, 2, 1), date(2024, 2, 13)]
    save({"3.csv": "on\n02/13/2024\n"})
    assert "1.csv line 2" in refusal("*.csv")


def test_a_folder_gives_its_tables_and_the_columns_in_its_names(load, save):
    save({"t/year=2023/a.csv": "n\n1\n", "t/year=2024/a.csv": "n\n2\n"})
    save({"t/_SUCCESS": "", "t/.a.csv.crc": "x", "t/README.md": "Hello"})
    assert load("t").columns == load("t/**/*.csv").columns == {"n": [1, 2], "year": [2023, 2024]}
    assert "README.md" in load("t").warnings


def test_a_name_with_brackets_is_not_a_glob(load, save):
    save({"sales [final].csv": "n\n1\n"})
    assert load("sales [final].csv").columns == {"n": [1]}


def test_a_source_with_no_files_is_refused(refusal, save):
    save({"delta/_delta_log/0.json": "{}", "delta/a.csv": "n\n1\n"})
    assert "There is no file gone.csv" in refusal("gone.csv")
    assert "No file matches *.tsv" in refusal("*.tsv")
    assert "only paths and s3://" in refusal("ftp://localhost/a.csv")
    assert "Delta or Iceberg" in refusal(".")


def test_the_command_line_has_a_flag_for_every_option():
    seen = []
    command = click.command()(file_options(lambda reading: seen.append(reading)))
    assert {option.name for option in command.params} == set(vars(ReadOptions()))
    for arguments in ("", "--no-header --skip-footer 0 --type a=b=decimal(4,2) --null x --null y"):
        CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert seen == [
        {},
        {"header": False, "skip_footer": 0, "types": {"a=b": "decimal(4,2)"}, "null": ("x", "y")},
    ]


def test_objects_are_read_by_url_prefix_and_glob(load, refusal, lake):
    storage, main = lake._connection.storage, lake.branch()._checkout
    url = f"s3://raw-{storage.root.bucket}"
    store = storage.external(url)
    store.ensure_bucket()
    for key, n in {"in/day=1/a b.csv.gz": 1, "in/day=2/b.csv.gz": 2, "inner/c.csv.gz": 3}.items():
        store.put(key, gzip.compress(f"n\n{n}\n".encode()))

    assert load(f"{url}/in/day=1/a b.csv.gz", checkout=main).columns == {"n": [1]}
    assert load(f"{url}/in", checkout=main).columns == {"n": [1, 2], "day": [1, 2]}
    assert load(f"{url}/*/*.gz", checkout=main).columns == {"n": [3]}
    assert load(url, checkout=main).columns["n"] == [1, 2, 3]
    assert "No object matches" in refusal(f"{url}/gone.csv", checkout=main)


def test_a_remote_caller_reads_no_object_with_the_lakes_keys(server, lake):
    root = lake._connection.storage.root
    root.put("private.csv", b"n\n1\n")
    with pytest.raises(InvalidInputError, match="AWS_ACCESS_KEY_ID"):
        server.connect("ada", "writer").branch().import_table("t", root.uri("private.csv"))


def test_the_command_reports_its_guesses_and_a_late_error_commits_nothing(cli, lake, tmp_path):
    file = tmp_path / "sales.csv"
    file.write_bytes("on;café\n01/02/2024;1,5\n".encode("cp1252"))
    assert "--date-format" in cli("table", "import", "t", file, exit_code=1).output
    output = cli("table", "import", "t", file, "--date-format", "%d/%m/%Y").output
    assert "encoding: cp125" in output  # cp1250 and cp1252 read this file alike.
    assert "If 'café' looks wrong" in output

    file.write_text("café,on\n" + "2.5,2024-01-01\n" * 9 + "x,2024-01-01\n", encoding="utf-8")
    refused = cli("table", "import", "t", file, "--mode", "append", exit_code=1)
    assert "sales.csv line 11, column 'café'" in refused.output
    assert lake.branch().sql("from t").to_pylist() == [{"on": date(2024, 2, 1), "café": 1.5}]
