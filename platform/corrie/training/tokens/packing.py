"""Packs text as tokens: one document is one sample, in plain shards."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pyarrow as pa

from corrie.connections.checkout import Checkout
from corrie.errors import InvalidInputError
from corrie.executors import Cluster, Executor, Threads
from corrie.host.progress import progress
from corrie.sources import Skipped
from corrie.training.pack import packing
from corrie.training.pack.contents import Spool
from corrie.training.pack.label_files import attribute_names
from corrie.training.pack.packing import Encoding, Packable, PackOptions, PackResult
from corrie.training.pack.samples import Listing, Sample, as_reader
from corrie.training.shards.attributes import value_of
from corrie.training.shards.manifest import KIND
from corrie.training.shards.version import Version
from corrie.training.telemetry.cores import decode_threads
from corrie.training.tokens.documents import RowDocuments
from corrie.training.tokens.facts import DEFINITION, FIELD
from corrie.training.tokens.files import TextFiles
from corrie.training.tokens.tokenizer import PinnedTokenizer, pin

_PASSED_ON = {"mode", "rewrite", "shard_bytes", "message"}


class PackOrTokenOptions(PackOptions, total=False):
    tokenizer: Any
    eos_token: str | None
    text: str | None
    encoding: str | None


def pack(
    checkout: Checkout,
    name: str,
    source: Packable,
    cluster: Cluster | None = None,
    *,
    tokenizer: Any = None,
    eos_token: str | None = None,
    text: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> PackResult:
    """Pack as tokens if a tokenizer is given or the dataset has one, and otherwise as it is."""
    entry = checkout.state().get(KIND, name)
    before = Version(checkout.connection.storage.reader(entry), entry) if entry else None
    has_tokens = before is not None and DEFINITION in before.manifest.files
    if tokenizer is None and not has_tokens:
        _refuse({"text": text, "eos_token": eos_token, "encoding": encoding}, "with")
        return packing.pack(checkout, name, source, cluster, **options)

    key = options.pop("key", None)
    _refuse({"tar": options.pop("plain", None) is False}, "without")
    _refuse({option: options.pop(option) for option in options.keys() - _PASSED_ON}, "without")
    is_append = options.get("mode") == "append"
    known = PinnedTokenizer.of(before) if before and (has_tokens or is_append) else None
    pinned = _choose(known, tokenizer, eos_token, must_keep=is_append)

    def fill(listing: Listing, spool: Spool) -> None:
        documents = _documents(source, checkout, RowDocuments(text, key, listing.skipped), encoding)
        with progress(f"Tokenising {name}") as advance:
            for chunk, tokens in _tokenised(
                documents, pinned, cluster or Threads(decode_threads())
            ):
                add_documents(chunk, tokens, listing, spool)
                advance(len(chunk))
        if not listing:
            raise _no_text(source, listing.skipped)

    return packing.pack(checkout, name, fill, plain=True, encoding=encoding_of(pinned), **options)


def encoding_of(pinned: PinnedTokenizer) -> Encoding:
    return Encoding(asdict(pinned.facts), {DEFINITION: pinned.definition.encode()})


def add_documents(documents: pa.Table, tokens: pa.Array, listing: Listing, spool: Spool) -> None:
    """A column `label` is the label, as in any pack of rows, and the others are attributes."""
    others = [name for name in documents.column_names if name not in ("key", "text", "label")]
    names = attribute_names(others, [FIELD])
    for row, content in zip(
        documents.drop_columns("text").to_pylist(), tokens.to_pylist(), strict=True
    ):
        values = {name: value_of(row[column]) for column, name in names.items()}
        listing.add(
            Sample(row["key"], {FIELD: spool.add(content)}, row.get("label"), values or None)
        )


def _refuse(options: dict[str, Any], with_: str) -> None:
    if given := sorted(
        option for option, value in options.items() if value is not None and value is not False
    ):
        option = given[0].replace("_", "-")
        raise InvalidInputError(f"--{option} is for a pack {with_} a tokenizer.")


def _choose(
    known: PinnedTokenizer | None, given: Any, eos_token: str | None, *, must_keep: bool
) -> PinnedTokenizer:
    if known and given is None and eos_token is None:
        return known
    pinned = pin(known.tokenizer if known and given is None else given, eos_token)
    if known and pinned.is_same(known):
        return known
    if known and must_keep:
        raise InvalidInputError(
            f"The dataset was tokenised with {known.facts}, and {pinned.facts} differs from it. "
            "Leave out --tokenizer and --eos-token to use the dataset's own. Nothing was packed."
        )
    return pinned


def _documents(
    source: Packable, checkout: Checkout, rows: RowDocuments, encoding: str | None
) -> Iterator[pa.Table]:
    if isinstance(source, str | os.PathLike):
        return TextFiles(checkout, rows, encoding, rows.skipped).read(os.fspath(source))
    if not hasattr(source, "__arrow_c_stream__"):
        raise InvalidInputError("Tokenise files, a URL, or an Arrow table or stream.")
    reader = as_reader(source)
    names = [name for name in reader.schema.names if name != (rows.key or "key")]
    if len(names) == 1:
        rows = replace(rows, text=rows.text or names[0])
    return rows.read(reader.schema, reader, "The input")


def _tokenised(
    documents: Iterable[pa.Table], pinned: PinnedTokenizer, executor: Executor
) -> Iterator[tuple[pa.Table, pa.Array]]:
    # A slice would take its whole batch along to a worker.
    chunks = (chunk.take(pa.arange(0, len(chunk))) for chunk in documents)
    work = partial(_encode, pinned, executor.is_remote)
    return executor.map(work, chunks, ordered=True, size=lambda chunk: chunk.nbytes)


def _encode(pinned: PinnedTokenizer, has_one_core: bool, documents: pa.Table) -> pa.Array:
    if has_one_core:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    return pinned.encode(documents["text"].to_pylist())


def _no_text(source: Packable, skipped: list[Skipped]) -> InvalidInputError:
    is_files = isinstance(source, str | os.PathLike)
    why = f" (skipped {skipped[0].path}: {skipped[0].reason})" if skipped and is_files else ""
    return InvalidInputError(
        f"{source if is_files else 'The input'} has no text{why}. Nothing was packed."
    )
