"""Looking through datasets, folders, tables and views over REST."""

import io
import random

import httpx
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from corrie.training.browse import contents, samples
from corrie.training.browse.previews import preview
from corrie.training.shards import arrays, version
from support import corpus
from support.media import image_file, plain_image, silence
from support.service import serving

KEYS = [f"k{n:03}" for n in range(120)]
PAGE = b"<!doctype html><script>alert(1)</script>"
LONG = random.Random(0).randbytes(100_000)
PATHS = ["a", "a.txt", "b/1", "b/2", "b/c/3", "b/\U0010ffffz", "b0", "d/e/f", "é/1"]


def pictures():
    turned = Image.Exif()
    turned[0x0112] = 6
    return {
        "../wide": plain_image("red", (600, 300)),
        "turned": image_file(Image.new("RGB", (40, 20)), "JPEG", exif=turned),
        "deep": image_file(Image.fromarray(np.array([[1000, 4000]], np.uint16))),
        "tail": plain_image("red") + PAGE,
        "cut": image_file(Image.effect_noise((64, 64), 50), "JPEG")[:900],
        "svg": b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>",
        "eps": image_file(Image.new("L", (4, 4)), "EPS"),
        "bomb": image_file(Image.new("1", (9000, 9000))),
        "slow": image_file(Image.new("1", (7000, 7000))),
    }


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, pytest.MonkeyPatch.context() as patch:
        main = lake.branch()
        patch.setattr(version, "MEAN_ROWS", 16)
        labels = ["cat", "dog", "emu"] * 40
        main.pack("pets", pa.table({"key": KEYS, "text": KEYS, "label": labels}))
        main.relabel("pets", pa.table({"key": KEYS, "label": labels, "rank": range(120)}))
        files = pictures()
        main.pack("pictures", pa.table({"key": [*files], "data": [*files.values()]}))
        main.pack("pair", pa.table({"key": ["x"], "long": [LONG], "none": [b""], "page": [PAGE]}))
        main.files("raw").put({path: path.encode() for path in PATHS})
        with serving(lake) as service:
            yield service


@pytest.fixture(scope="module")
def reader(service):
    return service.client()


def pages(client, route, **query):
    while True:
        page = client.get(route, params=query).raise_for_status().json()
        yield page
        if not page["next"]:
            return
        query |= {"after": page["next"], "ref": page["commit"]}


def keys(client, **query):
    found = pages(client, "/v1/datasets/pets/samples", **query)
    return [sample["key"] for page in found for sample in page["samples"]]


def test_pages_give_each_matching_sample_once_in_order(reader):
    assert keys(reader, limit=40) == KEYS
    assert keys(reader, limit=7, where="label = 'dog' and rank > 60 -- late") == KEYS[61::3]
    assert keys(reader, where="rank > 1000") == []
    sample = reader.get("/v1/datasets/pets/sample", params={"key": "k004"}).json()
    assert (sample["label"], sample["attributes"]) == ("dog", {"rank": "4"})
    assert [(f["name"], f["type"], f["text"]) for f in sample["fields"]] == [
        ("text", "text", "k004")
    ]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("colour = 1", "colour"),
        ("true) or (true", "not an SQL expression"),
        ("key in (select path from t)", "each sample alone"),
        ("rank", "no condition"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(reader, where, cause):
    reply = reader.get("/v1/datasets/pets/samples", params={"where": where})
    assert reply.status_code == 400
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", ("text", "", "")),
        ("\ufeffcafé".encode(), ("text", "", "café")),
        ("café".encode("utf-16"), ("text", "read as utf-16", "café")),
        ("Un café très sucré".encode("cp1252"), ("text", "read as cp1252", "Un café très sucré")),
        (("x" + "é" * 600).encode(), ("text", "", "x" + "é" * 511)),
        (b"BMI of 25", ("text", "", "BMI of 25")),
        (b"\0\1\xfe", ("bytes", "", "00 01 fe")),
        (silence(1.5), ("audio", "1.5 s at 8,000 Hz", "")),
        (silence(1)[:20], ("audio", "", "")),
        (arrays.encode(np.array([[1, 2]], "int16")), ("array", "int16 [1, 2]", "1, 2")),
        (b"\x93NUMPY\1\0\2\0{(", ("bytes", "", "93 4e 55 4d 50 59 01 00 02 00 7b 28")),
        (plain_image("red"), ("image", "", "")),
    ],
    ids=range(12),
)
def test_a_field_is_previewed_by_what_it_holds(content, expected):
    found = preview("data", len(content), content[:1024])
    assert (found.type, found.summary, found.text) == expected


