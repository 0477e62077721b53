"""Loads a tokenizer and pins it, as the whole of its `tokenizer.json`."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from corrie.errors import InvalidInputError, NotFoundError
from corrie.training.shards.version import Version
from corrie.training.tokens.facts import DEFINITION, TokenFacts

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")


@dataclass(frozen=True)
class PinnedTokenizer:
    """A tokenizer that neither truncates nor pads, and the id that ends each document."""

    facts: TokenFacts
    definition: str = field(repr=False)

    @classmethod
    def of(cls, version: Version) -> Self:
        """The one that is stored with a dataset."""
        facts, what = TokenFacts.of(version), f"The tokenizer of dataset {version.entry.name}"
        return cls(facts, version.manifest.files[DEFINITION].read(version.store, what).decode())

    def __getstate__(self) -> dict[str, Any]:
        return {"facts": self.facts, "definition": self.definition}

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.definition)

    def is_same(self, other: "PinnedTokenizer") -> bool:
        """Another release of the library may write the same tokenizer in other words."""
        return self.facts == other.facts and (
            self.definition == other.definition
            or json.loads(self.tokenizer.to_str()) == json.loads(other.tokenizer.to_str())
        )

    def encode(self, texts: Sequence[str]) -> pa.Array:
        """Each text's tokens as bytes, with the tokenizer's own special ones, and then the end."""
        try:
            documents = [each.ids for each in self.tokenizer.encode_batch_fast(texts)]
        except Exception as error:  # The library raises nothing narrower.
            raise InvalidInputError(
                f"{self.facts.tokenizer} cannot encode a text: {error}."
            ) from error
        for ids in documents:
            if not ids or ids[-1] != self.facts.eos_id:
                ids.append(self.facts.eos_id)
        edges = np.cumsum([0, *map(len, documents)])
        dtype = np.dtype(self.facts.dtype).newbyteorder("<")
        tokens = np.fromiter(chain.from_iterable(documents), dtype, edges[-1])
        buffers = [None, pa.py_buffer(edges * dtype.itemsize), pa.py_buffer(tokens)]
        return pa.Array.from_buffers(pa.large_binary(), len(documents), buffers)


def pin(given: Any, eos_token: str | None = None) -> PinnedTokenizer:
    """Pin a name on the hub, a folder, a `tokenizer.json`, or a tokenizer that is loaded."""
    from tokenizers import Tokenizer

    if isinstance(given, str | os.PathLike):
        name, loaded = _load(os.fspath(given))
    else:
        name, loaded = _short(getattr(given, "name_or_path", "")) or "the tokenizer", given
    backend = getattr(loaded, "backend_tokenizer", loaded)
    if not isinstance(backend, Tokenizer):
        raise InvalidInputError(
            f"{type(loaded).__name__} is not built on the tokenizers library, so it cannot be "
            "pinned. Give a name on the Hugging Face hub, a folder, or a tokenizer.json."
        )
    if backend.truncation or backend.padding:  # It would cut or fill every text, without a word.
        backend = Tokenizer.from_str(backend.to_str())
        backend.no_truncation()
        backend.no_padding()
    added = {token.content for token in backend.get_added_tokens_decoder().values()}
    usual = next((token for token in _USUAL_ENDS if token in added), None)
    end = eos_token or getattr(loaded, "eos_token", None) or usual
    if end is None or (eos_id := backend.token_to_id(end)) is None:
        lacks = f"has no token {end!r}" if end else "names no end-of-text token"
        raise InvalidInputError(
            f"{name} {lacks}. Name one of its tokens to end each document: --eos-token."
        )
    count = max(backend.get_vocab().values()) + 1
    digest = xxh3_64_hexdigest(json.dumps([*map(backend.id_to_token, range(count))]).encode())
    facts = TokenFacts(name, digest, eos_id, "uint16" if count <= 2**16 else "uint32")
    return PinnedTokenizer(facts, backend.to_str())


def _load(location: str) -> tuple[str, Any]:
    path = Path(os.path.expanduser(location))  # noqa: PTH111 (leaves an unknown ~name alone)
    try:
        if path.is_file():
            from tokenizers import Tokenizer

            return path.name, Tokenizer.from_file(str(path))
        from transformers import AutoTokenizer

        name, _, revision = (str(path), "", "") if path.is_dir() else location.partition("@")
        loaded = AutoTokenizer.from_pretrained(
            name, revision=revision or "main", trust_remote_code=False
        )
    except Exception as error:  # Both libraries raise errors of every class.
        cause = str(error).strip().partition("\n")[0].rstrip(". ")
        raise (InvalidInputError if path.exists() else NotFoundError)(
            f"The tokenizer {location} cannot be loaded: {cause}. Give a name on the Hugging Face "
            "hub, a folder, or a tokenizer.json."
        ) from error
    # For a model's folder without a tokenizer's files, transformers makes up an empty one.
    if len(loaded) <= len(loaded.all_special_ids):
        raise InvalidInputError(f"{location} has no tokenizer's files, such as tokenizer.json.")
    return _short(location), loaded


def _short(name: str) -> str:
    """A folder's path is of no use on another machine."""
    return Path(name).resolve().name if name and Path(name).exists() else name
