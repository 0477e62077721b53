"""A label goes to the right sample, or the pack stops. With no lake."""

import json
from functools import partial

import pytest

from corrie.errors import InvalidInputError
from corrie.training.pack import label_tables
from corrie.training.pack.label_files import read_labels
from corrie.training.pack.label_tables import label_by_key, matcher_for
from corrie.training.pack.samples import Listing, Sample
from support.table_files import save_table

NUMBERED = {"1.png": "fox", "2.png": "elk", "3.png": "owl"}


@pytest.fixture(params=[1, 1000], ids=["in parts", "at once"])
def labelled(tmp_path, monkeypatch, request):
    monkeypatch.setattr(label_tables, "_PART", request.param)

    def label_samples(keys, content, *, root="/home/me/src", name="l.csv", key=None, label=None):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name).write_bytes(data)
        listing = Listing(whole_files=True, root=root)
        for each in keys:
            listing.add(Sample(each, {}))
        matcher = partial(matcher_for, listing)
        label_by_key(listing, read_labels(tmp_path / name, None, matcher, key, label))
        return {s.key: s.label for s in listing if s.label is not None}

    return label_samples


@pytest.mark.parametrize(
    "content",
    [
        "id,image_name,label\n1,3.png,owl\n2,1.png,fox\n3,2.png,elk\n",
        "key,Bild,class\n1,3.png,owl\n2,1.png,fox\n3,2.png,elk\n",
        "image_id,where,label\n1,x/3,owl\n2,x/1,fox\n3,x/2,elk\n",
        ",id,label\n0,3,owl\n1,1,fox\n2,2,elk\n",
        '"","photo","label"\n"1",3,"owl"\n"2",1,"fox"\n"3",2,"elk"\n',
        "id,name,fold,label\n3,Hedwig,1,owl\n1,Tod,1,fox\n2,Sven,2,elk\n",
        "id,url,label\n3,https://a/x.png,owl\n1,https://a/y.png,fox\n2,https://a/z.png,elk\n",
        "id,image_url,file_type,label\n3,https://a/x,png,owl\n1,https://a/y,png,fox\n2,,png,elk\n",
        "id,file,label\n3,3.png,owl\n1,1.png,fox\n2,2.png,elk\n",
        "Art;Datei\nowl;3.png\nfox;1.png\nelk;2.png\n",
        "3.png,owl\n1.png,fox\n2.png,elk\n",
        "3,owl\n1,fox\n2,elk\n",
        "owl\t3.PNG\nfox\t1.PNG\nelk\t2.PNG\n",
        "9.png,bat\n3.png,owl\n1.png,fox\n2.png,elk\n",
        "0,1\n3.png,owl\n1.png,fox\n2.png,elk\n",
        "3.png owl\r\n1.png  fox\r\n2.png elk\r\n",
        "3 owl\n1 fox\n2 elk\n",
        "file label\n3.png owl\n1.png fox\n2.png elk\n",
        "path,label\nimages/3.png,owl\n/in/images/1.png,fox\ns3://b/images/2.png,elk\n",
        "path,label\nC:\\My Data\\3.png,owl\n..\\x\\1.png,fox\n.\\2.png,elk\n",
    ],
)
def test_the_column_that_names_the_samples_is_the_key(labelled, capsys, content):
    assert labelled(NUMBERED, content) == NUMBERED
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", ["l.xlsx", "l.jsonl", "l.parquet"])
def test_row_numbers_lose_to_file_names_in_any_format(labelled, tmp_path, name):
    table = {"id": [3, 1, 2], "image_name": [*NUMBERED], "label": [*NUMBERED.values()]}
    save_table(tmp_path / name, table)
    assert labelled(NUMBERED, None, name=name) == NUMBERED


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("id,image_id,label\n1,3,owl\n2,1,fox\n3,2,elk\n", "image_id"),
        ("id,shot,label\n1,3,owl\n2,1,fox\n3,2,elk\n", "shot"),
        ("file,twin,label\n3.png,1.png,owl\n1.png,2.png,fox\n2.png,3.png,elk\n", "file"),
        ("id,image_name,label\n3,1.jpg,owl\n1,2.jpg,fox\n2,3.jpg,elk\n", "id"),
        ("id,image_name,label\n3,img_1,owl\n1,img_2,fox\n2,img_3,elk\n", "id"),
        ("Nr,Datei,label\n3,B1,owl\n1,B2,fox\n2,B3,elk\n", "Nr"),
        ("n,image_id,label\n3,a,owl\n1,b,fox\n2,c,elk\n", "n"),
    ],
)
def test_a_key_column_in_doubt_must_be_named(labelled, content, key):
    with pytest.raises(InvalidInputError, match=f"'{key}'.*--key"):
        labelled(NUMBERED, content)
    assert labelled(NUMBERED, content, key=key) == NUMBERED


