"""`finetune_embedder` and `finetune_lm`. They check their arguments before importing torch."""

import importlib.util
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corrie.connections.checkout import Checkout
from corrie.corpus.corpus import Corpus
from corrie.corpus.records.documents import Document
from corrie.corpus.records.record import fits
from corrie.errors import InvalidInputError, require
from corrie.host.progress import notice
from corrie.lineage import models
from corrie.lineage.audiences import audience_of
from corrie.lineage.records import StoredModel
from corrie.models.weights import sources, stored
from corrie.ref import Ref
from corrie.training.loader.options import whole_number
from corrie_pipelines.evaluation import sets
from corrie_pipelines.evaluation.questions import Case, QuestionSet, locate
from corrie_pipelines.finetune import pairs
from corrie_pipelines.finetune.run import (
    FineTuneRun,
    RunSpec,
    fingerprint,
    training_checkout,
)
from corrie_pipelines.finetune.schedule import Schedule


def finetune_embedder(
    ref: Ref,
    corpus: str,
    questions: str | os.PathLike[str],
    *,
    name: str,
    audience: str | Sequence[str],
    base: str | None = None,
    split: str | None = None,
    epochs: int = 1,
    batch_size: int = 32,
    learning_rate: float = 5e-5,
    seed: int = 0,
    checkpoint_every: int = 100,
    restart: bool = False,
) -> StoredModel:
    """Teach an embedding model which passages answer some questions, and store it in the lake.

    `rebuild(branch, corpus, model=str(result))` puts it to use. After an interruption, the same
    call goes on from its last checkpoint.

    questions: a BEIR folder or a CSV file, as `evaluate` takes. Keep others back to evaluate on.
    name: the model becomes the next version of this name.
    audience: who may use the model: `everyone`, `group:NAME`, `user:NAME`, or several. A question
        is used only if all its documents are approved, and this whole audience may read them.
    base: a preset, a name on the hub or a folder; by default the corpus's own model.
    split: which of a BEIR folder's `qrels/*.tsv` to use; by default `train`, or `qrels.tsv`.
    checkpoint_every: in steps.
    restart: give up an unfinished run of this name.
    """
    checkout, asked = training_checkout(ref), sets.read(questions, split, usual="train")
    whole_number("batch_size", batch_size, 2)
    schedule = Schedule(epochs, batch_size, learning_rate, seed, checkpoint_every)
    base = _pinned(base) if base else _base_of(checkout, corpus)
    settings = {"base": base, "questions": asked.fingerprint, **schedule.settings}
    spec = RunSpec(name, corpus, audience_of(audience), settings)
    with FineTuneRun(checkout, spec, restart=restart) as run:
        cases = _cases_by_document(asked, run)
        documents = [document for document in run.eligible if document.path in cases]
        found = [
            pairs.Pair(c.question, pairs.best_passage(c, passages), d.path, frozenset(c.relevant))
            for d, passages in zip(documents, run.passages(documents), strict=True)
            for c in cases[d.path]
        ]
        batches = [
            b for epoch in range(epochs) for b in pairs.batches(found, batch_size, seed, epoch)
        ]
        if not batches:
            raise InvalidInputError(
                f"Training takes questions on at least two passages of {corpus} that "
                f"{', '.join(spec.audience)} may read, and {asked.name} has {len(found):,} "
                "question(s) on fewer. Nothing was trained."
            )

        from corrie_pipelines.finetune import embedder, loop

        folder = sources.fetch(base, checkout.connection.settings.model_dir)
        task = embedder.EmbedderTask(sources.split(base)[0], folder, batches)
        run.begin(documents)
        loop.train(task, schedule, run)
        metrics: dict[str, float] = {"pairs": len(found), "steps": task.steps}
        return run.store(task.save, models.Outcome("embedder", base, metrics))


