import json
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

import corrie
from corrie.training.mixing.schedule import Schedule


def drawn(batches):
    return [list(zip(batch["source"].tolist(), batch["key"], strict=True)) for batch in batches]


def global_batches(mixture, global_batch, world_size, state=None, **options):
    loaders = [
        mixture.loader(global_batch // world_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return [sum(step, []) for step in zip(*map(drawn, loaders), strict=True)]  # noqa: RUF017


@pytest.fixture(scope="module")
def views(pets):
    """167 samples, 29, and fewer than a batch."""
    dataset, keys = pets.lake.ref("main").dataset("pets"), sorted(pets.files)
    return (
        dataset.filter("cat/*"),
        dataset.filter(keys=keys[200:229]),
        dataset.filter(keys=keys[-5:]),
    )


@pytest.fixture(scope="module")
def mixture(views):
    return corrie.mix(views, weights=[0.6, 0.3, 0.1])


@settings(deadline=None, max_examples=50)
@given(
    st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=6),
    st.integers(1, 40),
    st.integers(0, 10**7),
)
def test_every_slot_keeps_to_the_weights_at_every_step(weights, global_batch, step):
    schedule = Schedule(tuple(weights), global_batch, seed=1)
    before, after = schedule.drawn(step), schedule.drawn(step + 1)
    assert (after - before == np.eye(len(weights))[schedule.sources(step)].T).all()
    wanted = step * np.array(weights)[:, None] / sum(weights)
    assert np.abs(before - wanted).max() < len(weights)


def test_batches_hold_the_sources_samples_by_weight(pets, views, mixture):
    loader = mixture.loader(20, batches=30)
    batches = list(loader)
    for batch in batches:
        assert np.count_nonzero(batch["source"] == 0) == 12
        for key, data, label in zip(batch["key"], batch["data"], batch["label"], strict=True):
            assert (bytes(data), pets.classes[label]) == (pets.files[key], key.split("/")[0])
    counts = Counter(source for batch in drawn(batches) for source, _ in batch)
    assert [counts[n] for n in range(3)] == pytest.approx([360, 180, 60], abs=5)
    assert loader.passes == {f"pets[{n}]": counts[n] / len(views[n]) for n in range(3)}


def test_a_source_that_runs_out_goes_on_in_a_new_order_and_favours_no_sample(views):
    order = [key for batch in corrie.mix(views[1:2]).loader(4, batches=29) for key in batch["key"]]
    assert Counter(order) == dict.fromkeys(views[1].index()["key"].to_pylist(), 4)
    assert len(set(order[:28])) == 28
    assert len({tuple(order[start : start + 20]) for start in (0, 28, 56, 84)}) == 4
    tiny = corrie.mix(views[2:]).loader(8, batches=5)
    assert set(Counter(key for batch in tiny for key in batch["key"]).values()) == {8}


def test_any_state_resumes_the_same_global_batches_on_any_number_of_ranks(mixture):
    loader = mixture.loader(12, batches=30, seed=3)
    whole, states = zip(
        *((drawn([batch])[0], loader.state_dict()) for batch in loader), strict=True
    )
    assert global_batches(mixture, 12, 4, batches=30, seed=3) == list(whole)
    assert global_batches(mixture, 12, 1, batches=30, seed=4) != list(whole)
    for done, world_size in ((1, 2), (8, 3), (9, 1), (23, 12), (24, 2), (30, 2)):
        resumed = global_batches(mixture, 12, world_size, states[done - 1], batches=30)
        assert resumed == list(whole[done:])
    assert len(json.dumps(states[-1])) - len(json.dumps(states[0])) < 10  # It does not grow.
    assert len(json.dumps(states[-1])) < 500 * len(states[-1]["sources"])


def test_epochs_and_a_longer_run_go_on_where_the_sources_stood(mixture):
    whole = drawn(mixture.loader(10, batches=12))
    loader = mixture.loader(10, batches=4)
    loader.set_epoch(1)
    assert drawn(loader) == whole[4:8]
    assert global_batches(mixture, 10, 2, loader.state_dict(), batches=12) == whole[8:]


def test_eight_ranks_together_fetch_what_they_use(pets, new_proxy):
    proxy, halves = new_proxy(), list(pets.split(a=0.5, b=0.5).values())
    global_batches(corrie.mix([pets, pets]), 16, 8, batches=62, cache=False, endpoints=[proxy.url])
    assert 1.9 < proxy.bytes / pets.info().bytes < 2.4
    assert len(corrie.mix(halves).loader(100)) == 5


def measure(sample):
    return {"key": sample["key"], "source": sample["source"], "size": len(sample["data"])}


def test_a_mixture_takes_the_options_and_workers_of_any_loader(mixture, loader_threads):
    plain = list(mixture.loader(8, batches=9))
    loader = mixture.loader(8, batches=9, transform=measure, preload=True)
    batches = list(loader.dataloader(num_workers=2))
    assert drawn(batches) == drawn(plain)
    assert batches[8]["size"].tolist() == [len(data) for data in plain[8]["data"]]
    assert loader.state_dict()["step"] == 9
    assert len(list(islice(mixture.loader(8, batches=1000, cache=False), 2))) == 2
    assert not [name for name in loader_threads() if name != "corrie-cache"]


def test_a_repeated_sample_gets_a_new_seed_which_is_the_same_on_any_number_of_ranks(views):
    def seeds(size, **ranks):
        loader = corrie.mix(views[2:]).loader(
            size, batches=5, transform=lambda sample: {"drawn": str(sample["seed"])}, **ranks
        )
        return np.array([batch["drawn"] for batch in loader])

    whole = seeds(4)
    assert len(np.unique(whole)) == 20
    assert (seeds(2, rank=1, world_size=2) == whole[:, 2:]).all()


def test_a_checkpoint_resumes_every_source_at_its_commit(lake, tmp_path, samples):
    main = lake.branch("main")
    samples(tmp_path, 20)

    def pack_and_mix():
        sources = [(main.pack(n, tmp_path, rewrite=True), main.dataset(n))[1] for n in "ab"]
        return corrie.mix(sources, [1, 2]).loader(4, batches=9, cache=False)

    with pack_and_mix() as loader, lake.checkpoints("run") as checkpoints:
        whole = drawn(loader)
        next(iter(loader))
        checkpoints.save(1, loader=loader)
    samples(tmp_path, 30)
    resumed = pack_and_mix()
    lake.expire(days=0)
    lake.gc(grace=0)
    checkpoints.restore(loader=resumed)
    assert resumed.state_dict() == loader.state_dict()
    assert drawn(resumed) == whole[1:]
    assert len({source["commit"] for source in loader.state_dict()["sources"]}) == 2


def test_sources_that_do_not_fit_together_are_refused(lake, tmp_path, samples):
    main = lake.branch("main")
    for name, classes in (("pets", ("cat", "dog")), ("birds", ("cat", "emu"))):
        samples(tmp_path / name, 4, classes=classes)
        main.pack(name, tmp_path / name)
    pets, birds = main.dataset("pets"), main.dataset("birds")
    for sources, weights, problem in [
        ([pets, birds], None, "classes: cat, dog against cat, emu"),
        ([pets, pets.filter(keys=[])], None, r"pets\[1\] has no samples"),
        ([pets, pets.loader(2)], None, "not a Loader"),
        (pets, None, "a list"),
        ([], None, "a list"),
        *(([pets, pets], bad, "2 numbers") for bad in ([1], [1, 0], [1, np.nan], "12", 0.5)),
    ]:
        with pytest.raises(corrie.InvalidInputError, match=problem):
            corrie.mix(sources, weights)


def test_tokens_of_two_tokenizers_are_refused_as_rows_and_as_documents(lake):
    main, texts = lake.branch("main"), pa.table({"text": ["a", "b"] * 4})
    for words in ("ab", "ba"):
        ids = {word: id for id, word in enumerate(["<|endoftext|>", *words])}
        tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<|endoftext|>"))
        tokenizer.add_special_tokens(["<|endoftext|>"])
        main.pack(words, texts, tokenizer=tokenizer)
    documents = [main.dataset("ab"), main.dataset("ba")]
    for sources in (documents, [dataset.sequences(4) for dataset in documents]):
        with pytest.raises(corrie.InvalidInputError, match="vocabulary"):
            corrie.mix(sources)


def test_a_state_of_another_mixture_is_refused(views, mixture):
    loader = mixture.loader(4, batches=2)
    list(loader)
    for other, problem in [
        (corrie.mix(views, [1, 1, 1]).loader(4), "weights"),
        (corrie.mix(views[:2]).loader(4), "not of the mixture"),
        (corrie.mix(views[::-1], [0.6, 0.3, 0.1]).loader(4), "view"),
        (mixture.loader(8, batches=2), "global_batch=4"),
        (views[0].loader(4), "of a mixture"),
    ]:
        with pytest.raises(corrie.InvalidInputError, match=problem):
            other.load_state_dict(loader.state_dict())
    with pytest.raises(corrie.InvalidInputError, match="not of the mixture"):
        loader.load_state_dict(views[0].loader(4).state_dict())
