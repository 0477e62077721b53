"""TFRecord and Hugging Face files as the real libraries write them, and arrays."""

import gzip
import io
import json
import sys
import wave
from functools import cache

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import corrie
from support.engines import packages_folder

CLASSES = ["zebra", "ant", "unused", "10"]


def png(shade):
    Image.new("RGB", (8, 8), (shade,) * 3).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def wav(frames):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(2 * frames))
    return file.getvalue()


@cache
def tfrecord():
    """It has no wheel, and every tool of the project must install from one."""
    sys.path.append(str(packages_folder(["tfrecord==1.14.6"])))
    import tfrecord

    return tfrecord


def write_examples(path, numbers, **extra):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = tfrecord().TFRecordWriter(str(path))
    for n in numbers:
        example = {
            "image": (png(n), "byte"),
            "label": (n % 3, "int"),
            "id": (f"é{n}".encode(), "byte"),
            "vector": ([n, 0.5], "float"),
            "tokens": (list(range(-1, n % 3)), "int"),
        }
        writer.write(example | extra)
    writer.close()
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def write_parquet(path, labels, classes=CLASSES, **columns):
    features = {"image": datasets.Image(), "kind": datasets.ClassLabel(names=classes)}
    rows = {"image": [Image.open(io.BytesIO(png(n))) for n in range(len(labels))], "kind": labels}
    for name, (feature, values) in columns.items():
        features[name], rows[name] = feature, values
    path.parent.mkdir(parents=True, exist_ok=True)
    datasets.Dataset.from_dict(rows, datasets.Features(features)).to_parquet(path)
    return path


def read(dataset):
    [batch] = dataset.loader(1000, cache=False)
    return {
        key: {name: column[at] for name, column in batch.items()}
        for at, key in enumerate(batch["key"])
    }


def test_tfrecord_shards_are_packed_by_example_from_a_folder_a_file_and_urls(
    lake, tmp_path, capsys, cli
):
    main, folder = lake.branch("main"), tmp_path / "in"
    write_examples(folder / "pets-train.tfrecord-00000-of-00002", range(4))
    write_examples(folder / "pets-train.tfrecord-00001-of-00002", [])
    one = write_examples(folder / "test.tfrecords.gz", range(4, 6))
    (folder / "dataset_info.json").write_text("{}")
    result = main.pack("pets", folder)
    assert (result.samples, [s.path for s in result.skipped]) == (6, ["dataset_info.json"])
    assert 'dataset.filter("train/*")' in capsys.readouterr().err
    assert len(main.dataset("pets").filter("test/*")) == 2
    sample = read(main.dataset("pets"))["train/pets-train-00000-of-00002/000002"]
    assert (sample["image"], sample["label"], sample["id"]) == (png(2), 2, "é2".encode())
    assert [json.loads(bytes(sample[n])) for n in ("vector", "tokens")] == [[2, 0.5], [-1, 0, 1]]
    assert main.pack("pets", folder).written == 0

    main.files("raw").put(folder)
    root = lake._connection.storage.root
    root.put("incoming/test.tfrecords.gz", one.read_bytes())
    places = [one, "corrie://raw/test.tfrecords.gz", root.uri("incoming/test.tfrecords.gz")]
    for number, source in enumerate([*places, root.uri("incoming")]):
        main.pack(f"one{number}", source, key="id")
        found = read(main.dataset(f"one{number}"))
        assert {key: sample["image"] for key, sample in found.items()} == {
            "é4": png(4),
            "é5": png(5),
        }
    cli("dataset", "pack", "all", "corrie://raw", "--key", "id", "--arrays")
    found = read(main.dataset("all"))
    assert sorted(found) == ["test/é4", "test/é5", *(f"train/é{n}" for n in range(4))]
    vector, tokens = found["train/é3"]["vector"], found["train/é3"]["tokens"]
    assert (vector.tolist(), vector.dtype, tokens.tolist()) == ([3, 0.5], np.float32, [-1])

    more = write_examples(tmp_path / "more" / "train-00001-of-01024", range(6, 9))
    assert main.pack("pets", more.parent, mode="append").samples == 9


