"""Reading label files, with no lake."""

import json

import pytest

from corrie.errors import CorrieError
from corrie.training.pack.label_files import read_labels
from corrie.training.pack.label_tables import LabelTable
from corrie.training.pack.labels import number_labels
from corrie.training.pack.matching import Matcher
from support.table_files import save_table


def read(path, content=None, key=None, label=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return LabelTable.of(read_labels(str(path), None, lambda _: Matcher(()), key, label)).labels


@pytest.mark.parametrize("name", ["l.csv", "l.csv.gz", "l.xlsx", "l.jsonl", "l.parquet"])
def test_a_label_file_is_any_table_and_keys_and_names_stay_text(tmp_path, name):
    labels = {"007": "NA", "1.10": "2024-01-02", "7": "01"}
    assert (
        read(save_table(tmp_path / name, {"id": [*labels], "class": [*labels.values()]})) == labels
    )


@pytest.mark.parametrize("name", ["l.csv", "l.xlsx", "l.jsonl", "l.parquet"])
def test_whole_numbers_stay_keys_and_class_ids(tmp_path, name):
    labels = read(save_table(tmp_path / name, {"id": [1, 2], "label": [3, 5]}))
    assert list(labels) == ["1", "2"]
    assert repr(number_labels(list(labels.values()), (), names=False)) == "([3, 5], ())"


@pytest.mark.parametrize("values", [[1.0, 2.0], [True, False], ["a", None]])
def test_a_json_mapping_keeps_its_values_however_many_keys_it_has(tmp_path, values):
    labels = {f"{n}.jpg": values[n % 2] for n in range(6000)}
    assert repr(read(tmp_path / "l.json", json.dumps(labels))) == repr(labels)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("key,label\na,x,,\nb,y\n", {}),
        ("key,label\r\na,x\r\nb,y\x1a", {}),
        ("Pets,2024\nBy,me\n\nkey,label\na,x\nb,y\n", {}),
        ("0,1\na,x\nb,y\n", {"key": "0", "label": "1"}),
    ],
)
def test_untidy_files_give_the_same_labels(tmp_path, content, columns):
    assert read(tmp_path / "l.csv", content, **columns) == {"a": "x", "b": "y"}


def test_a_guessed_encoding_is_shown(tmp_path, capsys):
    content = "key;label\na;Käse\nb;Gemüse\n".encode("cp1252")
    assert read(tmp_path / "l.csv", content) == {"a": "Käse", "b": "Gemüse"}
    assert "If 'Käse' looks wrong" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "no file"),
        ("key,label\n", "holds no labels"),
        ("a.jpg,1,x\nb.jpg,2,y\n", "'column_2', 'column_3'. Name one with --label"),
        ("key,label\na,x\nb,y,z\n", "l.csv line 3: 3 fields"),
        ("key,label\na,x\na,y\n", "l.csv line 3: 'a' has two different labels"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, content, problem):
    with pytest.raises(CorrieError, match=problem):
        read(tmp_path / "l.csv", content)
