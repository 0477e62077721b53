import pickle

import numpy as np
import pyarrow as pa
import pytest

import corrie
from corrie.training.fetch.cache import await_filling
from corrie.training.tokens import batches, stream


@pytest.fixture(scope="module")
def web(new_lake, texts, tokenizer):
    rows = pa.table({"key": [*texts], "text": texts.values(), "score": range(len(texts))})
    with new_lake() as lake:
        lake.branch().pack("web", rows, tokenizer=tokenizer, shard_bytes=10_000)
        dataset = lake.ref("main").dataset("web")
        assert dataset.info().shards > 3
        yield lake, dataset


@pytest.fixture(autouse=True)
def _many_blocks_and_groups(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(batches, "_GROUP_TOKENS", 2000)


def rows(loader):
    return [
        (tuple(ids), tuple(positions))
        for batch in loader
        for ids, positions in zip(*(column.tolist() for column in batch.values()), strict=True)
    ]


@pytest.mark.parametrize("length", [7, 64, 300])
@pytest.mark.parametrize("view", ["whole", "split", "where", "sparse"])
def test_an_epoch_has_every_token_once_with_its_position(
    web, texts, tokenizer, monkeypatch, view, length
):
    dataset = web[1]
    if view == "sparse":  # Each document is a request of its own.
        monkeypatch.setattr("corrie.training.loader.batch_source._SMALL_GAP", 0)
    if view == "split":
        dataset = dataset.split(a=0.3, b=0.7)["b"]
    elif view != "whole":
        dataset = dataset.where("score % 3 = 0")
    documents = [[*tokenizer.encode(texts[k]).ids, 0] for k in dataset.index()["key"].to_pylist()]
    line = [(id, at) for document in documents for at, id in enumerate(document)]
    cut = [line[at : at + length] for at in range(0, len(line) - length + 1, length)]
    expected = [
        (tuple(id for id, _ in row), tuple(min(at, column) for column, (_, at) in enumerate(row)))
        for row in cut
    ]
    sequences = dataset.sequences(length)
    assert (len(sequences), sequences.remainder) == divmod(len(line), length)
    assert sequences.tokens == len(line)
    assert rows(sequences.loader(5, shuffle=False, cache=False)) == expected
    loader = sequences.loader(5, preload=length == 64)
    first, _, second = rows(loader), loader.set_epoch(1), rows(loader)
    assert sorted(first) == sorted(second) == sorted(expected)
    assert expected != first != second


def test_a_state_resumes_on_other_ranks_at_its_own_commit(web):
    lake, dataset = web
    whole = [b["input_ids"] for b in dataset.sequences(32).loader(12, seed=3)]
    stopped = dataset.sequences(32).loader(6, seed=3, rank=1, world_size=2)
    for step, batch in zip(range(9), stopped, strict=False):
        assert (batch["input_ids"] == whole[step][6:]).all()
    later = lake.branch().fork("later")
    later.pack("web", pa.table({"text": ["one more " * 99]}), mode="append")
    ranks = [later.dataset("web").sequences(32).loader(4, rank=n, world_size=3) for n in range(3)]
    for loader in ranks:
        loader.load_state_dict(stopped.state_dict())
    resumed = np.concatenate([b["input_ids"] for step in zip(*ranks, strict=True) for b in step])
    assert np.array_equal(resumed[: len(resumed) - ranks[0].padded], np.concatenate(whole[9:]))
    with pytest.raises(corrie.InvalidInputError, match="cannot resume"):
        dataset.sequences(16).loader(12).load_state_dict(stopped.state_dict())


def test_dataloader_workers_keep_the_order(web):
    loader = web[1].sequences(32).loader(4)
    assert rows(loader.dataloader(num_workers=2)) == rows(pickle.loads(pickle.dumps(loader)))


def test_a_later_epoch_comes_from_the_cache(web, tmp_path):
    sequences, cache = web[1].sequences(32), corrie.Cache(directory=tmp_path)
    with sequences.loader(8, cache=cache) as loader:
        cold = rows(loader)
    await_filling(None)
    warm = sequences.loader(8, cache=cache, seed=1)
    assert sorted(rows(warm)) == sorted(cold)
    assert loader.stats().bytes["store"] > warm.stats().bytes.get("store", 0) == 0


def test_one_changed_byte_names_its_document(lake, texts, tokenizer):
    lake.branch().pack(
        "web", pa.table({"key": [*texts], "text": texts.values()}), tokenizer=tokenizer
    )
    dataset, root = lake.branch().dataset("web"), lake._connection.storage.root
    document, [shard] = dataset.index().to_pylist()[77], dataset._manifest.shards
    content = bytearray(root.get(shard.key))
    content[document["offset"] + document["length"] - 1] ^= 1
    root.put(shard.key, bytes(content))
    with pytest.raises(corrie.CorruptDataError, match=f"sample {document['key']} in"):
        list(dataset.sequences(32).loader(8))


def test_a_hugging_face_model_sees_each_document_alone(web):
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(vocab_size=320, n_embd=8, n_layer=1, n_head=1)).eval()
    batch = next(iter(web[1].sequences(128, labels=True).loader(3, device="cpu")))
    starts = (batch["position_ids"].flatten() == 0).nonzero().flatten()
    documents = batch["input_ids"].flatten().tensor_split(starts[1:])
    assert len(documents) > 3
    with torch.no_grad():
        packed = model(**batch, use_cache=False)
        alone = [model(ids[None], labels=ids[None]) for ids in documents]
    logits = torch.cat([each.logits[0] for each in alone])
    assert torch.allclose(packed.logits.flatten(0, 1), logits, atol=1e-5)
    losses = [
        each.loss * (len(d) - 1) for each, d in zip(alone, documents, strict=True) if len(d) > 1
    ]
    assert torch.isclose(packed.loss, sum(losses) / (3 * 128 - len(documents)))


def test_what_cannot_be_rows_is_refused(web, pets):
    for length in (0, 1.5, "64"):
        with pytest.raises(corrie.InvalidInputError, match="length must be a whole number"):
            web[1].sequences(length)
    with pytest.raises(corrie.InvalidInputError, match="tokens, which fill no row of 1,000,000"):
        web[1].sequences(10**6)
    with pytest.raises(corrie.InvalidInputError, match="has 0 tokens"):
        web[1].filter("nothing").sequences(8)
    with pytest.raises(corrie.InvalidInputError, match=r"pets holds no tokens.*--tokenizer"):
        pets.sequences(8)
    with pytest.raises(corrie.InvalidInputError, match="length: 8 against 16"):
        corrie.mix([web[1].sequences(8), web[1].sequences(16)])
