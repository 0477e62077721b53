"""The classes of datasets as they are published: in splits, in wrappers and in tar files."""

import tarfile

import pytest

from corrie.training.pack.folders import class_folders


def write(folder, paths):
    for path in paths.split():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(path)
    return folder


def archive(path, names):
    folder = write(path.with_suffix(".in"), names)
    with tarfile.open(path, "w") as tar:
        tar.add(folder, ".")
    return path


def classes(dataset):
    index = dataset.index().to_pylist()
    return {row["key"]: dataset.classes[row["label"]] if dataset.classes else None for row in index}


@pytest.mark.parametrize(
    "layout",
    [
        "[owl] [fox]/deep",
        "Training/[owl] Training/[fox] Testing/[owl]",
        "TRAIN/[owl] valid/[fox] test",
        "seg_train/seg_train/[owl] seg_train/seg_train/[fox] seg_test/[owl] seg_pred/seg_pred",
        "trainingSet/[0] trainingSet/[1] testSet",
        "Trainingsdaten/[owl] Testdaten/[fox] Validierungsdaten/[fox]",
        "train2017/[owl] val2017/[fox]",
        "chest_xray/train/[NORMAL] chest_xray/train/[PNEUMONIA] chest_xray/val/[NORMAL]",
        "train_test_split/train/[owl] train_test_split/test/[fox]",
        "PetImages/[Cat] PetImages/[Dog] PetImages",
        "train/[n01]/images train/[n02]/images val/images test/images",
        "images/[pie] images/[soup] meta",
        "images/train/[owl] images/train/[fox] images/val/[owl]",
        "Training/[Apple] Test/[Apple] papers",
        "train/[train] train/[bus] test/[train] test/[bus]",
        "[train] [bus] [test_tube]",
        "[valid] [invalid]",
        "[bullet_train] [freight_train]",
        "[contest] [restraint]/a",
        "[owl]/train [owl]/test [fox]/train [fox]/test",
        "train/[owl]/a train/[owl]/b",
        "train test1",
        "train/images train/labels valid/images valid/labels",
        "images masks",
    ],
)
def test_the_folders_in_brackets_are_the_classes(layout):
    marked = {
        f"{f}/{n}.png".replace("[", "").replace("]", ""): f for f in layout.split() for n in "12"
    }
    expected = {key: f.partition("[")[2].partition("]")[0] for key, f in marked.items() if "[" in f}
    found = class_folders(keys := [*marked, "README.md"])
    assert {key: found.of(key) for key in keys if found.of(key)} == expected


@pytest.mark.parametrize(
    ("outer", "inner", "doubtful"),
    [
        ("fold1 fold2", "owl fox", True),
        ("学習 評価", "owl fox", True),
        ("owl fox", "train test", False),
        ("owl fox", "images masks", False),
    ],
)
def test_classes_that_all_hold_the_same_folders_may_be_splits(outer, inner, doubtful):
    keys = [f"{a}/{b}/1.png" for a in outer.split() for b in inner.split()]
    assert class_folders(keys).doubtful == doubtful


def test_splits_are_packed_together_and_can_be_read_apart(lake, tmp_path, capsys):
    write(tmp_path, "Training/owl/1.png Training/fox/2.png Testing/owl/3.png Testing/4.png")
    result = lake.branch().pack("d", tmp_path)
    assert [skipped.path for skipped in result.skipped] == ["Testing/4.png"]
    assert 'dataset.filter("Training/*")' in capsys.readouterr().err
    training = lake.ref().dataset("d").filter("Training/*")
    assert classes(training) == {"Training/owl/1.png": "owl", "Training/fox/2.png": "fox"}
    assert lake.branch().pack("d", tmp_path).commit == result.commit


def test_splits_without_class_folders_give_no_labels_and_say_so(lake, tmp_path, capsys):
    lake.branch().pack("d", write(tmp_path, "train/1.png test/2.png"))
    assert classes(lake.ref().dataset("d")) == {"train/1.png": None, "test/2.png": None}
    assert "taken for splits" in capsys.readouterr().err


def test_a_dataset_whose_classes_are_its_top_folders_keeps_them(lake, tmp_path, capsys):
    labels = {"Training/owl/1.png": "Training", "Testing/fox/2.png": "Testing"}
    lake.branch().pack("d", write(tmp_path, " ".join(labels)), labels=labels)
    assert lake.branch().pack("d", write(tmp_path, "Training/fox/3.png")).written == 1
    assert classes(lake.ref().dataset("d")) == labels | {"Training/fox/3.png": "Training"}
    assert "drop the dataset" in capsys.readouterr().err


def test_classes_keep_their_ids_when_they_move_into_splits(lake, tmp_path):
    lake.branch().pack("d", write(tmp_path / "a", "train/1.png van/2.png"))
    lake.branch().pack(
        "d", write(tmp_path / "b", "train/train/1.png train/bus/3.png val/van/2.png")
    )
    assert lake.ref().dataset("d").classes == ("train", "van", "bus")


@pytest.mark.parametrize(
    "names",
    [
        "owl/1.png owl/2.png fox/1.png",
        "photos/LICENSE photos/owl/owl.1.png photos/owl/owl.2.png photos/fox/a.png",
        "train/owl/1.png train/fox/1.png test/owl/1.png",
        "owl.0.png owl.1.png owl.2.png fox.0.png fox.1.png",
        "owl.0.png owl.1.png fox.0.png fox.1.png",
        "a.png scan_v1.2.png",
    ],
)
def test_a_plain_tar_packs_as_its_folder_does(lake, tmp_path, names):
    main = lake.branch()
    main.pack("tar", archive(tmp_path / "x.tar", names))
    main.pack("folder", tmp_path / "x.in")
    assert len(main.dataset("tar")) == names.count(".png")
    assert main.dataset("tar").index() == main.dataset("folder").index()


@pytest.mark.parametrize(
    ("names", "fields"),
    [
        ("x/a.jpg x/a.json y/b.jpg y/b.json", ("jpg", "json")),
        ("a.0.jpg a.1.jpg a.txt", ("0.jpg", "1.jpg", "txt")),
        (" ".join(f"{k}.v{n}.png" for k in "abcde" for n in "12"), ("v1.png", "v2.png")),
        ("a.in.png a.out.png", ("in.png", "out.png")),
        ("part/a.jpg part/b.jpg", ("jpg",)),
    ],
)
def test_a_shard_without_classes_is_still_a_shard(lake, tmp_path, names, fields):
    lake.branch().pack("d", archive(tmp_path / "x.tar", names))
    assert lake.ref().dataset("d").info().fields == fields


def test_the_folders_of_a_shard_are_its_classes_on_request(lake, tmp_path, capsys):
    shard = archive(tmp_path / "x.tar", "owl/a.jpg owl/a.xml fox/b.jpg fox/b.xml")
    lake.branch().pack("d", shard)
    assert "pass --group" in capsys.readouterr().err
    lake.branch().pack("d", shard, group=True)
    assert classes(lake.ref().dataset("d")) == {"owl/a": "owl", "fox/b": "fox"}