def test_a_damaged_or_foreign_tfrecord_file_is_refused_by_name(lake, tmp_path):
    main, path = lake.branch("main"), tmp_path / "a.tfrecord"
    whole = write_examples(path, range(3)).read_bytes()
    flipped = whole[:-20] + bytes([whole[-20] ^ 1]) + whole[-19:]
    other = write_examples(tmp_path / "b", [0], vector=(1, "int")).read_bytes()
    writer = tfrecord().TFRecordWriter(str(tmp_path / "b"))
    writer.write({"label": (1, "int")}, {"frames": ([[1], [2]], "int")})
    writer.close()
    crc, size = tfrecord().TFRecordWriter.masked_crc, (4).to_bytes(8, "little")
    for content, message in [
        (flipped, "record 3 fails its checksum"),
        (gzip.compress(flipped), "record 3 fails its checksum"),
        (whole[:-2], "record 3 is cut short"),
        (whole + whole[:5], "record 4 has no valid header"),
        (gzip.compress(whole)[:-4], "record . is cut short"),
        (b"<html>Not found</html>", "record 1 has no valid header"),
        (size + crc(size) + b"text" + crc(b"text"), "record 1 is not a tf.train.Example"),
        ((tmp_path / "b").read_bytes(), "record 1 is a SequenceExample"),
        (whole + other, "vector holds integers, but floats"),
    ]:
        path.write_bytes(content)
        with pytest.raises(corrie.InvalidInputError, match=f"a.tfrecord: {message}"):
            main.pack("pets", path)
    assert main.datasets() == []


def test_a_hugging_face_dataset_keeps_its_media_its_splits_and_the_order_of_its_classes(
    lake, tmp_path, capsys
):
    main, data = lake.branch("main"), tmp_path / "repo" / "data"
    train = write_parquet(data / "train-00000-of-00001.parquet", [3, 1, 0, -1])
    write_parquet(data / "validation-00000-of-00001.parquet", [1])
    test = write_parquet(data / "test-00000-of-00001.parquet", [-1, -1])
    (data.parent / "README.md").write_text("A card.")
    result = main.pack("pets", data.parent)
    assert [s.reason for s in result.skipped].count("it has no label") == 3
    assert "splits test, train, validation" in capsys.readouterr().err
    pets = main.dataset("pets")
    assert pets.classes == tuple(CLASSES)
    [batch] = pets.filter("train/*").loader(8, decode=corrie.Images(8))
    assert dict(zip(batch["image"][:, 0, 0, 0], batch["label"], strict=True)) == {0: 3, 1: 1, 2: 0}
    assert main.pack("pets", data.parent).written == 0

    other = write_parquet(tmp_path / "more.parquet", [0, 1], classes=["bee", "ant"])
    main.pack("pets", other, mode="append")
    more = read(main.dataset("pets").filter("more/*"))
    assert main.dataset("pets").classes == (*CLASSES, "bee")
    assert [more[key]["label"] for key in sorted(more)] == [4, 1]

    main.pack("hidden", test)
    assert [sample["label"] for sample in read(main.dataset("hidden")).values()] == [-1, -1]
    main.files("raw").put(data)
    root = lake._connection.storage.root
    root.put(f"incoming/{train.name}", train.read_bytes())
    for source in (f"corrie://raw/{train.name}", root.uri("incoming")):
        main.pack("train", source)
        assert read(main.dataset("train")).keys() == read(pets.filter("train/*")).keys()

    sounds = [{"bytes": wav(n), "path": f"{n}.wav"} for n in (1, 2)]
    grids = np.arange(12, dtype=np.int16).reshape(2, 2, 3)
    columns = {"audio": sounds, "grid": grids.tolist()}
    features = datasets.Features(audio=datasets.Audio(), grid=datasets.Array2D((2, 3), "int16"))
    table = pa.Table.from_pydict(columns, features.arrow_schema)
    datasets.Dataset(table).to_parquet(tmp_path / "sounds.parquet")
    main.pack("sounds", tmp_path / "sounds.parquet", arrays=True)
    second = read(main.dataset("sounds"))["sounds/000001"]
    assert second["audio"] == wav(2)
    np.testing.assert_array_equal(second["grid"], grids[1], strict=True)


def test_parquet_that_cannot_give_its_samples_is_refused_with_the_cause(lake, tmp_path, capsys):
    main, path = lake.branch("main"), tmp_path / "train.parquet"
    coarse = (datasets.ClassLabel(names=["b", "a"]), [1, 0])
    table = pq.read_table(write_parquet(path, [0, 1], coarse=coarse))
    main.pack("two", path)
    assert "--label could name kind or coarse" in capsys.readouterr().err
    main.pack("two", path, label="coarse")
    assert main.dataset("two").classes == ("b", "a")

    def refused(message, source=path, **options):
        with pytest.raises(corrie.InvalidInputError, match=f"train.parquet.* {message}"):
            main.pack("pets", source, **{"label": "kind"} | options)

    refused("has no column 'nope'", label="nope")
    pq.write_table(table.set_column(1, "kind", [[0, 4]]), path)
    refused("has the label 4, but only 4 classes")
    (photo := tmp_path / "1.png").write_bytes(png(1))
    linked = datasets.Dataset.from_dict({"image": [str(photo)], "kind": [0]})
    (linked := linked.cast_column("image", datasets.Image())).to_parquet(path)
    refused(f"has only the path {photo}")
    embed = datasets.table.embed_table_storage  # as the message advises
    linked.with_format("arrow").map(embed, batched=True).to_parquet(path)
    main.pack("two", path)
    assert main.dataset("two")["train/000000"]["image"] == png(1)
    write_parquet(tmp_path / "named.parquet", [0])
    photo.unlink()
    refused("differs from those before", source=tmp_path)  # Its labels are bare numbers.
    path.write_bytes(path.read_bytes()[:-9])
    refused("cannot be read as Parquet")
    assert main.datasets() == ["two"]


