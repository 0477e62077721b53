import os
import signal
import subprocess
import sys

import pytest

import corrie
from corrie_pipelines import finetune_embedder, finetune_lm
from support.corpus import corpus, write

OPTIONS = {"name": "lm", "audience": "everyone", "sequence_tokens": 16, "checkpoint_every": 2}

KILLED = """
import os, signal, sys, corrie
from corrie_pipelines import finetune_lm
from corrie_pipelines.finetune import lora, packing

packing.GROUP_TOKENS, loss, calls = 100, lora.LanguageModel.loss, []

def doomed(*arguments):
    calls.append(arguments)
    if len(calls) == 8:
        os.kill(os.getpid(), signal.SIGKILL)
    return loss(*arguments)

lora.LanguageModel.loss = doomed
finetune_lm(corrie.connect().ref(), "docs", sys.argv[1], epochs=3, **{options})
"""


@pytest.fixture
def before_step(monkeypatch):
    """Has `action(number, text)` called with each batch that reaches the model."""
    from corrie_pipelines.finetune.lora import LanguageModel

    loss = LanguageModel.loss

    def install(action):
        numbers = iter(range(10_000))

        def noting(model, windows):
            action(next(numbers), "|".join(map(model._tokenizer.decode, windows)))
            return loss(model, windows)

        monkeypatch.setattr(LanguageModel, "loss", noting)

    return install


def run_files(lake):
    return list(lake._connection.storage.root.list("runs/"))


def test_no_finance_only_text_is_in_the_training_set_for_everyone(
    lake, handbook, decoder, before_step
):
    write(lake, {"leave.md": "a pending secret"}, approve=False)
    seen = []
    before_step(lambda _, text: seen.append(text))
    options = OPTIONS | {"sequence_tokens": 64, "held_out": 0, "batch_size": 1}
    tuned = finetune_lm(lake.ref(), "docs", decoder, **options)

    # Windows overlap by a token, and each document follows an end-of-text token.
    learnt = "".join(window.replace("<|endoftext|>", "$")[1:] for window in seen)
    assert sorted(learnt.replace("$", "")) == sorted("".join(handbook.values()))
    used = lake.lineage.documents(tuned.record.id)
    assert [document.path for document in used] == sorted(handbook)


def test_adapter_lowers_held_out_perplexity_and_loads_in_stock_peft(lake, decoder, cli, tmp_path):
    import torch
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    texts = {
        f"{word}.md": f"the {word} is in the room " * 2 for word in ("cat", "dog", "hen", "ox")
    }
    write(lake, texts)
    options = ["--name", "lm", "--audience", "everyone", "--sequence-tokens", 64, "--json"]
    options += ["--epochs", 30, "--learning-rate", 0.02, "--held-out", 0.25]
    made = cli("finetune", "lm", "docs", decoder, *options).json
    metrics = made["metrics"]
    assert metrics["perplexity_after"] < 0.85 * metrics["perplexity_before"]

    learnt = {d["path"] for d in cli("lineage", "lm", "--documents", "--json").json["documents"]}
    (unseen,) = texts.keys() - learnt
    cli("model", "download", "lm", tmp_path / "adapter")
    model = AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter")
    ids = torch.tensor([[0, *AutoTokenizer.from_pretrained(decoder).encode(texts[unseen])]])
    perplexity = model(input_ids=ids, labels=ids).loss.exp().item()
    assert perplexity == pytest.approx(metrics["perplexity_after"], rel=1e-4)


def test_both_kinds_train_in_the_precision_of_a_gpu(
    lake, handbook, questions, encoder, decoder, monkeypatch
):
    def tune():
        ref, options = lake.ref(), {"name": "e", "audience": "everyone", "base": encoder}
        lm = finetune_lm(ref, "docs", decoder, **OPTIONS)
        return lm, finetune_embedder(ref, "docs", questions, epochs=2, **options)

    exact = tune()
    monkeypatch.setattr("corrie_pipelines.finetune.loop.has_bfloat16", lambda: True)
    halved = tune()
    assert halved[0].metrics == pytest.approx(exact[0].metrics, rel=0.02)
    assert {model.hash for model in exact}.isdisjoint(model.hash for model in halved)