def finetune_lm(
    ref: Ref,
    corpus: str,
    base: str,
    *,
    name: str,
    audience: str | Sequence[str],
    path: str = "*",
    held_out: float = 0.05,
    rank: int = 16,
    sequence_tokens: int = 512,
    epochs: int = 1,
    batch_size: int = 4,
    learning_rate: float = 3e-4,
    seed: int = 0,
    checkpoint_every: int = 100,
    restart: bool = False,
) -> StoredModel:
    """Train a LoRA adapter for a causal language model on documents, and store it in the lake.

    After an interruption, the same call goes on from its last checkpoint.

    base: a name on the Hugging Face hub, such as `HuggingFaceTB/SmolLM2-135M`, or a folder.
    name: the adapter becomes the next version of this name.
    audience: who may use the model: `everyone`, `group:NAME`, `user:NAME`, or several. It learns
        only approved documents that this whole audience may read.
    path: use only the documents whose paths fit this glob.
    held_out: the share of them that is not learnt. The result's `metrics` has their
        `perplexity_before` and `perplexity_after`.
    rank: the adapter's.
    checkpoint_every: in steps.
    restart: give up an unfinished run of this name.
    """
    if not importlib.util.find_spec("peft"):  # importing it takes seconds
        require("peft", "finetune")
    checkout = training_checkout(ref)
    schedule = Schedule(epochs, batch_size, learning_rate, seed, checkpoint_every)
    if not (isinstance(held_out, int | float) and 0 <= held_out < 1):
        raise InvalidInputError(f"held_out is {held_out!r}. Use a share from 0 to below 1.")
    if "/" not in base and not Path(base).is_dir():
        raise InvalidInputError(
            f"{base!r} is no folder. Give a model's whole name on the hub, such as "
            "HuggingFaceTB/SmolLM2-135M."
        )
    base = _pinned(base)
    settings = {
        "base": base,
        "path": fingerprint(path),
        "held_out": str(float(held_out)),
        "rank": str(whole_number("rank", rank, 1)),
        "sequence_tokens": str(whole_number("sequence_tokens", sequence_tokens, 2)),
        **schedule.settings,
    }
    spec = RunSpec(name, corpus, audience_of(audience), settings)
    with FineTuneRun(checkout, spec, restart=restart) as run:
        learnt, unseen = _hold_out([d for d in run.eligible if fits(d.path, path)], held_out, run)
        if not learnt:
            raise InvalidInputError(
                f"No document of {corpus} that {', '.join(spec.audience)} may read fits {path!r}. "
                "Nothing was trained."
            )

        from corrie_pipelines.finetune import loop, lora

        folder = sources.fetch(base, checkout.connection.settings.model_dir)
        language = lora.LanguageModel(base, folder, rank, seed)
        if sequence_tokens > (language.window or math.inf):
            raise InvalidInputError(
                f"The model reads at most {language.window} tokens. Lower sequence_tokens."
            )
        task = lora.LoraTask(language, run.texts, learnt, sequence_tokens, schedule)
        run.begin(learnt)
        loop.train(task, schedule, run)
        metrics: dict[str, float] = {"tokens": task.tokens, "steps": task.steps}
        if unseen:
            once = replace(schedule, epochs=1)
            test = lora.LoraTask(language, run.texts, unseen, sequence_tokens, once)
            metrics["held_out_tokens"] = test.tokens
            with language.model.disable_adapter():
                metrics["perplexity_before"] = language.perplexity(test.batches(0))
            metrics["perplexity_after"] = language.perplexity(test.batches(0))
        return run.store(language.save, models.Outcome("lora", base, metrics))


def _pinned(base: str) -> str:
    if base.startswith(stored.SCHEME):
        raise InvalidInputError(
            f"{base} cannot be a base: the new model would know documents that its record does not "
            "list. Start from a published model, and train on all the data."
        )
    return sources.pin(base)


def _base_of(checkout: Checkout, corpus: str) -> str:
    """The corpus's embedder or, if that is fine-tuned itself, the one that it was made from."""
    embedder = Corpus(checkout, corpus).info().recipe.embedder
    if embedder.startswith(stored.SCHEME):
        return models.service(checkout.connection).get(embedder).base
    return sources.pin(embedder)


def _cases_by_document(asked: QuestionSet, run: FineTuneRun) -> dict[str, list[Case]]:
    """The usable questions, by document. One ineligible document rules its questions out."""
    judged = [case for case in asked.cases if case.relevant]
    names = {name for case in judged for name in case.relevant}
    paths = locate(sorted(names), [document.path for document in run.visible])
    eligible = {document.path for document in run.recorded or run.eligible}
    used = [case for case in judged if all(paths.get(name) in eligible for name in case.relevant)]
    if len(used) < len(judged):
        notice(
            f"Left out {len(judged) - len(used):,} of {len(judged):,} questions: a document of "
            "theirs is missing, not approved, or not for the whole audience."
        )
    cases = defaultdict(list)
    for case in used:
        relevant = {paths[name]: grade for name, grade in case.relevant.items()}
        for path in relevant:
            cases[path].append(replace(case, relevant=relevant))
    return cases


def _hold_out(
    documents: list[Document], share: float, run: FineTuneRun
) -> tuple[list[Document], list[Document]]:
    """Split into training and test documents, by content hash so that copies stay on one side."""
    contents = sorted({str(document.serving) for document in documents})
    held = set(contents[: min(math.ceil(share * len(contents)), len(contents) - 1)])
    learnt = run.recorded or [document for document in documents if document.serving not in held]
    held -= {document.serving for document in learnt}
    return learnt, [document for document in documents if document.serving in held]