def test_other_folders_of_parquet_or_tfrecord_stay_whole_files_unless_asked(lake, tmp_path, capsys):
    main = lake.branch("main")
    for name in ("signs/hello/1.parquet", "signs/bye/2.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        pq.write_table(pa.table({"x": [0.1, 0.2, 0.3]}), tmp_path / name)
    assert main.pack("signs", tmp_path / "signs").samples == 2
    assert main.dataset("signs").classes == ("bye", "hello")
    assert "--format parquet" in capsys.readouterr().err
    assert main.pack("rows", tmp_path / "signs", format="parquet").samples == 6

    mixed = write_examples(tmp_path / "mixed" / "a.tfrecord", range(5)).parent
    assert main.pack("whole", mixed, format="files").samples == 1
    (mixed / "b.png").write_bytes(png(1))
    assert main.pack("mixed", mixed).samples == 2
    assert "--format tfrecord" in capsys.readouterr().err
    assert main.pack("examples", mixed, format="tfrecord").samples == 5
    for options in ({"format": "csv"}, {"arrays": True}, {"format": "tfrecord", "group": True}):
        with pytest.raises(corrie.InvalidInputError, match=next(reversed(options))):
            main.pack("bad", mixed, **options)


def test_arrays_come_back_exactly_and_stacked_where_their_shapes_agree(lake):
    main, cubes = lake.branch("main"), np.arange(48, dtype=np.uint8).reshape(4, 2, 2, 3)
    rows = {
        "key": list("abcd"),
        "label": [0, 1, 0, 1],
        "vector": pa.array([[n, np.nan] for n in range(4)], pa.list_(pa.float32())),
        "cube": pa.FixedShapeTensorArray.from_numpy_ndarray(cubes),
        "ragged": [[1], [], [2**62, 3], None],
        "score": [0.1, 0.2, 0.3, 0.4],
        "words": [["x"]] * 4,
    }
    main.pack("v", pa.table(rows), arrays=True)
    [batch] = main.dataset("v").loader(4)
    order = np.argsort(batch["key"])
    vectors = np.array(rows["vector"].to_pylist(), np.float32)
    for name, expected in {"vector": vectors, "cube": cubes, "score": rows["score"]}.items():
        np.testing.assert_array_equal(batch[name][order], expected, strict=True)
        assert batch[name].flags.writeable
    ragged = [batch["ragged"][at] for at in order]
    assert [None if each is None else each.tolist() for each in ragged] == rows["ragged"]
    assert batch["words"][0] == b'["x"]'
    np.testing.assert_array_equal(main.dataset("v")["c"]["cube"], cubes[2], strict=True)
    views = [main.dataset("v").filter(keys=key) for key in "ac"]
    mixed = next(iter(corrie.mix(views).loader(2)))
    assert (mixed["cube"].shape, sorted(map(len, mixed["ragged"]))) == ((2, 2, 2, 3), [1, 2])

    main.pack("v", pa.table(rows | {"key": list("efgh")}), mode="append")  # It keeps the option.
    assert next(iter(main.dataset("v").loader(8)))["vector"].shape == (8, 2)
    with pytest.raises(corrie.InvalidInputError, match="encoded otherwise"):
        main.pack("v", pa.table(rows), mode="append", arrays=False)
    main.pack("v", pa.table(rows), arrays=False)
    assert read(main.dataset("v"))["a"]["ragged"] == b"[1]"

    main.pack("q", query="select 'a' as key, [[0.1, 2], [3, 4]] as grid", arrays=True)
    assert read(main.dataset("q"))["a"]["grid"].tolist() == [[0.1, 2], [3, 4]]
    for value, message in (("[[1], [2, 3]]", "different lengths"), ("[1, null]", "NULL")):
        with pytest.raises(corrie.InvalidInputError, match=f"A value of x .*{message}"):
            main.pack("q", query=f"select {value} as x", arrays=True)