def test_killed_run_goes_on_at_its_commit_and_reaches_an_unbroken_runs_weights(
    lake, server, handbook, decoder, before_step, monkeypatch
):
    monkeypatch.setattr("corrie_pipelines.finetune.packing.GROUP_TOKENS", 100)
    unbroken = finetune_lm(lake.ref(), "docs", decoder, epochs=3, **OPTIONS | {"name": "whole"})
    env = os.environ | server.env("ada", "writer")
    script = KILLED.format(options=OPTIONS)
    assert subprocess.run([sys.executable, "-c", script, decoder], env=env).returncode == (
        -signal.SIGKILL
    )
    write(lake, {"later.md": "main moves on"})
    lake.expire(days=0)
    lake.gc(0)

    steps, ada = [], server.connect("ada", "writer")
    before_step(lambda number, _: steps.append(number))
    with pytest.raises(corrie.ConflictError, match="unfinished run with another epochs"):
        finetune_lm(ada.ref(), "docs", decoder, epochs=4, **OPTIONS)
    resumed = finetune_lm(ada.ref(), "docs", decoder, epochs=3, **OPTIONS)
    assert (resumed.hash, resumed.metrics) == (unbroken.hash, unbroken.metrics)
    assert resumed.record.commit == unbroken.record.commit
    assert 0 < len(steps) < unbroken.metrics["steps"]
    assert run_files(lake) == []


def test_run_stops_when_its_audience_loses_a_document(lake, server, handbook, decoder, before_step):
    def tune(**options):
        return finetune_lm(lake.ref(), "docs", decoder, epochs=3, held_out=0, **OPTIONS, **options)

    before_step(lambda number, _: number == 2 and corpus(lake).allow("kiln.md", ["group:potters"]))
    for _ in range(2):
        with pytest.raises(corrie.ConflictError, match=r"docs/kiln\.md was revoked"):
            tune()
    assert lake.models() == []
    assert not any(b"kiln" in lake._connection.storage.root.get(f.key) for f in run_files(lake))
    with pytest.raises(corrie.AccessDeniedError, match="another caller's"):
        server.connect("eve", "writer").checkpoints(run_files(lake)[0].key.split("/")[1])

    tuned = tune(restart=True)
    assert (tuned.record.documents, tuned.record.flags) == (3, ())
    assert lake.lineage.trace("lm").made_by == (tuned.record,)
    assert run_files(lake) == []


def test_second_run_of_a_name_never_ends_the_first(lake, handbook, decoder, before_step):
    def second(number, _):
        if number == 0:
            with pytest.raises(corrie.ConflictError, match="another rank"):
                finetune_lm(lake.ref(), "docs", decoder, rank=2, **OPTIONS)

    before_step(second)
    assert finetune_lm(lake.ref(), "docs", decoder, **OPTIONS).record.settings["rank"] == "16"


def test_what_cannot_be_trained_is_refused_and_leaves_no_record(
    lake, handbook, encoder, decoder, monkeypatch
):
    def refused(message, base=decoder, error=corrie.InvalidInputError, **options):
        with pytest.raises(error, match=message):
            finetune_lm(lake.ref(), "docs", base, **OPTIONS | options)

    refused("not a causal language model", base=encoder)
    refused("whole name on the hub", base="gpt2")
    refused("reads at most 64 tokens", sequence_tokens=65)
    refused("fits 'budget.*'", path="budget.*")
    refused("held_out is 1", held_out=1)
    refused("diverged", learning_rate=1e30, checkpoint_every=100, epochs=5)
    assert lake.lineage.trace("docs").used_by == ()
    monkeypatch.setitem(sys.modules, "peft", None)
    refused(r'pip install "\.\[finetune\]"', error=corrie.MissingExtraError)
