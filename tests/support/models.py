"""Downloads and converts the presets' models, which the first test to need each would else do."""

from corrie import models
from corrie.settings import Settings


def prepare():
    english, multilingual, fast = (models.PRESETS[n] for n in ("english", "multilingual", "fast"))
    # Each call starts torch once. An entailment model loads as a reranker does.
    for together in (
        {"embedder": english.embedder, "reranker": english.reranker, "reader": english.reader},
        {"embedder": multilingual.embedder, "reranker": multilingual.reranker},
        {"embedder": fast.embedder, "reranker": english.entailment},
    ):
        models.prepare(Settings.load().model_dir, **together)


if __name__ == "__main__":
    prepare()