def test_tokens_are_shown_as_their_text(service, reader):
    tokenizer = Tokenizer(models.WordLevel({"END": 0, "a": 1, "lake": 2}, "END"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["END"])
    texts = pa.table({"text": ["a lake a"]})
    service.lake.branch().pack("words", texts, tokenizer=tokenizer, eos_token="END")

    [sample] = reader.get("/v1/datasets/words/samples").json()["samples"]
    [field] = sample["fields"]
    assert (field["type"], field["summary"], field["text"]) == ("tokens", "4 tokens", "a lake a")
    assert sample["label"] is None
    assert reader.get("/v1/datasets/words").json()["tokens"] == 4


def test_a_field_comes_whole_and_never_as_a_page(reader, monkeypatch):
    monkeypatch.setattr(contents, "_BLOCK_BYTES", 30_000)
    for field, content in {"long": LONG, "none": b"", "page": PAGE}.items():
        reply = reader.get("/v1/datasets/pair/content", params={"key": "x", "field": field})
        assert reply.content == content
        assert reply.headers["content-type"] == "application/octet-stream"
        assert reply.headers["content-disposition"] == "attachment"
        assert reply.headers["x-content-type-options"] == "nosniff"
        assert "sandbox" in reply.headers["content-security-policy"]
    unnamed = reader.get("/v1/datasets/pair/content", params={"key": "x"})
    assert "long, none, page" in unnamed.json()["detail"]
    fields = reader.get("/v1/datasets/pair/sample", params={"key": "x"}).json()["fields"]
    assert [field["text"] for field in fields] == [LONG[:32].hex(" "), "", PAGE.decode()]


def test_a_damaged_sample_is_not_delivered(service, reader):
    service.lake.branch().pack("rotten", pa.table({"key": ["x"], "data": [b"sound"]}))
    dataset = service.lake.ref().dataset("rotten")
    shard, store = dataset._manifest.shards[0].key, dataset._store
    store.put(shard, store.get(shard).replace(b"sound", b"wrong"))
    with pytest.raises(httpx.RemoteProtocolError):
        reader.get("/v1/datasets/rotten/content", params={"key": "x"})
    assert "checksum" in reader.get("/v1/datasets/rotten/samples").json()["detail"]


def thumbnail(client, key):
    return client.get("/v1/datasets/pictures/thumbnail", params={"key": key})


def test_a_thumbnail_is_a_new_upright_picture(reader):
    def opened(key):
        return Image.open(io.BytesIO(thumbnail(reader, key).content))

    assert (opened("../wide").size, opened("turned").size) == ((256, 128), (20, 40))
    assert np.asarray(opened("deep"))[0, :, 0].tolist() == [0, 255]
    reply = thumbnail(reader, "tail")
    assert reply.headers["content-type"] == "image/png"
    assert b"script" not in reply.content


def test_bad_images_are_refused_and_the_next_is_drawn(reader, monkeypatch):
    for key in ("cut", "svg", "eps"):
        assert "damaged, or in an unknown format" in thumbnail(reader, key).json()["detail"]
    assert "9,000 by 9,000 pixels" in thumbnail(reader, "bomb").json()["detail"]
    with monkeypatch.context() as patch:
        patch.setattr(samples, "_MOST_IMAGE_BYTES", 100)
        assert thumbnail(reader, "../wide").status_code == 413
    with monkeypatch.context() as patch:
        patch.setattr(samples, "_DECODING_SECONDS", 0)
        assert "too much time" in thumbnail(reader, "slow").json()["detail"]
    assert thumbnail(reader, "../wide").status_code == 200


def test_relabel_takes_whole_keys_and_changes_only_its_branch(service):
    writer, branch = service.client("wen", "writer"), service.lake.create_branch("fix")

    def relabel(labels, ref="fix"):
        return writer.post("/v1/datasets/pets/relabel", json={"labels": labels, "ref": ref})

    assert relabel({"k000": "dog", "k001": "dog"}).json() == {"changed": 1, "commit": branch.commit}
    assert keys(writer, where="label = 'dog' and rank < 3", ref="fix") == ["k000", "k001"]
    assert keys(writer, where="label = 'dog' and rank < 3") == ["k001"]
    head = branch.commit
    assert relabel({"k002": "cat", "old/k003": "emu"}).status_code == 404
    assert relabel({"k002": " "}).status_code == 400
    assert relabel({"k002": "cat"}, ref=head).status_code == 400
    assert branch.commit == head


def test_grants_and_closures_hold_on_every_route(service):
    main, access = service.lake.branch(), service.lake.access
    row = {"key": ["x"], "data": [plain_image("red")], "label": ["a"]}
    main.pack("granted", pa.table(row))
    access.grant("dataset", "granted", "user:rea", "read")
    access.grant("dataset", "granted", "user:wri", "write")
    corpus.write(service.lake, {"leave.txt": "Parental leave is 18 weeks."})
    main.pack("closed", query="select 'x' as key, path, 'a' as label from documents('docs')")
    clients = {name: service.client(name, "writer") for name in ("out", "rea", "wri")}

    def statuses(caller, name):
        client, at = clients[caller], f"/v1/datasets/{name}"
        parts = ("", "/samples", "/sample", "/content", "/thumbnail")
        read = {client.get(at + part, params={"key": "x"}).status_code for part in parts}
        return read, client.post(f"{at}/relabel", json={"labels": {"x": caller}}).status_code

    assert statuses("out", "granted") == statuses("wri", "closed") == ({404}, 404)
    assert statuses("rea", "granted") == ({200}, 403)
    assert statuses("wri", "granted") == ({200}, 200)
    writable = [clients[n].get("/v1/datasets/granted").json()["writable"] for n in ("rea", "wri")]
    assert writable == [False, True]


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_files_are_listed_by_folder(reader, limit):
    def names(prefix):
        found = pages(reader, "/v1/files/raw", prefix=prefix, delimiter="/", limit=limit)
        return sorted(n for p in found for n in (*p["folders"], *(f["path"] for f in p["files"])))

    assert names("") == ["a", "a.txt", "b/", "b0", "d/", "é/"]
    assert names("b/") == ["b/1", "b/2", "b/c/", "b/\U0010ffffz"]
    assert names("d/") == ["d/e/"]


def test_a_file_can_come_through_the_server(reader):
    reply = reader.get("/v1/files/raw/content/b/1", params={"redirect": False})
    assert (reply.content, reply.headers["content-type"]) == (b"b/1", "application/octet-stream")


def test_a_view_names_its_inputs_and_is_described_when_it_no_longer_runs(service, reader):
    branch = service.lake.create_branch("views")
    branch.import_table("t", pa.table({"n": [1]}))
    branch.execute("create view v as from t, files('raw')")

    def described():
        return reader.get("/v1/views/V", params={"ref": "views"}).json()

    assert {each["name"] for each in described()["inputs"]} == {"t", "raw"}
    branch.drop_table("t")
    assert "files('raw')" in described()["query"]
