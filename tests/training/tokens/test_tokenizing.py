import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import corrie
from corrie.training.tokens import documents
from support import corpus


def ids(dataset):
    [batch] = dataset.loader(len(dataset))
    documents = (np.frombuffer(tokens, "<u2").tolist() for tokens in batch["tokens"])
    return dict(zip(batch["key"], documents, strict=True))


def stored(dataset):
    """Each document's text by its key. Each must end with the end-of-text token, once."""
    found, tokenizer = {}, dataset.tokenizer()
    for key, (*tokens, end) in ids(dataset).items():
        assert end == 0
        found[key] = tokenizer.decode(tokens, skip_special_tokens=False)
    return found


def words(count):
    made = Tokenizer(models.WordLevel({f"w{n}": n for n in range(count)}, "w0"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    return made


def test_files_as_people_save_them_give_their_text(lake, cli, folder, tokenizer, tmp_path):
    text = "Le café est fermé à côté de l'hôtel.\nÇa ouvrira très tôt.\n"
    folder["plain.txt"] = text.encode()
    folder["sub/windows.md"] = text.replace("\n", "\r\n").encode("utf-8-sig")
    folder["notepad.txt"], folder["old.txt"] = text.encode("utf-16"), text.encode("cp1252")
    folder["packed.txt.gz"], folder["__init__.py"] = gzip.compress(text.encode()), text.encode()
    rows = [{"Text": t, "lang": "en"} for t in ("007", "twice", "twice", "", None)]
    folder["rows.jsonl.gz"] = gzip.compress("\n".join(map(json.dumps, rows)).encode())
    pq.write_table(pa.table({"text": ["from Parquet"], "lang": ["de"]}), folder.path / "a.parquet")
    folder["photo.png"] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
    folder["README.md"], folder[".DS_Store"], folder["empty.txt"] = "# Card", "x", ""
    folder["package.json"] = '{"name": "app", "version": "1.0"}'
    tokenizer.save(str(path := tmp_path / "tokenizer.json"))

    done = cli("dataset", "pack", "web", folder.path, "--tokenizer", path, "--json")
    assert [skip["path"] for skip in done.json["skipped"]] == [
        *(".DS_Store", "README.md", "empty.txt", "package.json", "photo.png", "rows.jsonl.gz")
    ]
    assert "2 of its rows have no text" in done.stderr
    assert "old.txt is not UTF-8" in done.stderr
    web = lake.branch().dataset("web")
    assert sorted(stored(web).values()) == ["007", *[text] * 6, "from Parquet", "twice", "twice"]
    assert "sub/windows.md" in stored(web)
    [key] = lake.branch().sql("select key from samples('web') where lang = 'de'")["key"]
    assert stored(web)[key.as_py()] == "from Parquet"
    assert "tokenizer.json" in cli("dataset", "show", "web").stdout
    again = cli("dataset", "pack", "web", folder.path, "--tokenizer", path, "--json").json
    assert (again["written"], again["commit"]) == (0, done.json["commit"])


def test_a_file_a_glob_and_urls_are_sources(lake, folder, tokenizer):
    folder["a/one.txt"], folder["a/two.jsonl"] = "one", '{"id": 7, "body": "two"}\n'
    main, root = lake.branch(), lake._connection.storage.root
    main.files("raw").put(folder.path)
    for name in ("one.txt", "two.jsonl"):
        root.put(f"raw/a/{name}", folder.path / "a" / name)
    for at, place in enumerate([folder.path, root.uri("raw"), "corrie://raw"]):
        for number, (source, expected) in enumerate(
            {
                "a": {"one.txt": "one", "7": "two"},
                "a/one.txt": {"one.txt": "one"},
                "a/two.jsonl": {"7": "two"},
                "*/*.txt": {"a/one.txt": "one"},
            }.items()
        ):
            name = f"d{at}{number}"
            main.pack(name, f"{place}/{source}", tokenizer=tokenizer, text="body", key="id")
            assert stored(main.dataset(name)) == expected, f"{place}/{source}"


def test_a_long_text_is_cut_at_paragraphs_and_loses_nothing(lake, folder, tokenizer, monkeypatch):
    monkeypatch.setattr(documents, "LONGEST", 100)
    folder["book.txt"] = book = "A line of it.\nAnd its second.\n\n" * 9 + "x" * 150
    main = lake.branch()
    for source in (folder.path, pa.table({"key": ["book.txt"], "text": [book]})):
        main.pack("book", source, tokenizer=tokenizer)
        parts = stored(main.dataset("book"))
        assert "".join(parts[f"book.txt{n}"] for n in ("", "#2", "#3", "#4", "#5")) == book
        assert parts["book.txt"].endswith("\n\n")


def test_repeats_get_keys_of_their_own_across_batches():
    texts = pa.table({"text": [str(n % 7) for n in range(200)]})
    rows = documents.RowDocuments(None, None, [])
    found = pa.concat_tables(rows.read(texts.schema, texts.to_batches(9), "rows"))
    at_once = documents.RowDocuments(None, None, []).read(texts.schema, texts.to_batches(), "rows")
    assert found["key"] == next(at_once)["key"]
    assert len(found["key"].unique()) == 200


def test_the_tokenizer_is_pinned_and_neither_truncates_nor_pads(lake, tokenizer, tmp_path):
    published, main = words(50), lake.branch()
    published.add_special_tokens(["[CLS]", "[SEP]"])
    published.post_processor = processors.BertProcessing(("[SEP]", 51), ("[CLS]", 50))
    published.enable_truncation(4)
    published.enable_padding(length=4)
    published.save(str(path := tmp_path / "tokenizer.json"))
    main.pack("d", pa.table({"key": ["a", "b"], "text": ["w1", "w2 " * 9]}), tokenizer=path)
    main.pack("d", query="select 'c' as key, 'w3' as text", tokenizer=published, mode="append")
    path.unlink()
    main.pack("d", query="select 'w4' as text", mode="append")
    main.pack("d", query="select 'w5' as text", mode="append")
    lake.gc(grace=0)

    dataset = main.dataset("d")
    assert [ids(dataset)[key] for key in "abc"] == [[50, 1, 51], [50, *[2] * 9, 51], [50, 3, 51]]
    assert len(dataset) == 5
    assert dataset.tokenizer().encode("w7 " * 5).ids == [50, *[7] * 5, 51]
    assert published.truncation
    for other in ({"tokenizer": tokenizer}, {"tokenizer": published, "eos_token": "w1"}):
        with pytest.raises(corrie.InvalidInputError, match=r"tokenised with tokenizer\.json"):
            main.pack("d", query="select 'w6' as text", mode="append", **other)
    main.pack("e", query="select 'the lake keeps' as text", tokenizer=tokenizer)
    with pytest.raises(corrie.InvalidInputError, match="differ in their tokenizer"):
        corrie.mix([dataset.sequences(2), main.dataset("e").sequences(2)])
    assert lake.fsck().ok


def test_branches_merge_only_tokens_of_one_tokenizer(lake, tokenizer):
    main = lake.branch()
    main.pack("d", pa.table({"key": ["a"], "text": ["one"]}), tokenizer=tokenizer)
    same, other = main.fork("same"), main.fork("other")
    main.pack("d", pa.table({"key": ["b"], "text": ["two"]}), mode="append")
    same.pack("d", pa.table({"key": ["c"], "text": ["three"]}), mode="append")
    other.pack("d", pa.table({"key": ["a"], "text": ["w1"]}), tokenizer=words(9), eos_token="w0")
    same.merge()
    assert stored(main.dataset("d")) == {"a": "one", "b": "two", "c": "three"}
    with pytest.raises(corrie.MergeConflictError):
        other.merge()


def test_a_large_vocabulary_takes_four_bytes(lake):
    main = lake.branch()
    packed = main.pack("d", query="select 'w65536 w1'", tokenizer=words(65_537), eos_token="w2")
    [batch] = main.dataset("d").sequences(3).loader(1)
    assert (batch["input_ids"].tolist(), packed.bytes) == ([[65_536, 1, 2]], 12)


def test_a_tokenizer_comes_from_the_hub_by_name(lake):
    main = lake.branch()
    main.pack("d", query="select 'Hello world' as text", tokenizer="distilbert/distilgpt2")
    [batch] = main.dataset("d").sequences(3).loader(1)
    assert batch["input_ids"].tolist() == [[15496, 995, 50256]]


def test_bad_input_is_named_and_commits_nothing(lake, folder, tokenizer):
    main = lake.branch()
    main.pack("images", pa.table({"key": ["a"], "data": [b"x"]}))
    folder["broken.json"], folder["rows.jsonl"] = "{", '{"text": "a"}\n{"text": \n'
    head, text = main.commit, {"query": "select 'a' as text"}
    for message, arguments in {
        "no column 'text', only a, b": {"query": "select 'x' as a, 'y' as b"},
        "is int32, not text": {"query": "select 1 as text"},
        "has no text": {"query": "select '' as text"},
        "has no key": {"query": "select null as key, 'a' as text"},
        "the key k": {"query": "select 'k' as key, 'a' as text from range(2)"},
        "line 2": {"source": folder.path / "rows.jsonl"},
        "does not exist": {"source": folder.path / "missing"},
        "cannot be loaded": text | {"tokenizer": folder.path / "broken.json"},
        "not built on the tokenizers library": text | {"tokenizer": str.split},
        "names no end-of-text token": text | {"tokenizer": words(5)},
        "has no token 'END'": text | {"eos_token": "END"},
        "--group": text | {"group": True},
        "--text is for": text | {"tokenizer": None, "text": "text"},
        "Name the audience": {"corpus": "docs"},
        "audience is for a corpus": text | {"audience": "everyone"},
        "images holds no tokens": text | {"name": "images", "mode": "append"},
    }.items():
        with pytest.raises(corrie.CorrieError, match=message):
            main.pack(**{"name": "d", "tokenizer": tokenizer} | arguments)
    assert main.commit == head


def test_from_a_corpus_it_takes_what_the_audience_may_read_and_starts_closed(
    lake, server, cli, tokenizer, tmp_path
):
    corpus.write(lake, {"all.txt": "Lunch is at noon."}, source="a")
    corpus.write(lake, {"hr.txt": "Pay rises in May."}, source="b", readers=("group:hr",))
    corpus.write(lake, {"board.txt": "We sell."}, source="c", readers=("group:board",))
    corpus.write(lake, {"draft.txt": "Not yet."}, source="d", approve=False)
    maker, other = (server.connect(who, "writer", ["hr"]).branch() for who in ("hal", "wen"))
    tokenizer.save(str(path := tmp_path / "tokenizer.json"))
    options = ["--corpus", "docs", "--audience", "group:hr", "--tokenizer", path]
    cli("dataset", "pack", "for_hr", *options, env=server.env("hal", "writer", ["hr"]))
    for name, audience in (("for_all", "everyone"), ("for_board", "group:board")):
        maker.pack(name, corpus="docs", audience=audience, tokenizer=tokenizer)
        assert stored(maker.dataset(name)) == {"all.txt": "Lunch is at noon."}
    assert stored(maker.dataset("for_hr")).keys() == {"all.txt", "hr.txt"}
    assert len(list(maker.dataset("for_hr").sequences(4).loader(1))) > 2

    assert other.datasets() == []
    with pytest.raises((corrie.AccessDeniedError, corrie.NotFoundError)):
        other.dataset("for_all")
    with pytest.raises(corrie.AccessDeniedError):
        server.connect("ada").branch().pack("d", corpus="docs", audience="everyone", tokenizer=path)
    erased = corpus.corpus(lake).remove("hr.txt", erase=True)
    assert any("dataset for_hr" in note for note in erased.beyond_reach)
