"""Labels become numbers, which keep their meaning from one pack to the next."""

import pyarrow as pa
import pytest

import corrie
from corrie.training.pack.labels import number_labels
from training.pack.test_packing import write


def ids(lake):
    dataset = lake.ref("main").dataset("d")
    return dataset.index().sort_by("key")["label"].to_pylist(), dataset.classes


@pytest.mark.parametrize(
    ("folders", "labels", "expected", "added"),
    [
        ("1 2 3 3", "1 2 3 2", [0, 1, 2, 1], ()),
        ("1 2 3 3", "1.0 2.0 3.0 2.0", [0, 1, 2, 1], ()),
        ("01 02 03 03", "1 2 3 2", [0, 1, 2, 1], ()),
        ("1 2 3 3", "1 2 3 0", [0, 1, 2, 3], ("0",)),
        ("1 2 3 3", "1.0 2.0 3.0 4.0", [0, 1, 2, 3], ("4",)),
        ("1 2 3 3", "1 2 3 other", [0, 1, 2, 3], ("other",)),
        ("1 2 3 3", "1 2 0 0", [0, 1, 3, 3], ("0",)),
        ("1 2 cat cat", "1 2 2 2", [0, 1, 1, 1], ()),
        ("0.5 1.5 x x", "0.5 1.5 x 0.5", [0, 1, 2, 0], ()),
        ("1 2 3 3", "0 1 2 1", [0, 1, 2, 1], ()),
        ("cat dog emu emu", "0 1 2 1", [0, 1, 2, 1], ()),
    ],
)
def test_class_folders_keep_their_ids_under_a_label_file(
    lake, tmp_path, folders, labels, expected, added
):
    main, keys = lake.branch("main"), [f"{c}/{n}.bin" for n, c in enumerate(folders.split())]
    write(tmp_path / "in", dict.fromkeys(keys, b"x"))
    lines = map(",".join, zip(["key", *keys], ["label", *labels.split()], strict=True))
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    main.pack("d", tmp_path / "in")
    first, classes = ids(lake)
    main.pack("d", tmp_path / "in", labels=tmp_path / "labels.csv")
    assert ids(lake) == (expected, classes + added)
    main.pack("d", tmp_path / "in", rewrite=True)
    assert ids(lake) == (first, classes + added)


def test_classes_keep_their_ids_through_rows_and_through_their_own_shards(lake, tmp_path):
    main, keys = lake.branch("main"), ["1/a.bin", "2/b.bin", "3/c.bin"]
    write(tmp_path / "in", dict.fromkeys(keys, b"x"))
    main.pack("d", tmp_path / "in")
    store = lake._connection.storage.root
    [shard] = [item.key for item in store.list("datasets/") if item.key.endswith(".tar")]
    (tmp_path / "own.tar").write_bytes(store.get(shard))
    for source in (tmp_path / "own.tar", pa.table({"key": keys, "label": [1, 2, 3], "x": keys})):
        main.pack("d", source)
        assert ids(lake) == ([0, 1, 2], ("1", "2", "3"))


def test_integer_labels_keep_their_values_as_class_folders(lake, tmp_path):
    main = lake.branch("main")
    write(tmp_path, {"1/a": b"x", "3/b": b"x"})
    main.pack("d", tmp_path, labels={"a": 1, "b": 3})
    main.pack("d", tmp_path)
    assert ids(lake) == ([1, 3], ())
    write(tmp_path, {"other/c": b"x"})
    main.pack("d", tmp_path)
    assert ids(lake) == ([1, 3, 4], ("0", "1", "2", "3", "other"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([1, 2.5], ([1, 2.5], ())), ([7, 8], ([7, 8], ())), ("yx", ([1, 0], ("x", "y")))],
)
def test_labels_of_another_sort_replace_the_classes_with_a_warning(
    lake, tmp_path, capsys, labels, expected
):
    main = lake.branch("main")
    write(tmp_path, {"1/a": b"x", "2/b": b"x"})
    main.pack("d", tmp_path)
    assert "no longer" not in capsys.readouterr().err
    main.pack("d", tmp_path, labels=dict(zip("ab", labels, strict=True)))
    assert ids(lake) == expected
    assert "no longer stand for its classes" in capsys.readouterr().err


def test_two_packs_at_once_do_not_give_one_id_to_two_classes(any_lake):
    def rows(*labels):
        return pa.table({"key": labels, "label": labels, "x": labels})

    def overtaken():
        any_lake.branch("main").pack("d", rows("cat", "dog"))
        yield from rows("cat", "emu").to_batches()

    any_lake.branch("main").pack("d", rows("cat"))
    slow = pa.RecordBatchReader.from_batches(rows("cat").schema, overtaken())
    with pytest.raises(corrie.ConflictError, match="new classes"):
        any_lake.branch("main").pack("d", slow)
    assert ids(any_lake) == ([0, 1], ("cat", "dog"))


def test_labels_are_numbers_or_names_and_a_slip_is_refused():
    def numbered(*labels):
        return number_labels(labels, (), names=False)

    assert numbered("1.5", "\u22123", "\uff12") == ([1.5, -3.0, 2.0], ())
    assert numbered("caf\u00e9", "cafe\u0301", "7") == ([1, 1, 0], ("7", "caf\u00e9"))
    for slip in (["1,5", "2,5"], ["1.5", "(3.0)"], ["1", "n/a"], ["1", "#DIV/0!"]):
        with pytest.raises(corrie.InvalidInputError, match="look like numbers"):
            numbered(*slip)