def test_numbers_that_are_labels_are_not_taken_for_keys(labelled):
    expected = {"1.png": "2", "2.png": "3", "3.png": "1"}
    for header in ("id,label", "id,digit"):
        assert labelled(NUMBERED, f"{header}\n1,2\n2,3\n3,1\n") == expected
    assert labelled(NUMBERED, "1,1\n2,1\n3,2\n") == {"1.png": "1", "2.png": "1", "3.png": "2"}
    content = json.dumps({"1": "2", "2": "3", "3": "1"})
    assert labelled(NUMBERED, content, name="l.json") == expected


def test_row_numbers_are_not_taken_for_labels(labelled):
    with pytest.raises(InvalidInputError, match="--label"):
        labelled(NUMBERED, "id,image_name\n1,3.png\n2,1.png\n3,2.png\n")


def test_lists_of_files_by_class_are_not_taken_for_keys_and_labels(labelled):
    with pytest.raises(InvalidInputError, match="'owl' and 'fox'"):
        labelled(["a.png", "b.png", "c.png", "d.png"], "owl,fox\na.png,c.png\nb.png,d.png\n")


def test_columns_of_a_file_without_a_header_go_by_number(labelled):
    content = "7,3.png,owl\n8,1.png,fox\n9,2.png,elk\n"
    assert labelled(NUMBERED, content, label="column_3") == NUMBERED


@pytest.mark.parametrize(
    "labels",
    [
        {"n01/a_1.JPEG": "0", "n02/b_7.JPEG": "1", "n02/b_9.JPEG": "1"},
        {"my cat.jpg": "3", "b.jpg": "4", "a long name.jpg": "4"},
        {"a.jpg": "pug", "b.jpg": "border collie", "c.jpg": "Old English sheepdog"},
        {"a.jpg": "border collie", "b.jpg": "great dane"},
        {"a.jpg": "pug"},
    ],
)
def test_a_list_with_spaces_gives_every_label_whole(labelled, labels):
    content = "".join(f"{key} {label}\n" for key, label in labels.items())
    assert labelled(labels, content, name="train.txt") == labels


def test_a_list_that_may_have_three_columns_needs_its_label_named(labelled):
    keys, content = ["a.mp4", "b.mp4", "c.mp4"], "a.mp4 300 1\nb.mp4 250 0\nc.mp4 90 1\n"
    with pytest.raises(InvalidInputError, match="--label"):
        labelled(keys, content, name="train.txt")
    found = labelled(keys, content, name="train.txt", label="column_3")
    assert found == dict(zip(keys, "101", strict=True))


def test_a_code_page_is_read_without_a_header_and_reported_once(labelled, capsys):
    labels = {"Größe.png": "Käse", "b.png": "Gemüse"}
    assert labelled(labels, "Größe.png;Käse\r\nb.png;Gemüse\r\n".encode("cp1252")) == labels
    assert capsys.readouterr().err.count("is not UTF-8") == 1


def test_longer_paths_go_to_the_folder_that_they_lead_to(labelled):
    keys, content = ["1.png", "2.png"], "d/train/1.png,a\nd/train/2.png,b\nd/test/1.png,c\n"
    assert labelled(keys, content, root="/x/train") == {"1.png": "a", "2.png": "b"}
    assert labelled(keys, content, root="/x/test") == {"1.png": "c"}
    with pytest.raises(InvalidInputError, match=r"both fit 1\.png"):
        labelled(keys, content, root="/x/pictures")
    with pytest.raises(InvalidInputError, match="No label is for a sample"):
        labelled(keys, "train/images/1.png,a\ntrain/images/2.png,b\n", root="/x/test/images")


def test_a_far_path_loses_to_near_ones_of_other_samples_too(labelled):
    content = "d/big/1.png,a\nd/small/2.png,b\n"
    assert labelled(["1.png", "2.png"], content, root="/x/big") == {"1.png": "a"}


def test_a_name_takes_the_sample_with_which_it_shares_most(labelled):
    keys = ["a.png", "x/a.png", "t/y/a.png", "t/z/a.png"]
    found = labelled(keys, "a.png,1\nx/a.png,2\ny/a.png,3\nd/t/z/a.png,4\n")
    assert found == dict(zip(keys, "1234", strict=True))
    assert labelled(["a.png", "x/a.png"], "x/a.png,2\n") == {"x/a.png": "2"}


def test_one_path_in_two_spellings_has_one_label(labelled):
    with pytest.raises(InvalidInputError, match=r"line 2.*two different labels"):
        labelled(["x/a.png"], "x/a.png,1\nx\\a.png,2\n")
