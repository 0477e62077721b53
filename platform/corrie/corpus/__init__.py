"""Documents, their readers and approval, and search over them."""

from corrie.corpus.corpus import Corpus, WritableCorpus, corpora

__all__ = ["Corpus", "WritableCorpus", "corpora"]
